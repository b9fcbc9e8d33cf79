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

bool reads_outputs(const Plan& plan) {
  const Reads reads = plan.backward_reads();
  for (size_t i = 0; i < plan.out.size(); ++i) {
    if (reads.outputs.contains(i)) return true;
  }
  return false;
}

/// The upper quartile of the sizes that are finite and not zero, from a sample of the elements.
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

/// Compares blocks, on several threads at once, and keeps the worst element.
class Comparer {
 public:
  explicit Comparer(const Comparison& comparison) : c_(comparison), floor_(c_.tolerance.absolute) {
    if (c_.tolerance.of_typical > 0) floor_ += c_.tolerance.of_typical * typical_size(c_.expected);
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
    for (int64_t i = 0; i < count; ++i) {
      const double error = std::abs(actual[i] - expected[i]);
      double allowed = relative * std::abs(expected[i]) + floor;
      if (error <= allowed && error < kInfinity) continue;
      if (std::isfinite(terms[i])) allowed += c_.tolerance.of_terms * std::abs(terms[i]);
      if (error <= allowed && error < kInfinity) continue;
      if (!is_excused(actual[i], expected[i], terms[i], allowed))
        note(actual_start + i, actual[i], expected[i], allowed);
    }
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
    for (int64_t i = 0; i < count; ++i) {
      if (std::memcmp(actual + i * size, expected + i * size, size) != 0)
        note(actual_start + i, actual_values[i], expected_values[i], 0);
    }
  }

  std::optional<std::string> verdict() const {
    if (mismatches_ == 0) return std::nullopt;
    return fmt::format(
        "{} is {:.9g}, but the reference is {:.9g}: error {:.3g}, tolerance {:.3g} ({} of {} "
        "elements differ)",
        element_name(c_.name, c_.actual.shape, worst_.index), worst_.actual, worst_.expected,
        std::abs(worst_.actual - worst_.expected), worst_.allowed, mismatches_, c_.expected.size());
  }

 private:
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

  void note(int64_t index, double actual, double expected, double allowed) {
    const double error = std::abs(actual - expected);
    const double excess = std::isfinite(error) ? error / std::max(allowed, 1e-200) : kInfinity;
    const std::lock_guard lock(mutex_);
    if (mismatches_++ == 0 || excess > worst_.excess ||
        (excess == worst_.excess && index < worst_.index)) {
      worst_ = {index, actual, expected, std::isfinite(expected) ? allowed : 0, excess};
    }
  }

  const Comparison& c_;
  double floor_;
  std::mutex mutex_;
  int64_t mismatches_ = 0;
  struct {
    int64_t index;
    double actual, expected, allowed, excess;
  } worst_{};
};

}  // namespace

Accuracy accuracy_of(const Plan& plan, Pass pass) {
  return pass == Pass::forward ? plan.op->accuracy : plan.op->gradient.accuracy;
}

Tolerance tolerance_for(const Plan& plan, Pass pass, DType dtype) {
  const Accuracy accuracy = accuracy_of(plan, pass);
  if (accuracy.kind == Accuracy::Kind::exact || !is_floating(dtype)) return {};
  double coarsest = 0;
  for (const DType involved : {dtype, plan.dtype(), plan.out.empty() ? dtype : plan.out[0].dtype}) {
    if (is_floating(involved)) coarsest = std::max(coarsest, float_limits(involved).epsilon);
  }
  // 16-bit values are stored in their dtype but computed in float32.
  const double epsilon = std::min(coarsest, float_limits(DType::float32).epsilon);
  const double storing = coarsest > epsilon ? coarsest : 0;
  const bool is_wide = epsilon == float_limits(DType::float64).epsilon;
  const double computing = std::max(accuracy.ulps, is_wide ? accuracy.float64_ulps : 0) * epsilon;
  // A gradient that reads the stored outputs inherits their rounding, as it does float32's.
  const bool inherits = pass == Pass::backward && reads_outputs(plan);
  const bool magnifies = accuracy.kind == Accuracy::Kind::elementwise && accuracy.ulps > 32;
  const double inherited = inherits ? (magnifies ? 8 : 4) * storing : 0;

  Tolerance tolerance{.relative = computing + storing + inherited};
  tolerance.absolute = tolerance.relative * float_limits(dtype).smallest_normal +
                       (computing + inherited / 2) * accuracy.floor;
  if (accuracy.kind == Accuracy::Kind::summed) {
    tolerance.of_typical = computing + storing;
    tolerance.of_largest = inherited / 4;
    tolerance.of_terms = 4 * epsilon;
  }
  return tolerance;
}

std::string element_name(const std::string& name, const Shape& shape, int64_t index) {
  std::vector<int64_t> coordinates(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return cat(name, "[", join(coordinates, ","), "]");
}

std::optional<int64_t> find_nan(const Tensor& tensor) {
  if (!is_floating(tensor.dtype)) return std::nullopt;
  return find_first(tensor.size(), [&](int64_t first, int64_t count) {
    Block block;
    int64_t index = first;
    while (index < first + count) {
      for (const double value :
           read_block(tensor, index, std::min(kBlockSize, first + count - index), block)) {
        if (std::isnan(value)) return index;
        ++index;
      }
    }
    return index;
  });
}

std::optional<std::string> find_mismatch(const Comparison& comparison) {
  Comparer comparer(comparison);
  const std::vector<int64_t> rows =
      comparison.rows.empty() ? std::vector<int64_t>{0} : comparison.rows;
  const int64_t row_size = comparison.expected.size() / std::ssize(rows);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for_blocks(row_size, [&](int64_t start, int64_t count) {
      const auto compare =
          is_floating(comparison.actual.dtype) ? &Comparer::compare : &Comparer::compare_bits;
      (comparer.*compare)(rows[row] * row_size + start, row * row_size + start, count);
    });
  }
  return comparer.verdict();
}

}  // namespace opperf::bench
