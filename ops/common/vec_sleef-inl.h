// The vector functions that SLEEF serves, with the C library behind it where SLEEF has no version
// for the target or no answer for the argument. Included once per SIMD target.
#if defined(OPPERF_VEC_SLEEF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_VEC_SLEEF_INL_H
#undef OPPERF_VEC_SLEEF_INL_H
#else
#define OPPERF_VEC_SLEEF_INL_H
#endif

#include <cmath>

#include "ops/common/vec-inl.h"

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
OPPERF_SLEEF_BINARY(pow, u10)
OPPERF_SLEEF_BINARY(hypot, u35)

namespace sleef {
OPPERF_SLEEF_UNARY(tgamma, u10)
OPPERF_SLEEF_UNARY(lgamma, u10)
}  // namespace sleef

/// SLEEF loses precision as the results become subnormal.
inline Vec tgamma(Vec x) {
  const Mask far = x < Vec(-30);
  const Vec result = sleef::tgamma(x);
  return any(far) ? select(far, lane_by_lane(x, ::tgamma), result) : result;
}

/// SLEEF overflows a little too early.
inline Vec lgamma(Vec x) {
  const Mask far = x > Vec(1e36);
  const Vec result = sleef::lgamma(x);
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
