#include "bench/operands/structure.h"

#include <cmath>

#include "bench/operands/blocks.h"

namespace opperf::bench {
namespace {

/// Fewer values may be in order by chance.
constexpr int64_t kLeastSorted = 8;

double value_at(const Tensor& tensor, int64_t index) {
  double value = 0;
  convert(tensor.as<char>() + index * size_of(tensor.dtype), tensor.dtype, &value, DType::float64,
          1);
  return value;
}

bool is_sorted(const Tensor& tensor) {
  const int64_t width = tensor.shape.rank() == 0 ? 1 : tensor.shape.back();
  if (width < (is_floating(tensor.dtype) ? kLeastSorted : 2)) return false;
  bool rises = true;
  bool falls = true;
  for (int64_t i = 1; i < tensor.size() && (rises || falls); ++i) {
    if (i % width == 0) continue;
    rises &= !(value_at(tensor, i) < value_at(tensor, i - 1));
    falls &= !(value_at(tensor, i) > value_at(tensor, i - 1));
  }
  return rises || falls;
}

/// Its first matrix tells. A product such as `a @ a.T` may round its two halves differently.
bool is_symmetric(const Tensor& tensor) {
  const int rank = tensor.shape.rank();
  const int64_t order = rank < 2 ? 0 : tensor.shape.back();
  if (order < 2 || tensor.shape[rank - 2] != order || !is_floating(tensor.dtype)) return false;
  const double slack =
      64 * float_limits(DType::float32).epsilon + float_limits(tensor.dtype).epsilon;
  for (int64_t row = 1; row < order; ++row) {
    const double scale = std::abs(value_at(tensor, row * order + row));
    for (int64_t column = 0; column < row; ++column) {
      const double below = value_at(tensor, row * order + column);
      if (std::abs(below - value_at(tensor, column * order + row)) >
          slack * (std::abs(below) + scale))
        return false;
    }
  }
  return true;
}

}  // namespace

bool is_all_whole(const Tensor& tensor) {
  const auto search = [&](int64_t start, int64_t count) {
    int64_t index = start;
    while (index < start + count && value_at(tensor, index) == std::rint(value_at(tensor, index)))
      ++index;
    return index;
  };
  return !is_floating(tensor.dtype) || !find_first(tensor.size(), search);
}

bool has_unit_rows(const Tensor& tensor) {
  if (tensor.size() == 0 || tensor.shape.rank() == 0) return false;
  double sum = 0;
  for (int64_t i = 0; i < tensor.shape.back(); ++i) sum += value_at(tensor, i);
  // They were often drawn in float32, and added up in it.
  const double slack =
      std::max(8 * float_limits(DType::float32).epsilon, float_limits(tensor.dtype).epsilon);
  return std::abs(sum - 1) <= slack;
}

Structure structure_of(const Tensor& tensor) {
  if (tensor.size() == 0 || is_sorted(tensor) || is_symmetric(tensor)) return Structure::whole;
  return is_all_whole(tensor) || has_unit_rows(tensor) ? Structure::rows : Structure::none;
}

}  // namespace opperf::bench
