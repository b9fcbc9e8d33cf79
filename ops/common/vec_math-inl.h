// Exponentials, logarithms and the functions built on them, for every float: subnormals, infinities
// and NaN included. Highway's own are right only inside limited ranges. The polynomials are minimax
// fits on the intervals that their comments give; docs/accuracy.md lists the measured errors.
// Included once per SIMD target.
#if defined(OPPERF_VEC_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_VEC_MATH_INL_H
#undef OPPERF_VEC_MATH_INL_H
#else
#define OPPERF_VEC_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace detail {

using Ints = hn::Vec<IntTag>;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
// ln 2 in two parts. The first has few bits, so that a small integer times it is exact.
inline constexpr double kLn2High = 0.693359375;
inline constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

inline Ints ints(int32_t value) { return hn::Set(IntTag(), value); }
inline Ints bits_of(Vec x) { return hn::BitCast(IntTag(), x.raw); }
inline Vec from_bits(Ints bits) { return Vec(hn::BitCast(FloatTag(), bits)); }
/// The power of two whose exponent field is the last bits of `field`.
inline Vec power_of_two(Ints field) { return from_bits(hn::ShiftLeft<23>(field)); }
/// Leaves NaN as it is.
inline Vec limit(Vec x, double low, double high) {
  if constexpr (kKeepsSecondOfNan) return Vec(hn::Min(Vec(high).raw, hn::Max(Vec(low).raw, x.raw)));
  return select(x < Vec(low), Vec(low), select(x > Vec(high), Vec(high), x));
}

/// The coefficients start at the highest power.
template <class... Rest>
inline Vec polynomial(Vec x, double leading, Rest... rest) {
  Vec sum(leading);
  ((sum = mul_add(sum, x, Vec(rest))), ...);
  return sum;
}

/// e^x = 2^n (1 + fraction)
struct ExpParts {
  Ints field;  ///< has n + bias in its last 22 bits
  Vec fraction;
};

inline ExpParts exp_parts(Vec x, int32_t bias) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  const Vec shifter(0x1.8p23 + bias);
  const Vec shifted = mul_add(x, Vec(std::numbers::log2e), shifter);
  const Vec n = shifted - shifter;
  const Vec r = mul_add(n, Vec(-kLn2Low), mul_add(n, Vec(-kLn2High), x));
  // (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2
  const Vec tail =
      polynomial(r, 0.000199155926, 0.00139420072, 0.00833327044, 0.0416663438, 0.166666672, 0.5);
  return {bits_of(shifted), mul_add(r * r, tail, r)};
}

/// e^x * 2^shift, for a shift of 0 or -1. Two scaling steps reach both subnormals and infinity.
inline Vec scaled_exp(Vec x, int32_t shift) {
  const ExpParts parts = exp_parts(limit(x, -105, 90), 2 * 127 + shift);
  const Ints half = hn::ShiftRight<1>(parts.field);
  const Vec first = power_of_two(half);
  return mul_add(first, parts.fraction, first) * power_of_two(hn::Sub(parts.field, half));
}

/// x = 2^exponent (1 + excess), for positive normal x
struct Mantissa {
  Vec exponent;
  Vec excess;
};

inline Mantissa mantissa_of(Vec x) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const Ints offset = hn::Sub(bits_of(x), ints(kRootOfHalf));
  return {Vec(hn::ConvertTo(FloatTag(), hn::ShiftRight<23>(offset))),
          from_bits(hn::Add(hn::And(offset, ints(0x7fffff)), ints(kRootOfHalf))) - Vec(1)};
}

/// x = 2^exponent * e^log_mantissa, for positive finite x
struct LogParts {
  Vec exponent;
  Vec log_mantissa;
};

