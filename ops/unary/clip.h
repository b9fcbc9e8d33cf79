#pragma once

#include "ops/common/unary.h"
#include "runtime/convert.h"
#include "runtime/scalar.h"

namespace opperf {

struct ClipParams {
  Scalar a_min;
  Scalar a_max;

  static void describe(Fields<ClipParams>& f) {
    f.add("a_min", &ClipParams::a_min, "The lower bound.").required().timed({"0.1"});
    f.add("a_max", &ClipParams::a_max, "The upper bound.").required().timed({"0.9"});
  }
};

struct Clip : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T apply(T x, T low, T high) {
    using fn::select;
    return select(x > high, high, select(x < low, low, x));
  }
};

/// Stops the gradient where x is above the bound (`kAbove`) or below it.
template <bool kAbove>
struct StopBeyond : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  template <class T>
  OPPERF_HD static T apply(T x, T bound, T gradient) {
    using fn::select;
    return select(kAbove ? x > bound : x < bound, T(0), gradient);
  }
};

/// A bound as the data's dtype holds it. Bounds beyond an 8-bit range must not wrap around.
inline double clip_bound(const Call& call, const Scalar& bound) {
  return is_floating(call.data_dtype) ? round_to(call.data_dtype, bound.real)
                                      : std::trunc(bound.real);
}

inline void infer_clip(Inference& x) {
  x.params<ClipParams>().a_min.require_unrounded("a_min", x.dtype());
  x.params<ClipParams>().a_max.require_unrounded("a_max", x.dtype());
  infer_same(x);
}

template <class On>
void clip_forward(Call& call) {
  const auto& p = call.params<ClipParams>();
  map<On, Clip>(call, call.out[0],
                {call.in[0], clip_bound(call, p.a_min), clip_bound(call, p.a_max)});
}

template <class On>
void clip_backward(Call& call) {
  const auto& p = call.params<ClipParams>();
  const Tensor& x = call.in[0];
  const Tensor& gradient = call.in_grad[0];
  const std::array jobs = {
      On::template job<StopBeyond<true>>(gradient,
                                         {x, clip_bound(call, p.a_max), call.out_grad[0]}),
      On::template job<StopBeyond<false>>(gradient, {x, clip_bound(call, p.a_min), gradient})};
  On::run(call, jobs);
}

template <class On>
void declare_clip(const On& on) {
  on.add(elementwise_op("clip", "unary", "Limits values to the range from a_min to a_max.")
             .familiar("clamp")
             .params<ClipParams>()
             .infer(infer_clip)
             .kernel(clip_forward<On>)
             .gradient(elementwise_gradient(clip_backward<On>, {.inputs = {0}}))
             .flops(flops_per_output(2))
             .accuracy(Accuracy::exact(), Accuracy::exact()));
}

}  // namespace opperf
