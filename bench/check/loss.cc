#include "bench/check/loss.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "bench/operands/blocks.h"
#include "bench/operands/operands.h"
#include "bench/operands/variation.h"
#include "bench/problem/problem.h"

namespace opperf::bench {
namespace {

/// A kink or a tie moves some elements by much more than rounding does, so the worst do not count.
constexpr double kCommonShare = 0.9;
/// How many times the common loss a sound kernel may lose. In float32 that is far from the loss of
/// any narrower dtype; in 16 bits there is little room before another formula.
constexpr double kWideFactor = 64;
constexpr double kNarrowFactor = 5;
/// Of its own loss, for an element where that is unusual.
constexpr double kOwnFactor = 1.5;
/// Outputs that move by less than this hardly depend on the inputs.
constexpr double kLeastChange = 0.01;

/// Relative to |r| + typical |r|.
double common_loss(const Tensor& expected, const Tensor& rounded, double typical) {
  std::vector<double> losses;
  std::array<Block, 2> blocks;
  for (int64_t i = 0, n = expected.size(), step = (n / 4096) | 1; i < n; i += step) {
    const double exact = read_block(expected, i, 1, blocks[0])[0];
    const double loss =
        std::abs(read_block(rounded, i, 1, blocks[1])[0] - exact) / (std::abs(exact) + typical);
    // An exact result, such as the zero of a ReLU, says nothing of the others.
    if (std::isfinite(loss) && loss > 0) losses.push_back(loss);
    if (exact != 0 && loss == 0) losses.push_back(0);
  }
  if (losses.empty()) return 0;
  const auto common =
      losses.begin() + static_cast<ptrdiff_t>(kCommonShare * static_cast<double>(losses.size()));
  std::nth_element(losses.begin(), common, losses.end());
  return *common;
}

}  // namespace

std::vector<double> allow_for_loss(Comparison& comparison, const Tensor& rounded, DType dtype,
                                   Flavour flavour) {
  const Tensor& expected = comparison.expected;
  const int64_t width = size_of(expected.dtype);
  const auto accept = [&](int64_t index) {
    const char* given = comparison.actual.as<char>() + index * size_of(comparison.actual.dtype);
    convert(given, comparison.actual.dtype, expected.as<char>() + index * width, expected.dtype, 1);
  };
  if (!is_floating(expected.dtype)) {
    for (int64_t i = 0; i < expected.size(); ++i) {
      if (std::memcmp(comparison.actual.as<char>() + i * width, rounded.as<char>() + i * width,
                      width) == 0)
        accept(i);
    }
    return {};
  }
  const double typical = std::max(typical_size(expected), std::numeric_limits<double>::min());
  const bool is_narrow = is_half(dtype) || is_half(comparison.actual.dtype);
  const double share =
      (is_narrow ? kNarrowFactor : kWideFactor) * common_loss(expected, rounded, typical);
  std::vector<double> terms(expected.size());
  for_blocks(expected.size(), [&](int64_t start, int64_t count) {
    std::array<Block, 3> blocks;
    const auto exact = read_block(expected, start, count, blocks[0]);
    const auto own = read_block(rounded, start, count, blocks[1]);
    const auto actual = read_block(comparison.actual, start, count, blocks[2]);
    for (int64_t i = 0; i < count; ++i) {
      if (std::isfinite(own[i])) {
        terms[start + i] =
            share * (std::abs(exact[i]) + typical) + kOwnFactor * std::abs(own[i] - exact[i]);
      } else if (flavour != Flavour::ordinary || !std::isfinite(actual[i])) {
        accept(start + i);  // the reference itself overflows there
      }
    }
  });
  comparison.terms = {{expected.shape, DType::float64}, terms.data()};
  comparison.tolerance.of_terms = 1;
  return terms;
}

bool is_degenerate(const Case& chosen, const Device& device, uint64_t seed) {
  Case forward = chosen;
  forward.passes = Passes::forward;
  SharedMemory memory;
  Layout layout(forward, forward.plan, memory);
  layout.spec().ctx = to_text(device);
  memory.resize(layout.end());
  ProblemSource& source = *chosen.problem->source;
  const Inquiry inquiry{forward, layout, source.worker, source.seconds};
  const size_t outputs = forward.plan.visible_outputs();

  draw_inputs(forward, layout, Flavour::ordinary, false, seed);
  const Answers first(inquiry, {}, {}, false);
  for (size_t i = 0; i < outputs; ++i) {
    const Tensor from = first.values(Group::outputs, i);
    const Tensor to = layout.result(layout.slots(Group::outputs)[i]);
    convert(from.data, from.dtype, to.data, to.dtype, to.size());
  }
  // Real values are the same for every seed, so they also change as for a timed call.
  draw_inputs(forward, layout, Flavour::ordinary, false, derive_seed(seed, "again"));
  choose_variations(forward, layout);
  if (!varies(layout)) return false;
  Answers second(inquiry, {.key = seed | 2}, {}, false);
  for (size_t i = 0; i < outputs; ++i) {
    const Slot& slot = layout.slots(Group::outputs)[i];
    const Tensor rounded = second.terms(Group::outputs, i);
    Comparison comparison{.actual = layout.result(slot),
                          .expected = second.values(Group::outputs, i),
                          .tolerance = {.relative = kLeastChange}};
    const std::vector<double> terms =
        allow_for_loss(comparison, rounded, chosen.dtype, Flavour::ordinary);
    if (compare(comparison).mismatches > 0) return false;
  }
  return true;
}

}  // namespace opperf::bench
