// A vector of doubles that behaves like a number, so that a density's formula runs on it. Densities
// subtract large logarithms, which in float32 would leave few digits. Included once per SIMD
// target.
#if defined(OPPERF_REAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_REAL_INL_H
#undef OPPERF_REAL_INL_H
#else
#define OPPERF_REAL_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

#include "ops/common/lanes-inl.h"
#include "ops/random/probability.h"
#include "ops/unary/special_math.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE::real {

using Doubles = hn::Vec<DoubleTag>;
inline constexpr int64_t kDoubles = hn::MaxLanes(DoubleTag());

HWY_INLINE Doubles all(double value) { return hn::Set(DoubleTag(), value); }

// As in vec-inl.h, what formulas call is never forced inline.
struct Truth {
  hn::Mask<DoubleTag> raw;
};

struct Real {
  Doubles raw;

  explicit Real(Doubles lanes) : raw(lanes) {}
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix vectors and constants
  Real(double value) : raw(all(value)) {}
};

inline Real operator+(Real a, Real b) { return Real(hn::Add(a.raw, b.raw)); }
inline Real operator-(Real a, Real b) { return Real(hn::Sub(a.raw, b.raw)); }
inline Real operator*(Real a, Real b) { return Real(hn::Mul(a.raw, b.raw)); }
inline Real operator/(Real a, Real b) { return Real(hn::Div(a.raw, b.raw)); }
inline Truth operator<(Real a, Real b) { return {hn::Lt(a.raw, b.raw)}; }
inline Truth operator<=(Real a, Real b) { return {hn::Le(a.raw, b.raw)}; }
inline Truth operator==(Real a, Real b) { return {hn::Eq(a.raw, b.raw)}; }
inline Truth both(Truth a, Truth b) { return {hn::And(a.raw, b.raw)}; }
inline Truth either(Truth a, Truth b) { return {hn::Or(a.raw, b.raw)}; }
inline Real select(Truth condition, Real yes, Real no) {
  return Real(hn::IfThenElse(condition.raw, yes.raw, no.raw));
}

/// Within 10^-11, since the results end in float32. Beyond 700 they are far outside it, either way.
inline Real exp(Real x) {
  // Adding 1.5 * 2^52 rounds to an integer, and leaves the exponent field in the low bits.
  const Doubles shifter = all(0x1.8p52 + 1023);
  const Doubles shifted = hn::MulAdd(x.raw, all(std::numbers::log2e), shifter);
  const Doubles r = hn::NegMulAdd(hn::Sub(shifted, shifter), all(std::numbers::ln2), x.raw);
  const Doubles square = hn::Mul(r, r);
  // Taylor's even and odd terms, as two chains
  Doubles even = all(1.0 / 40320);
  Doubles odd = all(1.0 / 362880);
  for (const double term : {1.0 / 720, 1.0 / 24, 0.5, 1.0})
    even = hn::MulAdd(even, square, all(term));
  for (const double term : {1.0 / 5040, 1.0 / 120, 1.0 / 6, 1.0})
    odd = hn::MulAdd(odd, square, all(term));
  const auto field = hn::BitCast(hn::RebindToSigned<DoubleTag>(), shifted);
  const Real value(
      hn::Mul(hn::MulAdd(odd, r, even), hn::BitCast(DoubleTag(), hn::ShiftLeft<52>(field))));
  return select(x < -700.0, 0.0, select(700.0 < x, HUGE_VAL, value));
}

// Each function has a vector form for the arguments between its bounds, and a scalar one for the
// rest.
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

/// The compiler moves a call on such plain values out of a loop in which they do not change, so
/// what depends on a distribution's parameters alone is computed once.
using Register [[gnu::vector_size(sizeof(Doubles))]] = double;

template <class Function>
HWY_NOINLINE Doubles mend_outside(Doubles x, Doubles results) {
  double lanes[2][kDoubles];
  hn::StoreU(x, DoubleTag(), lanes[0]);
  hn::StoreU(results, DoubleTag(), lanes[1]);
  for (int64_t i = 0; i < kDoubles; ++i) {
    if (!(lanes[0][i] > Function::kLow && lanes[0][i] < Function::kHigh))
      lanes[1][i] = Function::scalar(lanes[0][i]);
  }
  return hn::LoadU(DoubleTag(), lanes[1]);
}

template <class Function>
[[gnu::const, gnu::noinline]] Register evaluate(Register argument) noexcept {
  const auto x = __builtin_bit_cast(Doubles, argument);
  const auto inside = hn::And(hn::Gt(x, all(Function::kLow)), hn::Lt(x, all(Function::kHigh)));
  const Doubles results = Function::vector(hn::IfThenElse(inside, x, all(1)));
  return __builtin_bit_cast(
      Register, hn::AllTrue(DoubleTag(), inside) ? results : mend_outside<Function>(x, results));
}

template <class Function>
inline Real apply(Real x) {
  return __builtin_bit_cast(Real, evaluate<Function>(__builtin_bit_cast(Register, x)));
}

inline Real log(Real x) { return apply<Log>(x); }
inline Real log1p(Real x) { return apply<Log1p>(x); }
inline Real log_gamma(Real x) { return apply<LogGamma>(x); }
inline Real digamma(Real x) { return apply<Digamma>(x); }

}  // namespace opperf::HWY_NAMESPACE::real
HWY_AFTER_NAMESPACE();

#endif
