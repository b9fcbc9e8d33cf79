// Powers, lengths, and the larger or smaller of two values.
#pragma once

#include "ops/binary/forms.h"

namespace opperf::fn {

struct Power : Binary {
  static constexpr int kEffort = 16;
  static constexpr int kFunctions = 2;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      if (b < 0) return a == 1 || a == -1 ? (b % 2 == 0 ? 1 : a) : 0;
      T product = 1;
      for (; b > 0; b /= 2, a *= a) {
        if (b % 2 != 0) product *= a;
      }
      return product;
    } else {
      return pow(a, b);
    }
  }
  template <class T>
  OPPERF_HD static auto is_moderate(T power) {
    return abs(power) > T(1e-37) && abs(power) < T(1e37);
  }
  template <class T>
  OPPERF_HD static T shared(T a, T b) {
    return pow(a, b);
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T a, T b, T power) {
    // b - 1 would be rounded, and the power magnifies that. Dividing serves unless a^b is extreme.
    const auto usable = is_moderate(power) && a != T(0);
    if (!any(!usable)) return b * (power / a);
    // Floats this large are even, and rounding would make b - 1 even too, which loses the sign.
    const auto even =
        abs(b) >= T(std::is_same_v<T, double> ? 0x1p53 : 0x1p24) && abs(b) < T(INFINITY);
    const T lower = pow(a, b - T(1));
    return b * select(usable, power / a, select(even, copysign(lower, a), lower));
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T a, T b, T power) {
    const auto usable = is_moderate(power);
    if (!any(!usable)) return power * log(a);
    // a^b may overflow where its product with a small logarithm does not.
    const T root = pow(a, b * T(0.5));
    return select(usable, power * log(a), root * log(a) * root);
  }
};

struct Hypot : Binary {
  static constexpr bool kOnIntegers = false;
  static constexpr int kEffort = 4;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return hypot(a, b);
  }
  template <class T>
  OPPERF_HD static T shared(T a, T b) {
    return hypot(a, b);
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T a, T /*b*/, T length) {
    return a / length;
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T /*a*/, T b, T length) {
    return b / length;
  }
};

/// NaN wins. A tie sends the gradient to the left.
struct Maximum : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return select(a > b || is_nan(a), a, b);
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T a, T b) {
    return indicator<T>(a >= b);
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T a, T b) {
    return indicator<T>(a < b);
  }
};

struct Minimum : Binary {
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return select(a < b || is_nan(a), a, b);
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T a, T b) {
    return indicator<T>(a <= b);
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T a, T b) {
    return indicator<T>(a > b);
  }
};

}  // namespace opperf::fn

namespace opperf {

template <class On>
void declare_binary_magnitude(const On& on) {
  const Domain base = Domain::positive();
  using Power = Forms<On, fn::Power>;
  on.add(Power::same_shape("_power", "lhs to the power rhs.").alias("_Power").domain(0, base));
  on.add(Power::broadcast("broadcast_power", "lhs to the power rhs, broadcast.")
             .familiar("pow")
             .familiar("power")
             .domain(0, base));
  on.add(Power::scalar("_power_scalar", "data to the power scalar.")
             .alias("_PowerScalar")
             .domain(base));
  on.add(
      Power::reversed_scalar("_rpower_scalar", "scalar to the power data.").alias("_RPowerScalar"));

  using Hypot = Forms<On, fn::Hypot>;
  on.add(Hypot::same_shape("_hypot", "sqrt(lhs^2 + rhs^2).").alias("_Hypot"));
  on.add(Hypot::broadcast("broadcast_hypot", "sqrt(lhs^2 + rhs^2), broadcast.").familiar("hypot"));
  on.add(Hypot::scalar("_hypot_scalar", "sqrt(data^2 + scalar^2).").alias("_HypotScalar"));

  using Maximum = Forms<On, fn::Maximum>;
  on.add(Maximum::same_shape("_maximum", "The larger of lhs and rhs.").alias("_Maximum"));
  on.add(Maximum::broadcast("broadcast_maximum", "The larger of lhs and rhs, broadcast.")
             .familiar("maximum"));
  on.add(
      Maximum::scalar("_maximum_scalar", "The larger of data and scalar.").alias("_MaximumScalar"));

  using Minimum = Forms<On, fn::Minimum>;
  on.add(Minimum::same_shape("_minimum", "The smaller of lhs and rhs.").alias("_Minimum"));
  on.add(Minimum::broadcast("broadcast_minimum", "The smaller of lhs and rhs, broadcast.")
             .familiar("minimum"));
  on.add(Minimum::scalar("_minimum_scalar", "The smaller of data and scalar.")
             .alias("_MinimumScalar"));
}

}  // namespace opperf
