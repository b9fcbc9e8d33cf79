#include <cmath>

#include "ops/common/broadcast.h"
#include "ops/nn/dropout.h"
#include "ops/random/evidence.h"
#include "runtime/error.h"

namespace opperf {
namespace {

constexpr uint8_t kUnknown = 255;

Shape mask_shape(const Call& call) {
  return call.params<DropoutParams>().mask_shape(call.in[0].shape);
}

/// The mask as far as the forward pass shows it. Zeros, infinities and NaN tell nothing.
std::vector<uint8_t> visible_fates(const Call& call) {
  std::vector<uint8_t> fates(mask_shape(call).size(), kUnknown);
  const Strides strides = Strides::broadcast(mask_shape(call), call.out[0].shape);
  for (int64_t i = 0, size = call.out[0].size(); i < size; ++i) {
    const double x = call.in[0].as<double>()[i];
    if (x == 0 || !std::isfinite(x)) continue;
    fates[strides.offset(i)] = call.out[0].as<double>()[i] == 0 ? kDropped : kKept;
  }
  return fates;
}

/// Checks that `to` is `from` under the mask, and returns that.
std::vector<uint8_t> require_masked(const Call& call, std::string_view name, const Tensor& from,
                                    const Tensor& to) {
  const auto& params = call.params<DropoutParams>();
  const bool drops = params.drops(call.is_training);
  std::vector<uint8_t> fates =
      drops ? visible_fates(call) : std::vector<uint8_t>(mask_shape(call).size(), kKept);
  const double scale = drops ? params.scale() : 1;
  // Other libraries round p to float32, which matters as it nears 1.
  const double their_scale = drops ? 1 / (1 - double{static_cast<float>(params.p)}) : 1;
  const Strides strides = Strides::broadcast(mask_shape(call), to.shape);
  const rng::Closeness is_close(call.data_dtype);
  for (int64_t i = 0, size = to.size(); i < size; ++i) {
    const double x = from.as<double>()[i];
    const double y = to.as<double>()[i];
    const uint8_t fate = fates[strides.offset(i)];
    // A dropped infinity is NaN where the mask multiplies, and 0 where it selects.
    if (fate != kKept && (y == 0 || (std::isnan(y) && !std::isfinite(x)))) continue;
    if (fate != kDropped && params.p < 1 && is_close(y, x * their_scale)) continue;
    is_close.require(name, i, y, fate == kDropped ? 0 : x * scale);
  }
  return fates;
}

}  // namespace

void judge_dropout(Call& call) {
  const std::vector<uint8_t> fates = require_masked(call, "output", call.in[0], call.out[0]);
  const auto& params = call.params<DropoutParams>();
  if (!params.drops(call.is_training)) return;
  std::vector<double> known;
  known.reserve(fates.size());
  for (const uint8_t fate : fates) {
    if (fate != kUnknown) known.push_back(fate);
  }
  const rng::Cut dropped{kDropped, params.p - 1e-7, params.p + 1e-7};
  rng::Evidence evidence;
  evidence.add(known, {&dropped, 1});
  const Shape shape = mask_shape(call);
  evidence.require_fit("the mask", shape.rank() > 0 ? shape.back() : 1);
}

void judge_dropout_gradient(Call& call) {
  if (call.in_grad[0])
    require_masked(call, "the gradient of data", call.out_grad[0], call.in_grad[0]);
}

}  // namespace opperf
