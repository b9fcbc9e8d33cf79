/* Computes x^3 and its gradient. */
#include "check.h"

int main(void) {
  const uint32_t shape[] = {3};
  NDArrayHandle x = make_array(shape, 1, (float[]){1, 2, 3}, 3);
  NDArrayHandle gradient = make_array(shape, 1, (float[]){0, 0, 0}, 3);
  uint32_t write = 1;
  check(MXAutogradMarkVariables(1, &x, &write, &gradient));

  OpHandle power = NULL;
  check(NNGetOpHandle("_power_scalar", &power));
  int count = 0;
  NDArrayHandle* outputs = NULL; /* null asks for new arrays */
  check(MXAutogradSetIsRecording(1, NULL));
  check(MXImperativeInvoke(power, 1, &x, &count, &outputs, 1, (const char*[]){"scalar"},
                           (const char*[]){"3"}));
  check(MXAutogradSetIsRecording(0, NULL));
  NDArrayHandle y = outputs[0];
  check(MXAutogradBackward(1, &y, NULL, 0));

  print_array("y", y, 3);
  print_array("dy/dx", gradient, 3);
  check(MXNDArrayFree(y));
  check(MXNDArrayFree(gradient));
  check(MXNDArrayFree(x));
  return 0;
}
