// The four basic operations and the remainder.
#pragma once

#include "ops/binary/forms.h"

namespace opperf::fn {

struct Add : Binary {
  static constexpr unsigned kLhsSlopeUses = kNothing;
  static constexpr unsigned kRhsSlopeUses = kNothing;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return a + b;
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T /*a*/, T /*b*/) {
    return T(1);
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T /*a*/, T /*b*/) {
    return T(1);
  }
};

struct Subtract : Binary {
  static constexpr unsigned kLhsSlopeUses = kNothing;
  static constexpr unsigned kRhsSlopeUses = kNothing;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return a - b;
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T /*a*/, T /*b*/) {
    return T(1);
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T /*a*/, T /*b*/) {
    return T(-1);
  }
};

struct Multiply : Binary {
  static constexpr unsigned kLhsSlopeUses = kRhs;
  static constexpr unsigned kRhsSlopeUses = kLhs;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    return a * b;
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T /*a*/, T b) {
    return b;
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T a, T /*b*/) {
    return a;
  }
};

/// Integer division truncates, and gives 0 for a divisor of 0.
struct Divide : Binary {
  static constexpr unsigned kLhsSlopeUses = kRhs;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      if (b == 0) return 0;
      if (b == -1) return -a;  // the smallest integer over -1 would trap
    }
    return a / b;
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T /*a*/, T b) {
    return T(1) / b;
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T a, T b) {
    return -(a / b) / b;
  }
};

/// The result has the sign of the divisor, and is 0 for a divisor of 0.
struct Modulo : Binary {
  static constexpr int kEffort = 4;
  static constexpr unsigned kLhsSlopeUses = kNothing;
  template <class T>
  OPPERF_HD static T value(T a, T b) {
    T rest(0);
    if constexpr (std::is_integral_v<T>) {
      if (b != 0 && b != -1) rest = a % b;
    } else {
      rest = select(b == T(0), T(0), fmod(a, b));
    }
    return select(rest != T(0) && (rest < T(0)) != (b < T(0)), rest + b, rest);
  }
  template <class T>
  OPPERF_HD static T lhs_slope(T /*a*/, T /*b*/) {
    return T(1);
  }
  template <class T>
  OPPERF_HD static T rhs_slope(T a, T b) {
    // -floor(a / b), without the chance that the quotient rounds up to an integer.
    return -nearest((a - value(a, b)) / b);
  }
};

}  // namespace opperf::fn

namespace opperf {

template <class On>
void declare_binary_arithmetic(const On& on) {
  using Add = Forms<On, fn::Add>;
  on.add(Add::same_shape("elemwise_add", "lhs + rhs.")
             .alias("_plus")
             .alias("_add")
             .alias("_Plus")
             .familiar("add"));
  on.add(Add::broadcast("broadcast_add", "lhs + rhs, broadcast.").alias("broadcast_plus"));
  on.add(Add::scalar("_plus_scalar", "data + scalar.").alias("_PlusScalar"));

  using Subtract = Forms<On, fn::Subtract>;
  on.add(Subtract::same_shape("elemwise_sub", "lhs - rhs.")
             .alias("_minus")
             .alias("_sub")
             .alias("_Minus")
             .familiar("sub")
             .familiar("subtract"));
  on.add(Subtract::broadcast("broadcast_sub", "lhs - rhs, broadcast.").alias("broadcast_minus"));
  on.add(Subtract::scalar("_minus_scalar", "data - scalar.").alias("_MinusScalar"));
  on.add(Subtract::reversed_scalar("_rminus_scalar", "scalar - data.").alias("_RMinusScalar"));

  using Multiply = Forms<On, fn::Multiply>;
  on.add(Multiply::same_shape("elemwise_mul", "lhs * rhs.")
             .alias("_mul")
             .alias("_Mul")
             .familiar("mul")
             .familiar("multiply"));
  on.add(Multiply::broadcast("broadcast_mul", "lhs * rhs, broadcast."));
  on.add(Multiply::scalar("_mul_scalar", "data * scalar.").alias("_MulScalar"));

  const Domain divisor = Domain::nonzero();
  using Divide = Forms<On, fn::Divide>;
  on.add(Divide::same_shape("elemwise_div", "lhs / rhs.")
             .alias("_div")
             .alias("_Div")
             .familiar("div")
             .familiar("divide")
             .domain(1, divisor));
  on.add(Divide::broadcast("broadcast_div", "lhs / rhs, broadcast.").domain(1, divisor));
  on.add(Divide::scalar("_div_scalar", "data / scalar.").alias("_DivScalar"));
  on.add(Divide::reversed_scalar("_rdiv_scalar", "scalar / data.")
             .alias("_RDivScalar")
             .domain(divisor));

  const Domain dividend = Domain::uniform(-20, 20);
  using Modulo = Forms<On, fn::Modulo>;
  on.add(Modulo::same_shape("_mod", "lhs modulo rhs.")
             .alias("_Mod")
             .domain(0, dividend)
             .domain(1, divisor));
  on.add(Modulo::broadcast("broadcast_mod", "lhs modulo rhs, broadcast, with the sign of rhs.")
             .familiar("mod")
             .familiar("remainder")
             .domain(0, dividend)
             .domain(1, divisor));
  on.add(Modulo::scalar("_mod_scalar", "data modulo scalar.").alias("_ModScalar").domain(dividend));
  on.add(Modulo::reversed_scalar("_rmod_scalar", "scalar modulo data.")
             .alias("_RModScalar")
             .domain(divisor));
}

}  // namespace opperf
