// Makes operators from a function of two arguments: on equal shapes, broadcast, and with a scalar.
//
// The function has `value(a, b)`, and `lhs_slope(a, b)` and `rhs_slope(a, b)` unless its gradient
// is zero. If both need a costly value, `shared(a, b)` gives it, and they take it as a third
// argument.
#pragma once

#include "ops/common/stretched.h"
#include "ops/common/unary.h"

namespace opperf {
namespace fn {

inline constexpr unsigned kLhs = kFirst;
inline constexpr unsigned kRhs = kSecond;

struct Binary : Formula {
  static constexpr bool kOnIntegers = true;
  /// The arguments that each slope reads.
  static constexpr unsigned kLhsSlopeUses = kLhs | kRhs;
  static constexpr unsigned kRhsSlopeUses = kLhs | kRhs;
  /// As for `Unary`, in either pass. A scalar operand may spare them all, and they are not counted
  /// then.
  static constexpr int kFunctions = 0;
};

}  // namespace fn

namespace detail {

template <class F>
concept HasShared = requires(double x) {
  F::shared(x, x);
};

template <class F>
concept HasSlopes = HasShared<F> || requires(double x) {
  F::lhs_slope(x, x);
};

template <class F>
struct BinaryValue : F {
  static constexpr unsigned kUses = fn::kLhs | fn::kRhs;
  template <class T>
  OPPERF_HD static T apply(T a, T b, T /*c*/) {
    return F::value(a, b);
  }
};

/// The gradient of argument `kSide`, where 0 is the left one.
template <class F, int kSide>
struct BinarySlope : F {
  static constexpr unsigned kUses = (kSide == 0 ? F::kLhsSlopeUses : F::kRhsSlopeUses) | fn::kThird;
  static constexpr bool kOnIntegers = false;
  template <class T>
  OPPERF_HD static T apply(T a, T b, T gradient) {
    if constexpr (HasShared<F>) {
      return gradient * slope(a, b, F::shared(a, b));
    } else {
      return gradient * slope(a, b);
    }
  }
  template <class... T>
  OPPERF_HD static auto slope(T... arguments) {
    if constexpr (kSide == 0) {
      return F::lhs_slope(arguments...);
    } else {
      return F::rhs_slope(arguments...);
    }
  }
};

/// Both gradients at once.
template <class F>
struct BinarySlopes : F {
  using First = BinarySlope<F, 0>;
  using Second = BinarySlope<F, 1>;
  static constexpr unsigned kUses = First::kUses | Second::kUses;
  template <class T>
  static std::array<T, 2> apply(T a, T b, T gradient) {
    if constexpr (HasShared<F>) {
      const T shared = F::shared(a, b);
      return {gradient * First::slope(a, b, shared), gradient * Second::slope(a, b, shared)};
    } else {
      return {First::apply(a, b, gradient), Second::apply(a, b, gradient)};
    }
  }
};

// The parts of each form that do not depend on the function.
Op same_shape_op(const std::string& name, const std::string& help);
Op broadcast_op(const std::string& name, const std::string& help);
Op scalar_op(const std::string& name, const std::string& help);
Reads binary_reads(unsigned uses);
/// The `scalar` parameter in the dtype that the operator computes in.
double scalar_operand(const Call& call);

}  // namespace detail

template <class On, class F>
class Forms {
 public:
  static Op same_shape(const std::string& name, const std::string& help) {
    return with_tensor_kernels(detail::same_shape_op(name, help), kSlopeAccuracy);
  }
  static Op broadcast(const std::string& name, const std::string& help) {
    // Sums and products are the functions whose slope on one side does not read that side.
    const bool linear = (F::kLhsSlopeUses & fn::kLhs) == 0 && (F::kRhsSlopeUses & fn::kRhs) == 0;
    return with_tensor_kernels(detail::broadcast_op(name, help),
                               linear ? Accuracy::linear() : Accuracy::summed());
  }
  /// F(data, scalar)
  static Op scalar(const std::string& name, const std::string& help) {
    return with_scalar_kernels<0>(detail::scalar_op(name, help));
  }
  /// F(scalar, data)
  static Op reversed_scalar(const std::string& name, const std::string& help) {
    return with_scalar_kernels<1>(detail::scalar_op(name, help));
  }

