/* Calls a C function as a packed one, and runs a module's function as asynchronous work.
 * Usage: example_packed build/lib/libscale_module.so */
#include "check.h"

static int twice(void* self, const OpperfValue* args, int32_t count, OpperfValue* result) {
  (void)self;
  if (count != 1 || args[0].tag != OPPERF_INT) {
    OpperfSetLastError("TypeError", "twice takes an integer", NULL);
    return -1;
  }
  *result = (OpperfValue){.tag = OPPERF_INT, .v.i = 2 * args[0].v.i};
  return 0;
}

int main(int argc, char** argv) {
  OpperfObjectHandle function = NULL;
  OpperfValue result;
  check(OpperfFunctionCreate(twice, NULL, NULL, &function));
  check(OpperfFunctionCall(function, &(OpperfValue){.tag = OPPERF_INT, .v.i = 21}, 1, &result));
  printf("twice(21) = %d\n", (int)result.v.i);

  /* wrapped = WrapAsyncCall(module, const_loc=[0]) */
  OpperfObjectHandle wrap = NULL;
  OpperfValue what[] = {{.tag = OPPERF_MODULE}, {.tag = OPPERF_LIST}};
  OpperfValue wrapped;
  check(OpperfFunctionGetGlobal("WrapAsyncCall", &wrap));
  check(OpperfModuleLoad(argc > 1 ? argv[1] : "", &what[0].v.p));
  check(OpperfContainerCreate(OPPERF_LIST, &(OpperfValue){.tag = OPPERF_INT, .v.i = 0}, 1,
                              &what[1].v.p));
  check(OpperfFunctionCall(wrap, what, 2, &wrapped));

  NDArrayHandle x = make_array((uint32_t[]){3}, 1, (float[]){1, 2, 3}, 3);
  NDArrayHandle y = make_array((uint32_t[]){3}, 1, (float[]){0, 0, 0}, 3);
  OpperfValue args[] = {
      {.tag = OPPERF_ARRAY}, {.tag = OPPERF_ARRAY}, {.tag = OPPERF_FLOAT, .v.f = 10}};
  check(OpperfObjectFromNDArray(x, &args[0].v.p));
  check(OpperfObjectFromNDArray(y, &args[1].v.p));
  check(OpperfFunctionCall(wrapped.v.p, args, 3, &result)); /* returns at once */
  print_array("y", y, 3);                                   /* waits for it */

  OpperfObjectHandle objects[] = {function,    wrap,        what[0].v.p, what[1].v.p,
                                  wrapped.v.p, args[0].v.p, args[1].v.p};
  for (size_t i = 0; i < sizeof objects / sizeof objects[0]; ++i)
    check(OpperfObjectRelease(objects[i]));
  check(MXNDArrayFree(x));
  check(MXNDArrayFree(y));
  return 0;
}
