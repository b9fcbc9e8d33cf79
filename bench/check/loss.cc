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

/// Beyond this share, zeros or another answer would pass.
constexpr double kMostShare = 0.25;
/// Gradients are differences, whose errors follow the large ones beside them: in so many epsilon
/// of their root mean square, or of the largest where larger inputs saturate a softmax.
constexpr double kWideCancelling = 64;
constexpr double kNarrowCancelling = 2;

struct Loss {
  double relative = 0;  ///< to |r| + typical |r|
  double absolute = 0;
};

double common_of(std::vector<double>& values) {
  if (values.empty()) return 0;
  const auto common =
      values.begin() + static_cast<ptrdiff_t>(kCommonShare * static_cast<double>(values.size()));
  std::nth_element(values.begin(), common, values.end());
  return *common;
}

/// Calls `visit` with the elements at some thousands of places.
template <size_t n, class Visit>
void for_sample(const std::array<Tensor, n>& tensors, const Visit& visit) {
  Block block;
  for (int64_t i = 0, size = tensors[0].size(), step = (size / 4096) | 1; i < size; i += step) {
    std::array<double, n> values{};
    for (size_t k = 0; k < n; ++k) values.at(k) = read_block(tensors.at(k), i, 1, block)[0];
    std::apply(visit, values);
  }
}

/// A result below `least` has underflowed, and an exact zero, as of a ReLU, says nothing either.
Loss common_loss(const Tensor& expected, const Tensor& rounded, double typical, double least) {
  std::vector<double> relative;
  std::vector<double> absolute;
  for_sample<2>({expected, rounded}, [&](double exact, double own) {
    const double loss = std::abs(own - exact);
    if (!std::isfinite(loss) || std::max(std::abs(exact), std::abs(own)) < least) return;
    relative.push_back(loss / (std::abs(exact) + typical));
    absolute.push_back(loss);
  });
  return {common_of(relative), common_of(absolute)};
}

double size_of_gradient(const Tensor& expected, Flavour flavour) {
  double squares = 0;
  double largest = 0;
  Block block;
  for (int64_t start = 0; start < expected.size(); start += std::ssize(block)) {
    const int64_t count = std::min<int64_t>(std::ssize(block), expected.size() - start);
    const auto values = read_block(expected, start, count, block);
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(values[i])) continue;
      squares += values[i] * values[i];
      largest = std::max(largest, std::abs(values[i]));
    }
  }
  return flavour == Flavour::larger ? largest
                                    : std::sqrt(squares / static_cast<double>(expected.size()));
}

}  // namespace

std::vector<double> allow_for_loss(CheckedTensor& comparison, const Tensor& rounded, DType dtype,
                                   Flavour flavour, Pass pass) {
  const Tensor& expected = comparison.expected;
  const int64_t width = size_of(expected.dtype);
  const auto accept = [&](int64_t index) {
    const char* given = comparison.actual.as<char>() + index * size_of(comparison.actual.dtype);
    convert(given, comparison.actual.dtype, expected.as<char>() + index * width, expected.dtype, 1);
  };
  if (!is_floating(expected.dtype)) {
    for (int64_t i = 0; i < expected.size(); ++i) {
      if (flavour == Flavour::huge || std::memcmp(comparison.actual.as<char>() + i * width,
                                                  rounded.as<char>() + i * width, width) == 0)
        accept(i);
    }
    return {};
  }
  const double typical = std::max(typical_size(expected), std::numeric_limits<double>::min());
  const bool is_narrow = is_half(dtype) || is_half(comparison.actual.dtype);
  const auto limits = float_limits(comparison.actual.dtype);
  const double factor = is_narrow ? kNarrowFactor : kWideFactor;
  const Loss loss = common_loss(expected, rounded, typical, limits.smallest_normal);
  const double share = std::min(kMostShare, factor * loss.relative);
  // Where the true values are next to nothing, all that any kernel gives is rounding.
  double floor = share == kMostShare ? factor * loss.absolute : 0;
  if (pass == Pass::backward)
    floor += (is_half(comparison.actual.dtype) ? kNarrowCancelling : kWideCancelling) *
             limits.epsilon * size_of_gradient(expected, flavour);
  std::vector<double> terms(expected.size());
  for_blocks(expected.size(), [&](int64_t start, int64_t count) {
    std::array<Block, 3> blocks;
    const auto exact = read_block(expected, start, count, blocks[0]);
    const auto own = read_block(rounded, start, count, blocks[1]);
    const auto actual = read_block(comparison.actual, start, count, blocks[2]);
    for (int64_t i = 0; i < count; ++i) {
      // Huge inputs only show whether a kernel overflows.
      const bool is_enough = flavour == Flavour::huge && std::isfinite(actual[i]);
      const bool overflows_too =
          !std::isfinite(own[i]) && (flavour != Flavour::ordinary || !std::isfinite(actual[i]));
      if (is_enough || overflows_too) {
        accept(start + i);
      } else if (std::isfinite(own[i])) {
        terms[start + i] = floor + share * (std::abs(exact[i]) + typical) +
                           kOwnFactor * std::abs(own[i] - exact[i]);
      }
    }
  });
  comparison.terms = {{expected.shape, DType::float64}, terms.data()};
  comparison.tolerance.of_terms = 1;
  return terms;
}

void require_right_change(const CheckedTensor& comparison, Answers& answers, size_t index) {
  const DType dtype = comparison.actual.dtype;
  if (!is_floating(dtype)) return;
  const double rounding = (is_half(dtype) ? 1 : 4) * float_limits(dtype).epsilon;
  const double of_change = is_half(dtype) ? kMostShare : 0x1p-10;
  const auto is_missed = [&](const Tensor& rounded) {
    int64_t changed = 0;
    int64_t missed = 0;
    for_sample<4>(
        {answers.input(index), answers.values(Group::inputs, index), rounded, comparison.actual},
        [&](double before, double exact, double own, double actual) {
          const double allowed = rounding * std::abs(exact) + 16 * std::abs(own - exact) +
                                 of_change * std::abs(exact - before) +
                                 float_limits(dtype).smallest_normal;
          changed += exact != before ? 1 : 0;
          missed += exact != before && std::abs(actual - exact) > allowed ? 1 : 0;
        });
    return missed > 2 && 4 * missed > changed;
  };
  // The reference's own loss only widens the bounds, so it is computed once they are missed.
  if (is_missed(answers.values(Group::inputs, index)) &&
      is_missed(answers.terms(Group::inputs, index)))
    throw Fault(reports::Status::wrong,
                comparison.name + " does not change as it does in the reference, though by little");
}

bool is_degenerate(const Case& chosen, const Device& device, uint64_t seed) {
  if (std::ranges::any_of(chosen.plan.op->inputs, &InputSpec::updated)) return false;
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
    CheckedTensor comparison{.actual = layout.result(slot),
                             .expected = second.values(Group::outputs, i),
                             .tolerance = {.relative = kLeastChange}};
    const std::vector<double> terms =
        allow_for_loss(comparison, rounded, chosen.dtype, Flavour::ordinary);
    if (compare(comparison).mismatches > 0) return false;
  }
  return true;
}

}  // namespace opperf::bench
