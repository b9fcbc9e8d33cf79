// The activation functions that work element by element.
#pragma once

#include "ops/common/unary.h"

namespace opperf::fn {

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
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    // e^-|x| cannot overflow, so results near 0 keep their precision.
    const T e = exp(-abs(x));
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
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return Relu::value(x) + log1p(exp(-abs(x)));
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

}  // namespace opperf::fn
