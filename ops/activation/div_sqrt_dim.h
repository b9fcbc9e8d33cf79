#pragma once

#include "ops/activation/hard_sigmoid.h"

namespace opperf {

/// Serves both passes.
template <class On>
void div_sqrt_dim(Call& call) {
  const double factor = 1 / std::sqrt(static_cast<double>(call.in[0].shape.back()));
  map<On, TimesConstant>(call, call.is_backward ? call.in_grad[0] : call.out[0],
                         {call.is_backward ? call.out_grad[0] : call.in[0], factor});
}

template <class On>
void declare_div_sqrt_dim(const On& on) {
  on.add(elementwise_op("_contrib_div_sqrt_dim", "transformer",
                        "Divides by the square root of the size of the last axis.")
             .dtypes(kFloats)
             .infer([](Inference& inference) {
               inference.require_rank(0, 1);
               infer_same(inference);
             })
             .kernel(div_sqrt_dim<On>)
             .gradient({.kernel = div_sqrt_dim<On>,
                        .flops = flops_per_output(1),
                        .accuracy = Accuracy::elementwise()}));
}

}  // namespace opperf
