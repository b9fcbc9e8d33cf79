#include "ops/activation/leaky_relu.h"
#include "ops/cuda/map_gpu.h"

namespace opperf {
namespace {

void refuse_to_draw(Call& /*call*/) {
  fail<Unsupported>("LeakyReLU: in training, act_type=rrelu runs on the CPU only");
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) { leaky_relu::declare<Gpu, refuse_to_draw>(Gpu(registry)); }

}  // namespace opperf
