// An operator whose GPU kernels take a known time, for gpu_targets.py.
// OPPERF_PLANTED_SHARE=0.05 makes them 5% longer.
#include <cstdlib>

#include "runtime/gpu.h"
#include "runtime/parse.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct DurationParams {
  int64_t forward_ns = 0;
  int64_t backward_ns = 0;

  static void describe(Fields<DurationParams>& f) {
    f.add("forward_ns", &DurationParams::forward_ns, "How long the forward kernel spins.");
    f.add("backward_ns", &DurationParams::backward_ns, "How long the backward kernel spins.");
  }
};

void spin(Call& call) {
  const auto& p = call.params<DurationParams>();
  static const char* const share = std::getenv("OPPERF_PLANTED_SHARE");
  const auto ns = static_cast<double>(call.is_backward ? p.backward_ns : p.forward_ns);
  const double factor = 1 + (share != nullptr ? parse_real(share) : 0);
  gpu_backend().enqueue(0, {GpuProbe::Kind::spin, static_cast<int64_t>(ns * factor)});
  call.impl = "spin";
}

void refuse(Call& /*call*/) { fail<Unsupported>("it runs on a GPU, with --check off"); }

}  // namespace

OPPERF_OPERATORS(registry) {
  Op op("_known_duration", "test", "Spins on the first GPU, and writes nothing.");
  op.params<DurationParams>().input({"data"}).infer(infer_same).kernel(refuse).on_gpu();
  op.gradient({.kernel = refuse, .gpu_kernel = spin}).def().gpu_kernel = spin;
  registry.add(op);
}

}  // namespace opperf
