#include "ops/common/groups.h"
#include "ops/common/rebound.h"
#include "ops/norm/layer_norm.h"

namespace opperf::layer_norm {
namespace {

bool suits_row_kernels(const Groups& lines) {
  constexpr int64_t kShortestRow = 8;
  return lines.by_rows() && lines.length() >= kShortestRow && !lines.shares_members();
}

}  // namespace

bool tuned(Call& call) {
  if (call.is_backward && call.in[kData].size() == 0) return false;
  const Rebound rebound(call);
  std::array<Tensor, 3> fresh;
  // The statistics that 16-bit data stores are too coarse for the gradient, which subtracts the
  // mean from values that may be close to it.
  if (call.is_backward && is_half(call.data_dtype)) {
    fresh = {call.out[kOutput], call.scratch(TensorType(call.out[kMean])),
             call.scratch(TensorType(call.out[kStd]))};
    call.out = fresh;
    measure_tuned(call, layer_of(call));
  }
  const NormLayer layer = layer_of(call);
  if (!suits_row_kernels({layer.shape, layer.kept})) return normalize_tuned(call, layer);
  if (call.is_backward && is_coarse(layer)) return false;
  call.is_backward ? backward_rows(call) : forward_rows(call);
  return true;
}

}  // namespace opperf::layer_norm
