// The activation functions that work element by element.
#pragma once

#include <numbers>

#include "ops/common/unary.h"

namespace opperf::fn {

/// e^x for x up to 40. CUDA's expf may be off by 2 ulps, which the functions below would magnify
/// beyond their bounds, so a GPU takes a series that is within 1. Vectors have a shorter way.
template <class T>
OPPERF_HD T close_exp(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    constexpr float kRounder = 0x1.8p23F;  // a sum with it has a whole number in its last bits
    const float limited = x < -104 ? -104 : x;
    const float rounded = fmaf(limited, std::numbers::log2e_v<float>, kRounder);
    const float k = rounded - kRounder;
    constexpr float kLn2 = std::numbers::ln2_v<float>;
    constexpr float kLn2Rest = static_cast<float>(std::numbers::ln2 - kLn2);
    const float r = fmaf(k, -kLn2Rest, fmaf(k, -kLn2, limited));
    float sum = fmaf(1.0F / 5040, r, 1.0F / 720);
    sum = fmaf(fmaf(fmaf(sum, r, 1.0F / 120), r, 1.0F / 24), r, 1.0F / 6);
    sum = fmaf(fmaf(fmaf(sum, r, 0.5F), r, 1.0F), r, 1.0F);
    // 2^k comes as two factors, since it may be subnormal.
    return sum * __uint_as_float((__float_as_uint(rounded) + 127 + 64) << 23) * 0x1p-64F;
  } else
#endif
  {
    return exp(x);
  }
}

struct Relu : Unary {
  static constexpr bool kOnIntegers = true;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return select(x < T(0), T(0), x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return select(is_nan(y), y, indicator<T>(y > T(0)));
  }
};

struct Sigmoid : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    // e^-|x| cannot overflow, so results near 0 keep their precision.
    const T e = close_exp(-abs(x));
    return select(x >= T(0), T(1), e) / (T(1) + e);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return y * (T(1) - y);
  }
};

/// log(1 + e^x)
struct Softrelu : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return Relu::value(x) + log1p_of_share(close_exp(-abs(x)));
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return -expm1(-y);
  }
};

struct Softsign : Unary {
  template <class T>
  OPPERF_HD static T value(T x) {
    return x / (T(1) + abs(x));
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    const T inverse = T(1) / (T(1) + abs(x));
    return inverse * inverse;
  }
};

/// x, but no lower than -limit and no higher than limit. NaN stays.
template <class T>
OPPERF_HD T within(T x, double limit) {
  return select(x > T(limit), T(limit), select(x < T(-limit), T(-limit), x));
}

/// The slope of x sigmoid(u), given u and x du/dx.
template <class T>
OPPERF_HD T gated_slope(T u, T growth) {
  const T e = close_exp(-abs(u));
  const T share = T(1) / (T(1) + e);
  return (select(u >= T(0), T(1), e) + growth * e * share) * share;
}

struct LogSigmoid : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return -Softrelu::value(-x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return Sigmoid::value(-x);
  }
};

/// x sigmoid(x)
struct Silu : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T times(T x, T factor) {
    // e^x comes as two factors, since it is subnormal before the result is.
    const T root = close_exp(abs(x) * T(-0.5));
    const T below = select(x >= T(0), T(1), root);
    return x * below / (T(1) + root * root) * (factor * below);
  }
  template <class T>
  OPPERF_HD static T value(T x) {
    return times(x, T(1));
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return gated_slope(x, within(x, 1000));
  }
};

/// x tanh(log(1 + e^x)), in which the tanh is n / (n + 2) for n = e^x (e^x + 2).
struct Mish : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  /// From here on the tanh is 1 even in float64, and (n + 2)^2 still fits a float.
  static constexpr double kSaturated = 21;
  template <class T>
  OPPERF_HD static T value(T x) {
    if constexpr (std::is_same_v<T, double>) {
      // Squaring a root doubles its error, and the reference has no digits to spare.
      if (x > -700 && x < kSaturated) {
        const double e = exp(x);
        const double n = e * (e + 2);
        return x * (n / (n + 2));
      }
    }
    const T root = close_exp(select(x > T(kSaturated), T(kSaturated), x) * T(0.5));
    const T e = root * root;
    const T n = e * (e + T(2));
    // Below 0 the factors are taken in an order that meets no subnormal.
    return select(x > T(0), x * (n / (n + T(2))), x * root * ((e + T(2)) / (n + T(2))) * root);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    const T limited = select(x > T(kSaturated), T(kSaturated), within(x, 1000));
    const T e = close_exp(limited);
    const T n = e * (e + T(2));
    const T share = T(1) / (n + T(2));
    return (n + limited * T(4) * e * (e + T(1)) * share) * share;
  }
};

/// Vectors derive it from `bell`, which is e^(-x^2 / 2).
template <class T>
OPPERF_HD T normal_distribution(T x, T /*bell*/) {
  return T(0.5) + T(0.5) * erf(x * T(0.70710678118654752440));
}

/// x times the normal distribution function of x
struct Gelu : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 2;
  template <class T>
  OPPERF_HD static T value(T x) {
    return x * normal_distribution(x, close_exp(x * x * T(-0.5)));
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    const T bell = close_exp(x * x * T(-0.5));
    return normal_distribution(x, bell) + within(x, 40) * T(0.39894228040143267794) * bell;
  }
};

/// x (1 + tanh(u / 2)) / 2, which is x sigmoid(u), for u = sqrt(8 / pi) (x + 0.044715 x^3)
struct GeluTanh : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  static constexpr double kLinear = 1.59576912160573071176;
  static constexpr double kCubic = kLinear * 0.044715;
  template <class T>
  OPPERF_HD static T value(T x) {
    return x * Sigmoid::value(x * (T(kLinear) + T(kCubic) * x * x));
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    const T limited = within(x, 40);
    const T square = limited * limited;
    return gated_slope(limited * (T(kLinear) + T(kCubic) * square),
                       limited * (T(kLinear) + T(3 * kCubic) * square));
  }
};

}  // namespace opperf::fn
