// Makes an operator from a function of one argument:
//
//   struct Log : fn::Unary {
//     template <class T> OPPERF_HD static T value(T x) { return log(x); }
//     template <class T> OPPERF_HD static T slope(T x, T /*y*/) { return T(1) / x; }
//   };
//
// A function without a `slope` has a gradient of zero.
#pragma once

#include "ops/common/map.h"
#include "ops/common/operations.h"
#include "runtime/plan.h"

namespace opperf {
namespace fn {

inline constexpr unsigned kX = kFirst;
inline constexpr unsigned kY = kSecond;

struct Unary : Formula {
  /// Whether `slope` reads the argument x, the value y, both or neither.
  static constexpr unsigned kSlopeUses = kX;
  /// How many functions such as exp `value` and `slope` evaluate; see `kFunctionFlops`.
  static constexpr int kFunctions = 0;
  static constexpr int kSlopeFunctions = 0;
};

}  // namespace fn

namespace detail {

template <class F>
concept HasSlope = requires(double x) {
  F::slope(x, x);
};

template <class F>
struct UnaryValue : F {
  static constexpr unsigned kUses = fn::kFirst;
  template <class T>
  OPPERF_HD static T apply(T x, T /*b*/, T /*c*/) {
    return F::value(x);
  }
};

template <class F>
struct UnarySlope : F {
  static constexpr unsigned kUses = F::kSlopeUses | fn::kThird;
  static constexpr bool kOnIntegers = false;
  template <class T>
  OPPERF_HD static T apply(T x, T y, T gradient) {
    return gradient * F::slope(x, y);
  }
};

}  // namespace detail

template <class On, class F>
void unary_forward(Call& call) {
  map<On, detail::UnaryValue<F>>(call, call.out[0], {call.in[0]});
}

template <class On, class F>
void unary_backward(Call& call) {
  map<On, detail::UnarySlope<F>>(call, call.in_grad[0],
                                 {call.in[0], call.out[0], call.out_grad[0]});
}

template <class On>
void zero_backward(Call& call) {
  for (const Tensor& gradient : call.in_grad) On::zero(call, gradient);
}

template <class On>
Gradient zero_gradient() {
  return {
      .kernel = zero_backward<On>, .reads = {.out_grads = false}, .accuracy = Accuracy::exact()};
}

/// Slopes such as 1 - y^2 cancel, so their error follows the output gradient, which is about 1 in
/// size.
inline constexpr Accuracy kSlopeAccuracy = Accuracy::elementwise(16, 1);

/// The gradient of a function that is evaluated element by element.
Gradient elementwise_gradient(Kernel kernel, Reads reads);
Reads slope_reads(unsigned slope_uses);
/// An operator from one tensor named `data` to one of the same type, still without kernels.
Op elementwise_op(const std::string& name, const char* category, const std::string& help);

/// For each element.
template <class F>
constexpr double unary_flops(Pass pass) {
  if (pass == Pass::backward) return 2 + F::kSlopeFunctions * kFunctionFlops;
  return F::kFunctions == 0 ? 1 : F::kFunctions * kFunctionFlops;
}

/// Gives an operator with a gradient the FLOPs of that function.
template <class F>
Op counted_as(Op op) {
  op.def().gradient.flops = flops_per_output(unary_flops<F>(Pass::backward));
  return std::move(op.flops(flops_per_output(unary_flops<F>(Pass::forward))));
}

template <class On, class F>
Op unary(const char* name, const char* help, const char* category = "unary") {
  Op op = elementwise_op(name, category, help);
  op.kernel(unary_forward<On, F>);
  if constexpr (detail::HasSlope<F>) {
    op.gradient(elementwise_gradient(unary_backward<On, F>, slope_reads(F::kSlopeUses)));
    return counted_as<F>(std::move(op));
  } else {
    return std::move(op.gradient(zero_gradient<On>()).accuracy(Accuracy::exact()));
  }
}

}  // namespace opperf
