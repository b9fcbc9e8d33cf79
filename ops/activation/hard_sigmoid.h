#pragma once

#include <algorithm>

#include "ops/common/unary.h"
#include "runtime/convert.h"

namespace opperf {

struct HardSigmoidParams {
  double alpha = 0.2;
  double beta = 0.5;

  static void describe(Fields<HardSigmoidParams>& f) {
    f.add("alpha", &HardSigmoidParams::alpha, "The slope.");
    f.add("beta", &HardSigmoidParams::beta, "The value at 0.");
  }
};

struct HardSigmoid : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  template <class T>
  OPPERF_HD static T apply(T x, T alpha, T beta) {
    using fn::select;
    const T y = alpha * x + beta;
    return select(y > T(1), T(1), select(y < T(0), T(0), y));
  }
};

struct KeepWhereBelow : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  template <class T>
  OPPERF_HD static T apply(T a, T b, T kept) {
    using fn::select;
    return select(a < b, kept, T(0));
  }
};

struct TimesConstant : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond;
  template <class T>
  OPPERF_HD static T apply(T x, T factor, T /*c*/) {
    return x * factor;
  }
};

template <class On>
void hard_sigmoid_forward(Call& call) {
  const auto& p = call.params<HardSigmoidParams>();
  map<On, HardSigmoid>(call, call.out[0], {call.in[0], p.alpha, p.beta});
}

template <class On>
void hard_sigmoid_backward(Call& call) {
  const auto& p = call.params<HardSigmoidParams>();
  const Tensor& x = call.in[0];
  const Tensor& dx = call.in_grad[0];
  // x is compared with the kinks, so that the side it lies on depends on no rounding of the result.
  const auto kink = [&](double y) {
    return p.alpha == 0 ? 0 : round_to(accumulator_dtype(call.data_dtype), (y - p.beta) / p.alpha);
  };
  const std::array jobs = {
      On::template job<TimesConstant>(dx, {call.out_grad[0], p.alpha}),
      On::template job<KeepWhereBelow>(dx, {std::min(kink(0), kink(1)), x, dx}),
      On::template job<KeepWhereBelow>(dx, {x, std::max(kink(0), kink(1)), dx})};
  On::run(call, jobs);
}

template <class On>
void declare_hard_sigmoid(const On& on) {
  on.add(elementwise_op("hard_sigmoid", "activation", "alpha x + beta, limited to 0 to 1.")
             .dtypes(kFloats)
             .params<HardSigmoidParams>()
             .kernel(hard_sigmoid_forward<On>)
             .gradient(elementwise_gradient(hard_sigmoid_backward<On>, {.inputs = {0}}))
             .flops(flops_per_output(4))
             .accuracy(Accuracy::elementwise(4, 1), Accuracy::elementwise()));
}

}  // namespace opperf
