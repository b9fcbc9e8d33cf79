// The vector functions that SLEEF serves, with the C library behind it where SLEEF has no version
// for the target or no answer for the argument. Included once per SIMD target.
#if defined(OPPERF_VEC_SLEEF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_VEC_SLEEF_INL_H
#undef OPPERF_VEC_SLEEF_INL_H
#else
#define OPPERF_VEC_SLEEF_INL_H
#endif

#include <cmath>

#include "ops/common/lanes-inl.h"
#include "ops/common/vec_math-inl.h"

// sleef.h declares a target's functions only if the whole file is compiled for that target.
#undef OPPERF_SLEEF_NAME
#if HWY_TARGET == HWY_AVX3
#define OPPERF_SLEEF_NAME(name, ulps) Sleef_##name##f16_##ulps##avx512f
#elif HWY_TARGET == HWY_AVX2
#define OPPERF_SLEEF_NAME(name, ulps) Sleef_##name##f8_##ulps##avx2
#elif HWY_TARGET == HWY_SSE4
#define OPPERF_SLEEF_NAME(name, ulps) Sleef_##name##f4_##ulps##sse4
#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
#define OPPERF_SLEEF_NAME(name, ulps) Sleef_##name##f4_##ulps##advsimd
#endif

#undef OPPERF_SLEEF_UNARY
#undef OPPERF_SLEEF_BINARY
#ifdef OPPERF_SLEEF_NAME
#define OPPERF_SLEEF_UNARY(name, ulps)                                       \
  extern "C" Register OPPERF_SLEEF_NAME(name, ulps)(Register);               \
  inline Vec name(Vec x) {                                                   \
    return Vec(hn::Vec<FloatTag>{OPPERF_SLEEF_NAME(name, ulps)(x.raw.raw)}); \
  }
#define OPPERF_SLEEF_BINARY(name, ulps)                                                 \
  extern "C" Register OPPERF_SLEEF_NAME(name, ulps)(Register, Register);                \
  inline Vec name(Vec x, Vec y) {                                                       \
    return Vec(hn::Vec<FloatTag>{OPPERF_SLEEF_NAME(name, ulps)(x.raw.raw, y.raw.raw)}); \
  }
#else
#define OPPERF_SLEEF_UNARY(name, ulps) \
  inline Vec name(Vec x) { return lane_by_lane(x, ::name); }
#define OPPERF_SLEEF_BINARY(name, ulps) \
  inline Vec name(Vec x, Vec y) { return lane_by_lane(x, y, ::name); }
#endif

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

using Register = decltype(hn::Vec<FloatTag>::raw);

inline Vec lane_by_lane(Vec x, double (*function)(double)) {
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = static_cast<float>(function(lane));
  return load(lanes);
}

inline Vec lane_by_lane(Vec x, Vec y, double (*function)(double, double)) {
  float xs[kLanes];
  float ys[kLanes];
  store(x, xs);
  store(y, ys);
  for (int64_t i = 0; i < kLanes; ++i) xs[i] = static_cast<float>(function(xs[i], ys[i]));
  return load(xs);
}

OPPERF_SLEEF_UNARY(sin, u35)
OPPERF_SLEEF_UNARY(cos, u35)
OPPERF_SLEEF_UNARY(tan, u35)
OPPERF_SLEEF_UNARY(asin, u35)
OPPERF_SLEEF_UNARY(acos, u35)
OPPERF_SLEEF_UNARY(atan, u35)
OPPERF_SLEEF_UNARY(cbrt, u35)

namespace sleef {
OPPERF_SLEEF_BINARY(pow, u10)
OPPERF_SLEEF_BINARY(hypot, u35)
OPPERF_SLEEF_UNARY(tgamma, u10)
OPPERF_SLEEF_UNARY(lgamma, u10)
}  // namespace sleef

/// SLEEF serves where the squares leave the range of a float.
inline Vec hypot(Vec x, Vec y) {
  const Vec squares = mul_add(x, x, y * y);
  const Mask is_plain =
      (squares > Vec(0x1p-100) && squares < Vec(0x1p127)) || (x == Vec(0) && y == Vec(0));
  const Vec length = sqrt(squares);
  return any(!is_plain) ? select(is_plain, length, sleef::hypot(x, y)) : length;
}

#if HWY_NATIVE_FMA && HWY_HAVE_FLOAT64
namespace detail {

using HalfVector = hn::Vec<hn::Half<FloatTag>>;

struct SplitLanes {
  HalfVector high;
  HalfVector low;
};

/// y log(2^exponent (1 + excess)), as the sum of two floats.
inline SplitLanes times_log(HalfVector y, HalfVector exponent, HalfVector excess) {
  const DoubleTag tag;
  const hn::Half<FloatTag> floats;
  // log(1 + f) = 2 atanh(s)
  const auto f = hn::PromoteTo(tag, excess);
  const auto s = hn::Div(f, hn::Add(f, hn::Set(tag, 2)));
  const auto square = hn::Mul(s, s);
  auto series = hn::Set(tag, 2.0 / 11);
  for (const double term : {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0})
    series = hn::MulAdd(series, square, hn::Set(tag, term));
  const auto logarithm =
      hn::MulAdd(hn::PromoteTo(tag, exponent), hn::Set(tag, std::numbers::ln2), hn::Mul(s, series));
  const auto product = hn::Mul(logarithm, hn::PromoteTo(tag, y));
  const auto high = hn::DemoteTo(floats, product);
  return {high, hn::DemoteTo(floats, hn::Sub(product, hn::PromoteTo(tag, high)))};
}

}  // namespace detail
#endif

