/* A module: main(x, y, factor) writes x * factor to y. It links nothing of opperf. */
#include <dlpack/dlpack.h>
#include <opperf/c_api.h>

static int is_vector(const OpperfValue* value) {
  const DLTensor* tensor = value->v.p;
  return value->tag == OPPERF_TENSOR_VIEW && tensor->device.device_type == kDLCPU &&
         tensor->ndim == 1 && tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32;
}

int opperf_main(void* self, const OpperfValue* args, int32_t count, OpperfValue* result) {
  const OpperfCallContext* context = self;
  (void)result;
  if (count != 3 || !is_vector(&args[0]) || !is_vector(&args[1]) || args[2].tag != OPPERF_FLOAT) {
    context->set_error("scale takes two float32 vectors and a float");
    return -1;
  }
  const DLTensor* x = args[0].v.p;
  const DLTensor* y = args[1].v.p;
  if (x->shape[0] != y->shape[0]) {
    context->set_error("the vectors differ in length");
    return -1;
  }
  for (int64_t i = 0; i < x->shape[0]; ++i) {
    ((float*)y->data)[i] = ((const float*)x->data)[i] * (float)args[2].v.f;
  }
  return 0;
}
