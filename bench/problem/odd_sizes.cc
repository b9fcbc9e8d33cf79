#include "bench/problem/odd_sizes.h"

#include <bit>
#include <functional>

namespace opperf::bench {
namespace {

constexpr int64_t kSmallExtent = 8;
/// The axes from this one on always change, which bounds the attempts.
constexpr int kKeptAxes = 5;

/// Equal sizes stay equal, which keeps most cases valid. `kept_axes` has a bit for each axis that
/// is left alone.
std::optional<Case> resized(const Case& original, unsigned kept_axes,
                            const std::function<int64_t(int64_t)>& extent_for) {
  const auto resize = [&](Shape& shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if ((kept_axes >> axis & 1U) == 0) shape[axis] = extent_for(shape[axis]);
    }
  };
  CaseRequest request = original.request;
  for (GivenInput& input : request.inputs) {
    input.file.clear();
    resize(input.shape);
    input.strides.clear();
  }
  for (auto& [name, text] : request.params) {
    if (name != "shape" || !request.op->inputs.empty()) continue;
    Shape shape = original.plan.out.at(0).shape;
    resize(shape);
    text = to_text(shape);
  }
  try {
    return make_case(request);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// SplitMix64's finaliser: the same on every platform, as the standard's distributions are not.
uint64_t mixed(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
  return bits ^ bits >> 31U;
}

}  // namespace

std::optional<Case> with_odd_sizes(const Case& original) {
  const auto extent_for = [](int64_t extent) {
    return extent <= kSmallExtent ? extent | 1 : (extent * 3 / 8 + 2) | 1;
  };
  // The second axis often counts channels, which parameters constrain.
  if (std::optional<Case> odd = resized(original, 0, extent_for)) return odd;
  return resized(original, 1U << 1U, extent_for);
}

std::optional<Case> with_random_sizes(const Case& original, uint64_t seed) {
  seed = mixed(seed);
  for (const char letter : original.request.op->name)
    seed = mixed(seed ^ static_cast<uint8_t>(letter));
  const auto extent_for = [&](int64_t extent) {
    if (extent <= kSmallExtent) return extent;
    const int64_t reach = extent / 4;
    const auto step = static_cast<int64_t>(mixed(seed ^ extent) % (2 * reach));
    return (extent - reach + step) | 1;
  };
  for (int kept = 0; kept < kKeptAxes; ++kept) {
    for (unsigned axes = 0; axes < 1U << kKeptAxes; ++axes) {
      if (std::popcount(axes) != kept) continue;
      if (std::optional<Case> odd = resized(original, axes, extent_for)) return odd;
    }
  }
  return std::nullopt;
}

}  // namespace opperf::bench
