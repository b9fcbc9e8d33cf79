#include "ops/linalg/small.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/common/simd.h"
#include "ops/common/tile_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/linalg/small.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/square-inl.h"
#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using linalg::kSmallSide;
using M = linalg::Matrix<float>;

/// The floats of a line that stay in registers.
constexpr int64_t kChunk = 32;
constexpr int64_t kWays = kChunk / kLanes;

/// Rows or columns, which start as zeros and are padded to whole chunks.
class Lines {
 public:
  HWY_INLINE Lines(int64_t count, int64_t length) : pitch_(length > kChunk ? kSmallSide : kChunk) {
    std::fill_n(values_, count * pitch_, 0.0F);
  }

  /// The rows of `a`.
  HWY_INLINE explicit Lines(const M& a) : Lines(a.rows, a.columns) {
    if (a.transposed) {
      transpose_floats(a.columns, a.rows, a.data, a.pitch, values_, pitch_);
    } else {
      for (int64_t i = 0; i < a.rows; ++i) std::copy_n(a.data + i * a.pitch, a.columns, (*this)[i]);
    }
  }

  HWY_INLINE void write_rows(const M& a) {
    if (a.transposed) return transpose_floats(a.rows, a.columns, values_, pitch_, a.data, a.pitch);
    for (int64_t i = 0; i < a.rows; ++i) std::copy_n((*this)[i], a.columns, a.data + i * a.pitch);
  }

  HWY_INLINE float* operator[](int64_t line) { return values_ + line * pitch_; }

  /// Takes `factor(i)` times line i from `target`, for each i in [begin, end).
  template <class Factor>
  HWY_INLINE void subtract(float* target, int64_t begin, int64_t end, const Factor& factor) {
    const FloatTag tag;
    for (int64_t at = 0; at < pitch_; at += kChunk) {
      hn::Vec<FloatTag> rest[kWays];
      for (int64_t way = 0; way < kWays; ++way) rest[way] = load(target + at + way * kLanes).raw;
      for (int64_t i = begin; i < end; ++i) {
        const auto times = hn::Set(tag, factor(i));
        const float* line = (*this)[i] + at;
        for (int64_t way = 0; way < kWays; ++way)
          rest[way] = hn::NegMulAdd(times, load(line + way * kLanes).raw, rest[way]);
      }
      for (int64_t way = 0; way < kWays; ++way) store(Vec(rest[way]), target + at + way * kLanes);
    }
  }

  HWY_INLINE void divide(float* target, float divisor) const {
    for (int64_t at = 0; at < pitch_; at += kLanes)
      store(load(target + at) / Vec(divisor), target + at);
  }

  /// Multiplies the matrix that has these columns by I - tau v v', where v is 0 before `first`.
  HWY_INLINE void reflect(const float* v, int64_t first, int64_t count, float tau) {
    alignas(64) float sums[kSmallSide] = {};
    subtract(sums, first, count, [&](int64_t i) { return v[i]; });
    for (int64_t at = 0; at < pitch_; at += kLanes) {
      const Vec step = load(sums + at) * Vec(tau);
      for (int64_t i = first; i < count; ++i)
        store(mul_add(Vec(v[i]), step, load((*this)[i] + at)), (*this)[i] + at);
    }
  }

  /// Makes these zeros the inverse of the triangle that has `element(j, i)` in line j, for i <= j.
  template <class Element>
  HWY_INLINE void invert(int64_t n, const Element& element) {
    for (int64_t j = 0; j < n; ++j) (*this)[j][j] = 1;
    for (int64_t j = 0; j < n; ++j) {
      subtract((*this)[j], 0, j, [&](int64_t i) { return element(j, i); });
      divide((*this)[j], element(j, j));
    }
  }

 private:
  alignas(64) float values_[kSmallSide * kSmallSide];
  int64_t pitch_;
};

/// What comes to lie above the diagonal is not used.
bool cholesky(const M a) {
  const int64_t n = a.rows;
  Lines columns(n, n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) columns[j][i] = a(i, j);
  }
  for (int64_t j = 0; j < n; ++j) {
    columns.subtract(columns[j], 0, j, [&](int64_t k) { return columns[k][j]; });
    if (columns[j][j] <= 0) return false;
    a(j, j) = std::sqrt(columns[j][j]);
    columns.divide(columns[j], a(j, j));
  }
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) a(i, j) = columns[j][i];
  }
  return true;
}

/// Y'Y, for the inverse Y of the factor.
bool invert_from_cholesky(const M a) {
  const int64_t n = a.rows;
  for (int64_t i = 0; i < n; ++i) {
    if (a(i, i) == 0) return false;
  }
  Lines y(n, n);
  y.invert(n, a);
  for (int64_t i = 0; i < n; ++i) {
    alignas(64) float row[kSmallSide] = {};
    y.subtract(row, i, n, [&](int64_t k) { return -y[k][i]; });
    for (int64_t j = 0; j <= i; ++j) a(i, j) = row[j];
  }
  return true;
}