 private:
  template <int kSide>
  using Slope = detail::BinarySlope<F, kSide>;

  static Op with_tensor_kernels(Op op, Accuracy backward_accuracy) {
    op.kernel(forward);
    if (F::kFunctions > 0) op.flops(flops_per_output(F::kFunctions * kFunctionFlops));
    if constexpr (detail::HasSlopes<F>) {
      op.gradient({.kernel = backward,
                   .reads = detail::binary_reads(F::kLhsSlopeUses | F::kRhsSlopeUses),
                   .flops = flops_per_output(2 + F::kFunctions * kFunctionFlops),
                   .accuracy = backward_accuracy});
    } else {
      op.gradient(zero_gradient<On>()).accuracy(Accuracy::exact());
    }
    return op;
  }

  template <int kSide>
  static Op with_scalar_kernels(Op op) {
    op.kernel(scalar_forward<kSide>);
    if constexpr (detail::HasSlopes<F>) {
      const Reads reads = detail::binary_reads((Slope<kSide>::kUses >> kSide) & 1U);
      op.gradient(elementwise_gradient(scalar_backward<kSide>, reads));
    } else {
      op.gradient(zero_gradient<On>()).accuracy(Accuracy::exact());
    }
    return op;
  }

  static void forward(Call& call) {
    map<On, detail::BinaryValue<F>>(call, call.out[0], {call.in[0], call.in[1]});
  }

  static void backward(Call& call) {
    const Shape& shape = call.out[0].shape;
    const Tensor lhs = sums_first<0>(call) ? Tensor() : call.in_grad[0];
    const Tensor rhs = sums_first<1>(call) ? Tensor() : call.in_grad[1];
    const Operands operands = {call.in[0], call.in[1], call.out_grad[0]};
    // Either way the operands are read from memory once: the CPU runs its jobs block by block.
    if constexpr (requires { On::kRunsTogether; }) {
      const Tensor lhs_terms = terms_for(call, lhs, shape);
      const Tensor rhs_terms = terms_for(call, rhs, shape);
      On::template run_together<Slope<0>, Slope<1>>(call, {&lhs_terms, &rhs_terms}, operands);
      if (is_stretched(lhs, shape)) On::sum_to(call, lhs_terms, lhs);
      if (is_stretched(rhs, shape)) On::sum_to(call, rhs_terms, rhs);
    } else {
      On::run_and_sum(call, shape, On::template jobs<detail::BinarySlopes<F>>(lhs, rhs, operands));
    }
    sum_and_scale<0>(call);
    sum_and_scale<1>(call);
  }

  /// A constant slope is applied after the sum, so it has no terms to compute.
  template <int kSide>
  static bool sums_first(const Call& call) {
    return Slope<kSide>::kUses == fn::kThird &&
           is_stretched(call.in_grad[kSide], call.out[0].shape);
  }

  template <int kSide>
  static void sum_and_scale(Call& call) {
    if constexpr (Slope<kSide>::kUses == fn::kThird) {
      if (!sums_first<kSide>(call)) return;
      const Tensor& gradient = call.in_grad[kSide];
      On::sum_to(call, call.out_grad[0], gradient);
      if (Slope<kSide>::apply(0.0, 0.0, 1.0) != 1) {
        map<On, Slope<kSide>>(call, gradient, {Operand(), Operand(), gradient});
      }
    }
  }

  template <int kSide>
  static Operands scalar_operands(const Call& call) {
    Operands operands;
    operands[kSide] = call.in[0];
    operands[1 - kSide] = detail::scalar_operand(call);
    if (call.is_backward) operands[2] = call.out_grad[0];
    return operands;
  }

  template <int kSide>
  static void scalar_forward(Call& call) {
    map<On, detail::BinaryValue<F>>(call, call.out[0], scalar_operands<kSide>(call));
  }

  template <int kSide>
  static void scalar_backward(Call& call) {
    map<On, Slope<kSide>>(call, call.in_grad[0], scalar_operands<kSide>(call));
  }
};

}  // namespace opperf
