#include "bench/check/compare.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>

#include "bench/operands/blocks.h"

namespace opperf::bench {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double largest_size(const Tensor& tensor) {
  std::mutex mutex;
  double largest = 0;
  for_blocks(tensor.size(), [&](int64_t start, int64_t count) {
    Block block;
    double here = 0;
    for (const double value : read_block(tensor, start, count, block)) {
      if (std::isfinite(value)) here = std::max(here, std::abs(value));
    }
    const std::lock_guard lock(mutex);
    largest = std::max(largest, here);
  });
  return largest;
}

bool is_milder(const Dispute& a, const Dispute& b) {
  const auto rank = [](const Dispute& d) {
    return std::pair(d.error() / std::max(d.allowed, 1e-200), -d.index);
  };
  return rank(a) < rank(b);
}

/// Compares blocks, on several threads at once, and keeps the worst elements.
class Comparer {
 public:
  Comparer(const CheckedTensor& comparison, int64_t most_disputes)
      : c_(comparison),
        most_disputes_(most_disputes),
        typical_(std::min(typical_size(c_.expected), c_.tolerance.most_typical)),
        floor_(c_.tolerance.absolute + c_.tolerance.of_typical * typical_) {
    if (c_.tolerance.of_largest > 0) floor_ += c_.tolerance.of_largest * largest_size(c_.expected);
  }

  /// Compares `count` elements, from these positions in the result and in the reference.
  void compare(int64_t actual_start, int64_t expected_start, int64_t count) {
    static constexpr Block kNoTerms{};
    std::array<Block, 3> blocks;
    const auto actual = read_block(c_.actual, actual_start, count, blocks[0]);
    const auto expected = read_block(c_.expected, expected_start, count, blocks[1]);
    const std::span<const double> terms =
        c_.terms ? read_block(c_.terms, expected_start, count, blocks[2]) : kNoTerms;
    const double relative = c_.tolerance.relative;
    const double floor = floor_;
    const double typical = std::max(typical_, std::numeric_limits<double>::min());
    double largest = 0;  // relative to |r| + typical |r|
    std::vector<Dispute> disputes;
    for (int64_t i = 0; i < count; ++i) {
      const double error = std::abs(actual[i] - expected[i]);
      const double scale = std::abs(expected[i]) + typical;
      double allowed = relative * std::abs(expected[i]) + floor;
      if (!(error <= allowed) && std::isfinite(terms[i]))
        allowed += c_.tolerance.of_terms * std::abs(terms[i]);
      if (error <= allowed && error < kInfinity) {
        if (error > largest * scale) largest = error / scale;
      } else if (!is_excused(actual[i], expected[i], terms[i], allowed)) {
        disputes.push_back({actual_start + i, expected_start + i, actual[i], expected[i],
                            std::isfinite(expected[i]) ? allowed : 0, in_eps(error / scale)});
      }
    }
    note(disputes, in_eps(largest));
  }

  /// Integers are compared by their bytes, since a double cannot hold every int64.
  void compare_bits(int64_t actual_start, int64_t expected_start, int64_t count) {
    const int64_t size = size_of(c_.actual.dtype);
    const char* actual = c_.actual.as<char>() + actual_start * size;
    const char* expected = c_.expected.as<char>() + expected_start * size;
    if (std::memcmp(actual, expected, count * size) == 0) return;
    std::array<Block, 2> blocks;
    const auto actual_values = read_block(c_.actual, actual_start, count, blocks[0]);
    const auto expected_values = read_block(c_.expected, expected_start, count, blocks[1]);
    std::vector<Dispute> disputes;
    for (int64_t i = 0; i < count; ++i) {
      if (std::memcmp(actual + i * size, expected + i * size, size) != 0)
        disputes.push_back(
            {actual_start + i, expected_start + i, actual_values[i], expected_values[i]});
    }
    note(disputes, 0);
  }

  Outcome take_outcome() { return std::move(outcome_); }

 private:
  double in_eps(double error) const {
    return c_.tolerance.epsilon > 0 ? std::min(error / c_.tolerance.epsilon, 1e30) : 0;
  }