/// e^(y log x), with the exponent in float64. SLEEF serves unless x and the result are positive and
/// normal.
inline Vec pow(Vec x, Vec y) {
#if HWY_NATIVE_FMA && HWY_HAVE_FLOAT64
  const detail::Mantissa parts = detail::mantissa_of(x);
  const hn::Half<FloatTag> half;
  const auto lower = [&](Vec v) HWY_ATTR { return hn::LowerHalf(half, v.raw); };
  const auto upper = [&](Vec v) HWY_ATTR { return hn::UpperHalf(half, v.raw); };
  const auto first = detail::times_log(lower(y), lower(parts.exponent), lower(parts.excess));
  const auto second = detail::times_log(upper(y), upper(parts.exponent), upper(parts.excess));
  const Vec high(hn::Combine(FloatTag(), second.high, first.high));
  const Vec near = exp(high);
  const Vec power = mul_add(near, Vec(hn::Combine(FloatTag(), second.low, first.low)), near);
  const Mask is_plain = x >= Vec(0x1p-126) && x < Vec(detail::kInfinity) && abs(high) < Vec(87);
  return any(!is_plain) ? select(is_plain, power, sleef::pow(x, y)) : power;
#else
  return sleef::pow(x, y);
#endif
}

namespace detail {

/// Where `gamma_less` holds: the result is a normal float.
inline Mask has_plain_gamma(Vec x) { return x > Vec(1e-30) && x < Vec(35); }

/// gamma(x) - `offset`, rounded once. It is exact for factorials, and keeps its relative precision
/// where gamma is near 1.
inline Vec gamma_less(Vec x, double offset) {
  float lanes[kLanes];
  store(x, lanes);
#if HWY_HAVE_FLOAT64
  const DoubleTag tag;
  const hn::Rebind<float, DoubleTag> floats;
  const auto one = hn::Set(tag, 1);
  for (size_t i = 0; i < kLanes; i += hn::MaxLanes(tag)) {
    const auto z = AllLanes().read(tag, lanes + i);
    const auto f = hn::Sub(z, hn::Floor(z));
    // gamma(1 + f) = 1 + f (f - 1) q(f), with q interpolated at Chebyshev's points to 1.2e-9
    auto q = hn::Set(tag, -0.005455339637895);
    for (const double term : {0.0381843523622, -0.1240808660223, 0.2535479811541, -0.3771633225073,
                              0.4548526864473, -0.4863152115763, 0.4941224274397, -0.4859135219682,
                              0.4956296272538, -0.4118401424228, 0.5772156642509})
      q = hn::MulAdd(q, f, hn::Set(tag, term));
    auto rise = hn::IfThenElse(hn::Lt(z, one), hn::Div(one, z), one);
    // Several factors at a time make the number of rounds easy to predict.
    for (auto top = z;;) {
      for (const double step : {1, 2, 3, 4, 5})
        rise = hn::Mul(rise, hn::Max(hn::Sub(top, hn::Set(tag, step)), one));
      top = hn::Sub(top, hn::Set(tag, 5));
      if (hn::AllTrue(tag, hn::Le(top, hn::Set(tag, 2)))) break;
    }
    const auto base = hn::MulAdd(hn::Mul(f, hn::Sub(f, one)), q, one);
    hn::StoreU(hn::DemoteTo(floats, hn::MulSub(base, rise, hn::Set(tag, offset))), floats,
               lanes + i);
  }
#else
  for (float& lane : lanes) lane = static_cast<float>(::tgamma(lane) - offset);
#endif
  return load(lanes);
}

}  // namespace detail

inline Vec tgamma(Vec x) {
  const Mask is_plain = detail::has_plain_gamma(x);
  const Vec plain = detail::gamma_less(select(is_plain, x, Vec(1)), 0);
  if (!any(!is_plain)) return plain;
  // SLEEF loses precision as the results become subnormal.
  const Mask far = x < Vec(-30);
  const Vec result = select(is_plain, plain, sleef::tgamma(x));
  return any(far) ? select(far, lane_by_lane(x, ::tgamma), result) : result;
}

inline Vec lgamma(Vec x) {
  const Mask is_plain = detail::has_plain_gamma(x);
  const Vec plain = log1p(detail::gamma_less(select(is_plain, x, Vec(1)), 1));
  if (!any(!is_plain)) return plain;
  // SLEEF overflows a little too early.
  const Mask far = x > Vec(1e36);
  const Vec result = select(is_plain, plain, sleef::lgamma(x));
  return any(far) ? select(far, lane_by_lane(x, ::lgamma), result) : result;
}

/// Exact, as the C function is. SLEEF's is slow, and undefined for very large quotients.
inline Vec fmod(Vec x, Vec y) {
#if HWY_NATIVE_FMA
  const Vec a = abs(x);
  const Vec b = abs(y);
  const Vec quotient = trunc(a / b);
  if (!any(!(quotient < Vec(0x1p23) && b < Vec(0x1p127)))) {
    // The quotient is right or one too large, and a fused remainder is exact in both cases.
    const Vec remainder = mul_add(-quotient, b, a);
    return copysign(select(remainder < Vec(0), remainder + b, remainder), x);
  }
#endif
  return lane_by_lane(x, y, ::fmod);
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