inline LogParts log_parts(Vec x) {
  const Mask subnormal = x < Vec(0x1p-126);
  const auto [scaled, f] = mantissa_of(select(subnormal, x * Vec(0x1p23), x));
  const Vec exponent = select(subnormal, scaled - Vec(23), scaled);
  // (log(1 + f) - f) / f^2 for 1 + f from sqrt(1/2) to sqrt(2)
  const Vec tail = polynomial(f, 0.0691563115, -0.117888086, 0.118722901, -0.123844914, 0.142187834,
                              -0.166692451, 0.200022191, -0.249999866, 0.333333105, -0.5);
  return {exponent, mul_add(f * f, tail, f)};
}

/// `value` where x is positive and finite, and elsewhere what every logarithm gives.
inline Vec log_edges(Vec x, Vec value) {
  const Vec below =
      select(x == Vec(0), Vec(-kInfinity), Vec(std::numeric_limits<double>::quiet_NaN()));
  return select(x > Vec(0), select(x == Vec(kInfinity), x, value), below);
}

inline Vec natural_log(LogParts parts, Vec extra) {
  const Vec small = parts.log_mantissa + mul_add(parts.exponent, Vec(kLn2Low), extra);
  return mul_add(parts.exponent, Vec(kLn2High), small);
}

}  // namespace detail

inline Vec exp(Vec x) { return detail::scaled_exp(x, 0); }

/// The same for x up to 40, in fewer steps.
inline Vec close_exp(Vec x) {
  const detail::ExpParts parts = detail::exp_parts(if_larger(Vec(-105), x), 127 + 64);
  const Vec power = detail::power_of_two(parts.field);
  return mul_add(power, parts.fraction, power) * Vec(0x1p-64);
}

inline Vec expm1(Vec x) {
  // Working at half scale keeps 2^n finite at the top of the range.
  const detail::ExpParts parts = detail::exp_parts(detail::limit(x, -20, 89), 127 - 1);
  const Vec half = detail::power_of_two(parts.field);
  const Vec result = mul_add(half, parts.fraction, half - Vec(0.5)) * Vec(2);
  return select(abs(x) < Vec(0x1p-30), x, result);
}

inline Vec log(Vec x) {
  return detail::log_edges(x, detail::natural_log(detail::log_parts(x), Vec(0)));
}

inline Vec log2(Vec x) {
  const detail::LogParts parts = detail::log_parts(x);
  return detail::log_edges(x,
                           mul_add(parts.log_mantissa, Vec(std::numbers::log2e), parts.exponent));
}

inline Vec log10(Vec x) {
  constexpr double kHigh = 0.30078125;  // log10(2) in two parts
  constexpr double kLow = std::numbers::ln2 / std::numbers::ln10 - kHigh;
  const detail::LogParts parts = detail::log_parts(x);
  const Vec small =
      mul_add(parts.log_mantissa, Vec(std::numbers::log10e), parts.exponent * Vec(kLow));
  return detail::log_edges(x, mul_add(parts.exponent, Vec(kHigh), small));
}

inline Vec log1p(Vec x) {
  const Vec sum = x + Vec(1);
  const Vec lost = (x - (sum - Vec(1))) / sum;
  const Vec result = detail::log_edges(sum, detail::natural_log(detail::log_parts(sum), lost));
  return select(x == Vec(0), x, result);
}

/// For x from 0 to 1, as 2 atanh(u / 2).
inline Vec log1p_of_share(Vec x) {
  const Vec u = x / mul_add(x, Vec(0.5), Vec(1));
  const Vec square = u * u;
  // (2 atanh(u / 2) - u) / u^3 in u^2, for u <= 2/3
  const Vec tail =
      detail::polynomial(square, 0.0005459325, 0.00218868514, 0.0125064433, 0.083333043);
  return mul_add(u, square * tail, u);
}

inline Vec sinh(Vec x) {
  const Vec a = abs(x);
  const Vec t = expm1(a);
  Vec result = (t + t / (t + Vec(1))) * Vec(0.5);
  // Here e^a overflows before its half does.
  if (const Mask huge = a > Vec(80); any(huge))
    result = select(huge, detail::scaled_exp(a, -1), result);
  return copysign(result, x);
}

