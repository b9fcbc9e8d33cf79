// Circular functions and angle units.
#pragma once

#include "ops/common/unary.h"

namespace opperf::fn {

struct Sin : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return sin(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return cos(x);
  }
};

struct Cos : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr int kSlopeFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return cos(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return -sin(x);
  }
};

struct Tan : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  static constexpr unsigned kSlopeUses = kY;
  template <class T>
  OPPERF_HD static T value(T x) {
    return tan(x);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T y) {
    return T(1) + y * y;
  }
};

struct Arcsin : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return asin(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / sqrt((T(1) - x) * (T(1) + x));
  }
};

struct Arccos : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return acos(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T y) {
    return -Arcsin::slope(x, y);
  }
};

struct Arctan : Unary {
  static constexpr int kEffort = 4;
  static constexpr int kFunctions = 1;
  template <class T>
  OPPERF_HD static T value(T x) {
    return atan(x);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*y*/) {
    return T(1) / (T(1) + x * x);
  }
};

struct Degrees : Unary {
  static constexpr unsigned kSlopeUses = kNothing;
  template <class T>
  OPPERF_HD static T value(T x) {
    return x * T(180 / kPi);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T /*y*/) {
    return T(180 / kPi);
  }
};

struct Radians : Unary {
  static constexpr unsigned kSlopeUses = kNothing;
  template <class T>
  OPPERF_HD static T value(T x) {
    return x * T(kPi / 180);
  }
  template <class T>
  OPPERF_HD static T slope(T /*x*/, T /*y*/) {
    return T(kPi / 180);
  }
};

}  // namespace opperf::fn

namespace opperf {

template <class On>
void declare_trigonometric(const On& on) {
  on.add(unary<On, fn::Sin>("sin", "Sine."));
  on.add(unary<On, fn::Cos>("cos", "Cosine."));
  on.add(unary<On, fn::Tan>("tan", "Tangent.").domain(Domain::uniform(-1.4, 1.4)));
  on.add(unary<On, fn::Arcsin>("arcsin", "Inverse sine.").familiar("asin").domain(Domain::unit()));
  on.add(
      unary<On, fn::Arccos>("arccos", "Inverse cosine.").familiar("acos").domain(Domain::unit()));
  on.add(unary<On, fn::Arctan>("arctan", "Inverse tangent.").familiar("atan"));
  on.add(unary<On, fn::Degrees>("degrees", "Radians to degrees.").familiar("rad2deg"));
  on.add(unary<On, fn::Radians>("radians", "Degrees to radians.").familiar("deg2rad"));
}

}  // namespace opperf
