// Signs, rounding, powers and roots.
#pragma once

#include "ops/common/unary.h"

namespace opperf::fn {

struct Abs : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return abs(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return sign(x);
  }
};

struct Negative : Unary {
  static constexpr bool kOnIntegers = true;
  static constexpr unsigned kSlopeUses = kNothing;
  template <class T>
  OPPERF_HD static T value(T x) {
    return -x;
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T /*y*/) {
    return T(-1);
  }
};

struct Sign : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return sign(x);
  }
};

struct LogicalNot : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return indicator<T>(x == T(0));
  }
};

struct Ceil : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return ceil(x);
  }
};

struct Floor : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return floor(x);
  }
};

struct Trunc : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return trunc(x);
  }
};

struct Round : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return nearest(x);
  }
};

struct Rint : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    const T below = floor(x);
    return select(x <= below + T(0.5), below, below + T(1));
  }
};

struct Square : Unary {
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T value(T x) {
    return x * x;
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return x + x;
  }
};

struct Reciprocal : Unary {
  template <class T>
  OPPERF_HD static T value(T x) {
    return T(1) / x;
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    const T inverse = T(1) / x;
    return -inverse * inverse;
  }
};

struct Sqrt : Unary {
  static constexpr int kEffort = 2;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return sqrt(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return T(0.5) / y;
  }
};

struct Rsqrt : Unary {
  static constexpr int kEffort = 2;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return T(1) / sqrt(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return T(-0.5) * y * y * y;
  }
};

struct Cbrt : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    const T root = cbrt(x);
    if constexpr (std::is_same_v<T, double>) {
      // Integers go through float64 and are truncated, so a whole root must not fall short by an
      // ulp.
      if (const double whole = std::round(root); whole * whole * whole == x) return whole;
    }
    return root;
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return T(1.0 / 3) / (y * y);
  }
};

struct Rcbrt : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return T(1) / cbrt(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return (T(-1.0 / 3) * y * y) * (y * y);
  }
};

}  // namespace opperf::fn

namespace opperf {

template <class On>
void declare_arithmetic(const On& on) {
  on.add(unary<On, fn::Abs>("abs", "Absolute value.").accuracy(Accuracy::exact()));
  on.add(unary<On, fn::Negative>("negative", "Changes the sign.")
             .familiar("neg")
             .accuracy(Accuracy::exact()));
  on.add(unary<On, fn::Sign>("sign", "-1, 0 or 1; NaN gives 0."));
  on.add(unary<On, fn::LogicalNot>("logical_not", "1 where the input is 0, else 0.")
             .domain(Domain::normal().with_zeros(0.5)));
  on.add(unary<On, fn::Ceil>("ceil", "Rounds up."));
  on.add(unary<On, fn::Floor>("floor", "Rounds down."));
  on.add(unary<On, fn::Trunc>("trunc", "Rounds toward zero."));
  on.add(unary<On, fn::Trunc>("fix", "Rounds toward zero."));
  on.add(unary<On, fn::Round>("round", "Rounds to the nearest integer, ties away from zero."));
  on.add(unary<On, fn::Rint>("rint", "Rounds to the nearest integer, ties down."));
  on.add(unary<On, fn::Square>("square", "x * x."));
  on.add(unary<On, fn::Reciprocal>("reciprocal", "1 / x.").domain(Domain::nonzero()));
  on.add(unary<On, fn::Sqrt>("sqrt", "Square root.").domain(Domain::positive()));
  on.add(unary<On, fn::Rsqrt>("rsqrt", "1 / sqrt(x).").domain(Domain::positive()));
  on.add(unary<On, fn::Cbrt>("cbrt", "Cube root.").domain(Domain::nonzero()));
  on.add(unary<On, fn::Rcbrt>("rcbrt", "1 / cbrt(x).").domain(Domain::nonzero()));
}

}  // namespace opperf
