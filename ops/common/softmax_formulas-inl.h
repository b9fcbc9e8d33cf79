// The steps of softmax on vectors, for the loops along rows and those across them. x is the data,
// y the result, and g the gradient of that. Included once per SIMD target.
#if defined(OPPERF_SOFTMAX_FORMULAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_SOFTMAX_FORMULAS_INL_H
#undef OPPERF_SOFTMAX_FORMULAS_INL_H
#else
#define OPPERF_SOFTMAX_FORMULAS_INL_H
#endif

#include "ops/common/vec_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

/// `top` is the element with the largest score, so the power is at most 1.
HWY_INLINE Vec softmax_power(Vec x, Vec top, Vec scale) { return close_exp((x - top) * scale); }

/// `log_share` is the logarithm of 1 over the sum of the powers.
HWY_INLINE Vec log_softmax_value(Vec x, Vec top, Vec scale, Vec log_share) {
  return mul_add(x - top, scale, log_share);
}

/// `high` and `low` add up to the mean of g, weighted by y. Where one y is nearly 1, its g and that
/// mean almost cancel. So the mean is divided by the sum of the rounded y, and has two parts.
HWY_INLINE Vec softmax_slope(Vec y, Vec g, Vec high, Vec low, Vec scale) {
  return y * (g - high - low) * scale;
}

/// `sum` is that of g.
HWY_INLINE Vec log_softmax_slope(Vec y, Vec g, Vec sum, Vec scale) {
  return (g - exp(y) * sum) * scale;
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
