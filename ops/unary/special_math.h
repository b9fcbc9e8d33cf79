// Special functions that the C library lacks.
#pragma once

#include <numbers>

#include "ops/common/formula.h"

namespace opperf::fn {

template <class T>
OPPERF_HD T inverse_erf(T x) {
#ifndef __CUDA_ARCH__
  if constexpr (std::is_floating_point_v<T>) {
    const double a = abs(x);
    if (!(a < 1)) return a == 1 ? x * T(INFINITY) : T(NAN);
    // Halley's method from a guess that is right to a few percent everywhere. Near 1 the residual
    // comes from erfc, which keeps its precision there.
    const double w = -log1p(-a * a);
    double y = a < 0.5 ? a * 0.9 : sqrt(w - 0.5 * log1p(0.6 * w));
    for (int step = 0; step < 6; ++step) {
      const double residual = a < 0.5 ? erf(y) - a : (1 - a) - std::erfc(y);
      const double newton = residual * exp(y * y) * (0.5 / std::numbers::inv_sqrtpi);
      y -= newton / (1 + y * newton);
      if (abs(newton) <= 1e-6 * y) break;  // the error left is of the order of its cube
    }
    return static_cast<T>(copysign(y, static_cast<double>(x)));
  } else
#endif
  {
    return erfinv(x);
  }
}

namespace detail {

/// How far the recurrences move an argument up before the asymptotic series is precise enough.
template <class T>
inline constexpr int kGammaShift = std::is_same_v<T, double> ? 14 : 4;

/// The offset of x from the nearest integer, times pi.
template <class T>
OPPERF_HD T reduced_angle(T x) {
  return T(kPi) * (x - nearest(x));
}

}  // namespace detail

/// Infinite at 0 and the negative integers, as in MXNet.
template <class T>
OPPERF_HD T digamma(T x) {
  const auto reflected = x <= T(0);
  const T start = select(reflected, T(1) - x, x);
  T steps(0);
  for (int i = detail::kGammaShift<T> - 1; i >= 0; --i) steps = steps + T(1) / (start + T(i));
  const T z = start + T(detail::kGammaShift<T>);
  const T r = T(1) / z;
  const T s = r * r;
  T series = T(1.0 / 240) - s * (T(1.0 / 132) - s * T(691.0 / 32760));
  series = s * (T(1.0 / 12) - s * (T(1.0 / 120) - s * (T(1.0 / 252) - s * series)));
  T result = log(z) - (T(0.5) * r + series) - steps;
  if (any(reflected)) {
    const T mirrored = result - T(kPi) / tan(detail::reduced_angle(x));
    result = select(reflected, select(x == floor(x), T(INFINITY), mirrored), result);
  }
  return result;
}

template <class T>
OPPERF_HD T trigamma(T x) {
  const auto reflected = x <= T(0);
  const T start = select(reflected, T(1) - x, x);
  const T r = T(1) / (start + T(detail::kGammaShift<T>));
  const T s = r * r;
  T series = T(1.0 / 30) - s * (T(5.0 / 66) - s * (T(691.0 / 2730) - s * T(7.0 / 6)));
  series = T(1.0 / 6) - s * (T(1.0 / 30) - s * (T(1.0 / 42) - s * series));
  T result = r + s * (T(0.5) + r * series);
  for (int i = detail::kGammaShift<T> - 1; i >= 0; --i) {
    const T inverse = T(1) / (start + T(i));
    result = result + inverse * inverse;
  }
  if (any(reflected)) {
    const T pole = T(kPi) / sin(detail::reduced_angle(x));
    result = select(reflected, pole * pole - result, result);
  }
  return result;
}

}  // namespace opperf::fn
