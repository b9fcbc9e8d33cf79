// Exponentials, logarithms and hyperbolic functions.
#pragma once

#include <numbers>

#include "ops/common/unary.h"

namespace opperf::fn {

struct Exp : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return exp(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return y;
  }
};

struct Expm1 : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return expm1(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return exp(x);
  }
};

struct Log : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return log(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / x;
  }
};

struct Log2 : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return log2(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(std::numbers::log2e) / x;
  }
};

struct Log10 : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return log10(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(std::numbers::log10e) / x;
  }
};

struct Log1p : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return log1p(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / (x + T(1));
  }
};

struct Sinh : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return sinh(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return cosh(x);
  }
};

struct Cosh : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return cosh(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return sinh(x);
  }
};

struct Tanh : Unary {
  static constexpr int kEffort = 2;
  static constexpr int kFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return tanh(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return (T(1) - y) * (T(1) + y);
  }
};

struct Arcsinh : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return asinh(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / sqrt(x * x + T(1));
  }
};

struct Arccosh : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return acosh(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / sqrt((x - T(1)) * (x + T(1)));
  }
};

struct Arctanh : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return atanh(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / ((T(1) - x) * (T(1) + x));
  }
};

}  // namespace opperf::fn

namespace opperf {

template <class On>
void declare_exponential(const On& on) {
  on.add(unary<On, fn::Exp>("exp", "e to the power x."));
  on.add(unary<On, fn::Expm1>("expm1", "exp(x) - 1, accurate near 0."));
  on.add(unary<On, fn::Log>("log", "Natural logarithm.").domain(Domain::positive()));
  on.add(unary<On, fn::Log2>("log2", "Logarithm to base 2.").domain(Domain::positive()));
  on.add(unary<On, fn::Log10>("log10", "Logarithm to base 10.").domain(Domain::positive()));
  on.add(unary<On, fn::Log1p>("log1p", "log(1 + x), accurate near 0.")
             .domain(Domain::uniform(-0.9, 10)));
  on.add(unary<On, fn::Sinh>("sinh", "Hyperbolic sine."));
  on.add(unary<On, fn::Cosh>("cosh", "Hyperbolic cosine."));
  on.add(unary<On, fn::Tanh>("tanh", "Hyperbolic tangent."));
  on.add(unary<On, fn::Arcsinh>("arcsinh", "Inverse hyperbolic sine.").familiar("asinh"));
  on.add(unary<On, fn::Arccosh>("arccosh", "Inverse hyperbolic cosine.")
             .familiar("acosh")
             .domain(Domain::uniform(1.1, 10)));
  on.add(unary<On, fn::Arctanh>("arctanh", "Inverse hyperbolic tangent.")
             .familiar("atanh")
             .domain(Domain::unit()));
}

}  // namespace opperf