inline Vec cosh(Vec x) {
  const Vec half = detail::scaled_exp(abs(x), -1);
  return half + Vec(0.25) / half;
}

inline Vec tanh(Vec x) {
  const Vec t = expm1(detail::limit(abs(x), 0, 10) * Vec(2));
  return copysign(t / (t + Vec(2)), x);
}

inline Vec asinh(Vec x) {
  const Vec a = abs(x);
  const Vec square = a * a;
  const Mask huge = a > Vec(0x1p30);
  const Vec argument = select(huge, a, a + square / (Vec(1) + sqrt(square + Vec(1))));
  return copysign(log1p(argument) + select(huge, Vec(std::numbers::ln2), Vec(0)), x);
}

inline Vec acosh(Vec x) {
  const Vec t = x - Vec(1);
  const Mask huge = x > Vec(0x1p30);
  const Vec argument = select(huge, x, t + sqrt(t) * sqrt(x + Vec(1)));
  return log1p(argument) + select(huge, Vec(std::numbers::ln2), Vec(0));
}

inline Vec atanh(Vec x) {
  const Vec a = abs(x);
  const Vec result = copysign(log1p((a + a) / (Vec(1) - a)) * Vec(0.5), x);
  return select(a > Vec(1), Vec(std::numeric_limits<double>::quiet_NaN()), result);
}

inline Vec erf(Vec x) {
  const Vec a = detail::limit(abs(x), 0, 4);
  // erf(a) / a - 1 in a^2, for a <= 1
  const Vec near = detail::polynomial(a * a, 7.88912294e-05, -0.000802084222, 0.00518953567,
                                      -0.0268544443, 0.112836003, -0.37612626, 0.128379166);
  // log(erfc(a)) in a - 1, for a from 1 to 4
  const Vec far =
      detail::polynomial(a - Vec(1), -2.0433843e-05, 0.000283564557, -0.00200134888, 0.0100375637,
                         -0.0415598787, -0.84310776, -2.63896751, -1.84960556);
  return copysign(select(a < Vec(1), mul_add(a, near, a), Vec(1) - exp(far)), x);
}

/// Within an ulp of 1, given `bell`, which is e^(-x^2 / 2).
inline Vec normal_distribution(Vec x, Vec bell) {
  const Vec t = Vec(1) / mul_add(abs(x), Vec(0.275), Vec(1));
  // The share beyond |x|, over t times the bell
  const Vec ratio = detail::polynomial(t, -0.1141646662, 0.4491610838, -0.3263832609, 0.330215298,
                                       0.04359825979, 0.1175732962);
  const Vec beyond = ratio * (t * bell);
  return select(x < Vec(0), beyond, Vec(1) - beyond);
}

inline Vec erfinv(Vec x) {
  const Vec a = abs(x);
  const Vec w = -log((Vec(1) - a) * (Vec(1) + a));
  // erfinv(x) / x in w - 2, for w <= 4
  Vec ratio = detail::polynomial(w - Vec(2), 6.84962629e-08, 2.16237027e-07, -4.88536625e-06,
                                 7.86769942e-06, 0.000215979278, -0.00169245608, -0.00196818262,
                                 0.249768153, 1.37721527);
  if (const Mask tail = w > Vec(4); any(tail)) {
    // The same in sqrt(w) - 3, up to the last float below 1
    const Vec far =
        detail::polynomial(sqrt(w) - Vec(3), 1.25336301e-05, 0.000125754566, -0.000353717012,
                           -6.52834715e-05, 0.00152569532, -0.00359588, 0.00567335403,
                           -0.00763720088, 0.00944678951, 1.00167501, 2.83297682);
    ratio = select(tail, far, ratio);
  }
  return ratio * x;
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
