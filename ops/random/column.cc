#include "ops/random/column.h"

#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/simd.h"
#include "ops/random/probability.h"
#include "ops/unary/special_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/random/column.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include <hwy/contrib/math/math-inl.h>

#include "ops/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using rng::Column;
using Doubles = hn::Vec<DoubleTag>;
constexpr int64_t kDoubles = hn::MaxLanes(DoubleTag());

HWY_INLINE Doubles all(double value) { return hn::Set(DoubleTag(), value); }

/// `kOperation` is its sign, with `l` for less or equal and `?` for a choice.
template <char kOperation>
void combine(const Column& a, const Column& b, const Column& c, Column& result) {
  const DoubleTag tag;
  const int64_t size = result.padded_size();
  const int64_t strides[] = {a.stride(), b.stride(), c.stride()};
  for (int64_t i = 0; i < size; i += kDoubles) {
    const Doubles x = hn::Load(tag, a.data() + i * strides[0]);
    const Doubles y = hn::Load(tag, b.data() + i * strides[1]);
    Doubles z = hn::Load(tag, c.data() + i * strides[2]);
    if constexpr (kOperation == '+') z = hn::Add(x, y);
    if constexpr (kOperation == '-') z = hn::Sub(x, y);
    if constexpr (kOperation == '*') z = hn::Mul(x, y);
    if constexpr (kOperation == '/') z = hn::Div(x, y);
    if constexpr (kOperation == '<') z = hn::IfThenElseZero(hn::Lt(x, y), all(1));
    if constexpr (kOperation == 'l') z = hn::IfThenElseZero(hn::Le(x, y), all(1));
    if constexpr (kOperation == '=') z = hn::IfThenElseZero(hn::Eq(x, y), all(1));
    if constexpr (kOperation == '?') z = hn::IfThenElse(hn::Eq(x, all(0)), z, y);
    hn::Store(z, tag, result.data() + i);
  }
}

// Each function has a vector form for the arguments between its bounds, and a scalar one for the
// rest.
struct Exp {
  static constexpr double kLow = -700;
  static constexpr double kHigh = 700;
  static double scalar(double x) { return std::exp(x); }
  static HWY_INLINE Doubles vector(Doubles x) { return hn::Exp(DoubleTag(), x); }
};

struct Log {
  static constexpr double kLow = 1e-290;
  static constexpr double kHigh = 1e290;
  static double scalar(double x) { return std::log(x); }
  static HWY_INLINE Doubles vector(Doubles x) { return hn::Log(DoubleTag(), x); }
};

struct Log1p : Log {
  static constexpr double kLow = -1;
  static double scalar(double x) { return std::log1p(x); }
  static HWY_INLINE Doubles vector(Doubles x) { return hn::Log1p(DoubleTag(), x); }
};

/// The recurrence moves the argument up by 8, where the asymptotic series are within 10^-15.
struct Raised {
  static constexpr double kLow = 1e-290;
  static constexpr double kHigh = 1e30;
  static constexpr int kSteps = 8;

  /// The coefficients start at the highest power of 1 / z^2.
  template <class... Rest>
  static HWY_INLINE Doubles series(Doubles inverse, double leading, Rest... rest) {
    const Doubles square = hn::Mul(inverse, inverse);
    Doubles sum = all(leading);
    ((sum = hn::MulAdd(sum, square, all(rest))), ...);
    return hn::Mul(sum, inverse);
  }
};

struct LogGamma : Raised {
  static double scalar(double x) { return rng::log_gamma(x); }
  static HWY_INLINE Doubles vector(Doubles x) {
    Doubles product = x;
    for (int i = 1; i < kSteps; ++i) product = hn::Mul(product, hn::Add(x, all(i)));
    const Doubles z = hn::Add(x, all(kSteps));
    const Doubles tail = series(hn::Div(all(1), z), 1.0 / 156, -691.0 / 360360, 1.0 / 1188,
                                -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12);
    const Doubles stirling =
        hn::MulAdd(hn::Sub(z, all(0.5)), Log::vector(z), hn::Sub(all(0.91893853320467274178), z));
    return hn::Add(hn::Sub(stirling, Log::vector(product)), tail);
  }
};

struct Digamma : Raised {
  static double scalar(double x) { return fn::digamma(x); }
  static HWY_INLINE Doubles vector(Doubles x) {
    // The sum of 1 / (x + i), over a common denominator.
    Doubles above = all(1);
    Doubles below = x;
    for (int i = 1; i < kSteps; ++i) {
      above = hn::MulAdd(above, hn::Add(x, all(i)), below);
      below = hn::Mul(below, hn::Add(x, all(i)));
    }
    const Doubles z = hn::Add(x, all(kSteps));
    const Doubles inverse = hn::Div(all(1), z);
    const Doubles tail = series(inverse, 1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252,
                                -1.0 / 120, 1.0 / 12);
    return hn::Sub(hn::NegMulAdd(inverse, hn::Add(tail, all(0.5)), Log::vector(z)),
                   hn::Div(above, below));
  }
};