  bool is_excused(double actual, double expected, double terms, double allowed) const {
    // The best that the dtype can do is right, even where that is zero or infinite.
    if (actual == round_to(c_.actual.dtype, expected)) return true;
    if (std::isnan(actual) && std::isnan(expected)) return true;
    if (std::isfinite(actual)) return false;
    const double largest = float_limits(c_.actual.dtype).largest;
    if (std::isfinite(expected) && actual == std::copysign(kInfinity, expected) &&
        std::abs(expected) + allowed > largest)
      return true;
    return c_.tolerance.allows_overflow &&
           !(std::abs(expected) < largest / 16 && std::abs(terms) < largest / 16);
  }

  void note(const std::vector<Dispute>& found, double error_eps) {
    const std::lock_guard lock(mutex_);
    outcome_.error_eps = std::max(outcome_.error_eps, error_eps);
    outcome_.mismatches += std::ssize(found);
    std::vector<Dispute>& kept = outcome_.disputes;
    kept.insert(kept.end(), found.begin(), found.end());
    if (outcome_.mismatches > most_disputes_) kept = {std::ranges::max(kept, is_milder)};
  }

  const CheckedTensor& c_;
  int64_t most_disputes_;
  double typical_;
  double floor_;
  std::mutex mutex_;
  Outcome outcome_;
};

}  // namespace

double typical_size(const Tensor& tensor) {
  std::vector<double> sizes;
  Block block;
  for (int64_t i = 0, n = tensor.size(), step = (n / 2048) | 1; i < n; i += step) {
    const double size = std::abs(read_block(tensor, i, 1, block)[0]);
    if (size > 0 && size < kInfinity) sizes.push_back(size);
  }
  if (sizes.empty()) return 0;
  const auto quartile = sizes.begin() + std::ssize(sizes) * 3 / 4;
  std::nth_element(sizes.begin(), quartile, sizes.end());
  return *quartile;
}

double Dispute::error() const {
  const double difference = std::abs(actual - expected);
  if (std::isnan(difference)) return kInfinity;
  return difference;
}

std::string element_name(const std::string& name, const Shape& shape, int64_t index) {
  std::vector<int64_t> coordinates(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return cat(name, "[", join(coordinates, ","), "]");
}

std::optional<int64_t> find_nan(const Tensor& tensor, bool or_infinity) {
  if (!is_floating(tensor.dtype)) return std::nullopt;
  return find_first(tensor.size(), [&](int64_t first, int64_t count) {
    Block block;
    int64_t index = first;
    while (index < first + count) {
      for (const double value :
           read_block(tensor, index, std::min(kBlockSize, first + count - index), block)) {
        if (or_infinity ? !std::isfinite(value) : std::isnan(value)) return index;
        ++index;
      }
    }
    return index;
  });
}

Outcome compare(const CheckedTensor& comparison, int64_t most_disputes) {
  Comparer comparer(comparison, most_disputes);
  const bool is_whole = comparison.rows.empty();
  const int64_t row_size = comparison.actual.size() / (is_whole ? 1 : comparison.actual.shape[0]);
  const auto compare_block =
      is_floating(comparison.actual.dtype) ? &Comparer::compare : &Comparer::compare_bits;
  int64_t done = 0;
  for (const Rows& rows : is_whole ? std::vector<Rows>{{0, 1}} : comparison.rows) {
    for_blocks(rows.count * row_size, [&](int64_t start, int64_t count) {
      (comparer.*compare_block)(rows.first * row_size + start, done + start, count);
    });
    done += rows.count * row_size;
  }
  return comparer.take_outcome();
}

std::string describe(const CheckedTensor& comparison, const Outcome& outcome) {
  const Dispute worst = std::ranges::max(outcome.disputes, is_milder);
  return fmt::format(
      "{} is {:.9g}, but the reference is {:.9g}: error {:.3g}, tolerance {:.3g} ({} of {} "
      "elements differ)",
      element_name(comparison.name, comparison.actual.shape, worst.index), worst.actual,
      worst.expected, std::abs(worst.actual - worst.expected), worst.allowed, outcome.mismatches,
      comparison.expected.size());
}

std::optional<std::string> find_mismatch(const CheckedTensor& comparison) {
  const Outcome outcome = compare(comparison);
  return outcome.mismatches == 0 ? std::nullopt : std::optional(describe(comparison, outcome));
}

}  // namespace opperf::bench