/// As for LAPACK, the stored rows are the columns. No lanes are swapped until the end: `order` has
/// the lane of each row.
bool factor(const M a, int* pivots) {
  const int64_t n = a.rows;
  Lines columns(M{a.data, n, n, a.pitch});
  std::array<int, kSmallSide> order;
  std::iota(order.begin(), order.end(), 0);
  alignas(64) float is_left[kSmallSide];
  std::fill_n(is_left, kSmallSide, 1.0F);
  Lines multipliers(1, n);
  for (int64_t k = 0; k < n; ++k) {
    float* const column = columns[k];
    // By their bits, NaN is the largest size. The first of equal ones wins.
    uint64_t best = 0;
    for (int64_t i = k; i < n; ++i) {
      const uint64_t size = std::bit_cast<uint32_t>(std::abs(column[order[i]]));
      best = std::max<uint64_t>(best, size * kSmallSide + (kSmallSide - 1 - i));
    }
    if (best < kSmallSide) return false;
    const auto chosen = static_cast<int>(kSmallSide - 1 - best % kSmallSide);
    pivots[k] = chosen + 1;
    std::swap(order[k], order[chosen]);
    const int lane = order[k];
    is_left[lane] = 0;
    const Vec pivot(column[lane]);
    for (int64_t at = 0; at < n; at += kLanes) {
      const Mask is_below = load(is_left + at) > Vec(0);
      const Vec share = load(column + at) / pivot;
      store(select(is_below, share, Vec(0)), multipliers[0] + at);
      store(select(is_below, share, load(column + at)), column + at);
    }
    for (int64_t j = k + 1; j < n; ++j) {
      const float top = columns[j][lane];
      multipliers.subtract(columns[j], 0, 1, [&](int64_t /*i*/) { return top; });
    }
  }
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < n; ++i) a.data[j * a.pitch + i] = columns[j][order[i]];
  }
  return true;
}

/// Solves X L = U^-1, and undoes the swaps on the columns of X.
void invert_factors(const M a, const int* pivots) {
  const int64_t n = a.rows;
  const auto element = [&](int64_t column, int64_t row) { return a.data[column * a.pitch + row]; };
  Lines x(n, n);
  x.invert(n, element);
  std::array<int, kSmallSide> order;
  std::iota(order.begin(), order.end(), 0);
  for (int64_t j = n - 1; j >= 0; --j) {
    x.subtract(x[j], j + 1, n, [&](int64_t i) { return element(j, i); });
    std::swap(order[j], order[pivots[j] - 1]);
  }
  for (int64_t j = 0; j < n; ++j) std::copy_n(x[order[j]], n, a.data + j * a.pitch);
}

/// Householder reflections with LAPACK's signs. Their vectors wait in the rows of `q`.
void lq(const M q, const M l) {
  const int64_t m = q.rows;
  const int64_t n = q.columns;
  Lines columns(q.t());
  std::array<float, kSmallSide> taus{};
  for (int64_t k = 0; k < m; ++k) {
    // In float64 the squares neither overflow nor vanish.
    const double head = columns[k][k];
    double tail = 0;
    for (int64_t i = k + 1; i < n; ++i) tail += static_cast<double>(columns[i][k]) * columns[i][k];
    if (tail == 0) continue;
    const double length = -std::copysign(std::sqrt(head * head + tail), head);
    const double share = 1 / (head - length);
    float* const v = &q(k, 0);
    v[k] = 1;
    for (int64_t i = k + 1; i < n; ++i) v[i] = static_cast<float>(columns[i][k] * share);
    taus[k] = static_cast<float>((length - head) / length);
    columns.reflect(v, k, n, taus[k]);
    columns[k][k] = static_cast<float>(length);
  }
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < m; ++j) l(i, j) = j <= i ? columns[j][i] : 0;
  }
  Lines result(n, m);
  for (int64_t k = m - 1; k >= 0; --k) {
    result[k][k] = 1;
    if (taus[k] != 0) result.reflect(&q(k, 0), k, n, taus[k]);
  }
  result.write_rows(q.t());
}

void multiply(const M a, const M b, const M c, bool accumulate) {
  if (c.transposed) return multiply(b.t(), a.t(), c.t(), accumulate);
  using Factor = blas::Matrix<const float>;
  alignas(64) float staged[kSmallSide * kSmallSide];
  if (b.transposed) transpose_floats(b.columns, b.rows, b.data, b.pitch, staged, kSmallSide);
  multiply_tile(c.rows, c.columns, a.columns,
                a.transposed ? Factor{a.data, 1, a.pitch} : Factor{a.data, a.pitch, 1},
                b.transposed ? Factor{staged, kSmallSide, 1} : Factor{b.data, b.pitch, 1},
                {c.data, c.pitch, 1}, accumulate);
}

/// Both halves add the same products in the same order, so they are equal.
void gram(const M a, const M c, float alpha) {
  multiply(a, a.t(), c, false);
  for (int64_t i = 0; i < a.rows && alpha != 1; ++i) {
    for (int64_t j = 0; j < a.rows; ++j) c.data[i * c.pitch + j] *= alpha;
  }
}

const linalg::SmallLoops& own_small_loops() {
  static constexpr linalg::SmallLoops kLoops = {
      cholesky, invert_from_cholesky, factor, invert_factors, lq, multiply,

      gram};
  return kLoops;
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::linalg {

const SmallLoops& small_loops() { return OPPERF_SIMD(own_small_loops)(); }

}  // namespace opperf::linalg
#endif
