// The error and gamma functions.
#pragma once

#include <numbers>

#include "ops/common/unary.h"
#include "ops/unary/special_math.h"

namespace opperf::fn {

struct Erf : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return erf(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(2 * std::numbers::inv_sqrtpi) * exp(-x * x);
  }
};

struct Erfinv : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return inverse_erf(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return T(0.5 / std::numbers::inv_sqrtpi) * exp(y * y);
  }
};

struct Gamma : Unary {
  static constexpr int kEffort = 32;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 2;
  static constexpr unsigned kSlopeUses = kX | kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    if constexpr (std::is_same_v<T, double>) {
      // Integers go through float64 and are truncated, so a factorial must not fall short by an
      // ulp. 22! is the last that a double holds.
      if (x >= 1 && x <= 23 && x == floor(x)) {
        double product = 1;
        for (int factor = 2; factor < x; ++factor) product *= factor;
        return product;
      }
    }
    return tgamma(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T y) {
    return y * digamma(x);
  }
};

struct Gammaln : Unary {
  static constexpr int kEffort = 32;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 2;
  template <class T>
  OPPERF_HD static T value(T x) {
    return lgamma(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return digamma(x);
  }
};

struct Digamma : Unary {
  static constexpr int kEffort = 8;
  static constexpr int kFunctions = 2;
  static constexpr int kSlopeFunctions = 2;
  template <class T>
  OPPERF_HD static T value(T x) {
    return digamma(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return trigamma(x);
  }
};

}  // namespace opperf::fn

namespace opperf {

template <class On>
void declare_special(const On& on) {
  on.add(unary<On, fn::Erf>("erf", "The error function."));
  // Near 1, exp(y^2) magnifies the rounding of y thirty times.
  on.add(unary<On, fn::Erfinv>("erfinv", "The inverse error function.")
             .domain(Domain::unit())
             .accuracy(Accuracy::elementwise(), Accuracy::elementwise(96)));
  on.add(unary<On, fn::Gamma>("gamma", "The gamma function.")
             .domain(Domain::positive())
             .accuracy(Accuracy::elementwise(), Accuracy::elementwise(32, 1)));
  on.add(unary<On, fn::Gammaln>("gammaln", "log|gamma(x)|.")
             .familiar("lgamma")
             .domain(Domain::positive())
             .accuracy(Accuracy::elementwise(4, 1)));
  on.add(unary<On, fn::Digamma>("digamma", "The derivative of gammaln.")
             .domain(Domain::positive())
             .accuracy(Accuracy::elementwise(16, 1)));
}

}  // namespace opperf