template <class Function>
void evaluate(const Column& column, Column& result) {
  const DoubleTag tag;
  const int64_t size = result.padded_size();
  bool is_complete = true;
  for (int64_t i = 0; i < size; i += kDoubles) {
    const Doubles x = hn::Load(tag, column.data() + i);
    const auto inside = hn::And(hn::Gt(x, all(Function::kLow)), hn::Lt(x, all(Function::kHigh)));
    is_complete &= hn::AllTrue(tag, inside);
    hn::Store(Function::vector(hn::IfThenElse(inside, x, all(1))), tag, result.data() + i);
  }
  for (int64_t i = 0; i < size && !is_complete; ++i) {
    const double x = column.data()[i];
    if (!(x > Function::kLow && x < Function::kHigh)) result.data()[i] = Function::scalar(x);
  }
}

void exp_of(const Column& x, Column& y) { evaluate<Exp>(x, y); }
void log_of(const Column& x, Column& y) { evaluate<Log>(x, y); }
void log1p_of(const Column& x, Column& y) { evaluate<Log1p>(x, y); }
void log_gamma_of(const Column& x, Column& y) { evaluate<LogGamma>(x, y); }
void digamma_of(const Column& x, Column& y) { evaluate<Digamma>(x, y); }

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::rng {
namespace {

template <char kOperation>
Column combined(const Column& a, const Column& b, const Column& c) {
  Column result = Column::for_result(a, b, c);
  OPPERF_SIMD(combine<kOperation>)(a, b, c, result);
  return result;
}

Column evaluated(void (*loop)(const Column&, Column&), const Column& x) {
  Column result = Column::for_result(x, x, x);
  loop(x, result);
  return result;
}

}  // namespace

Column::Column(const Tensor& tensor, int64_t first, int64_t count, int64_t repeats)
    : size_(count == 1 ? kStep : (count * repeats + kStep - 1) / kStep * kStep),
      is_single_(count == 1) {
  convert_fast(tensor.as<char>() + first * size_of(tensor.dtype), tensor.dtype, values_,
               DType::float64, count);
  if (is_single_) repeats = 1;
  for (int64_t i = count - 1; i >= 0 && repeats > 1; --i) {
    std::fill_n(values_ + i * repeats, repeats, double{values_[i]});
  }
  std::fill(values_ + count * repeats, values_ + size_, double{values_[0]});
}

Column Column::for_result(const Column& a, const Column& b, const Column& c) {
  return {std::max({a.size_, b.size_, c.size_}), a.is_single_ && b.is_single_ && c.is_single_};
}

double Column::sum(int64_t begin, int64_t end) const {
  if (is_single_) return values_[0] * static_cast<double>(end - begin);
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = begin; i < end; ++i) total += values_[i];
  return total;
}

void Column::write(const Tensor& tensor, int64_t first, int64_t count) const {
  double repeated[kRoom];
  if (is_single_) std::fill_n(repeated, count, values_[0]);
  convert_fast(is_single_ ? repeated : values_, DType::float64,
               tensor.as<char>() + first * size_of(tensor.dtype), tensor.dtype, count);
}

Column operator+(const Column& a, const Column& b) { return combined<'+'>(a, b, b); }
Column operator-(const Column& a, const Column& b) { return combined<'-'>(a, b, b); }
Column operator*(const Column& a, const Column& b) { return combined<'*'>(a, b, b); }
Column operator/(const Column& a, const Column& b) { return combined<'/'>(a, b, b); }
Column operator<(const Column& a, const Column& b) { return combined<'<'>(a, b, b); }
Column operator<=(const Column& a, const Column& b) { return combined<'l'>(a, b, b); }
Column operator==(const Column& a, const Column& b) { return combined<'='>(a, b, b); }
Column select(const Column& condition, const Column& yes, const Column& no) {
  return combined<'?'>(condition, yes, no);
}

Column exp(const Column& x) { return evaluated(OPPERF_SIMD(exp_of), x); }
Column log(const Column& x) { return evaluated(OPPERF_SIMD(log_of), x); }
Column log1p(const Column& x) { return evaluated(OPPERF_SIMD(log1p_of), x); }
Column log_gamma(const Column& x) { return evaluated(OPPERF_SIMD(log_gamma_of), x); }
Column digamma(const Column& x) { return evaluated(OPPERF_SIMD(digamma_of), x); }

}  // namespace opperf::rng
#endif
