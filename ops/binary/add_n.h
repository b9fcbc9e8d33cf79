#pragma once

#include "ops/binary/arithmetic.h"

namespace opperf {

struct AddNParams {
  int64_t num_args = 0;

  static void describe(Fields<AddNParams>& f) {
    f.add("num_args", &AddNParams::num_args, "The number of inputs.")
        .required()
        .at_least(1)
        .at_most(1 << 16)
        .timed({"4"});
  }
};

struct AddThree : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T apply(T a, T b, T c) {
    return a + b + c;
  }
};

template <class On>
void add_n_forward(Call& call) {
  const std::span<const Tensor> in = call.in;
  const Tensor& out = call.out[0];
  if (in.size() == 1) return On::copy(call, in[0], out);
  // Each job adds up to two more inputs to the sum so far.
  const Tensor partial =
      in.size() > 3 && is_half(out.dtype) ? call.scratch({out.shape, DType::float32}) : out;
  std::vector<typename On::Job> jobs;
  for (size_t i = 1; i < in.size(); i += 2) {
    const Tensor& so_far = i == 1 ? in[0] : partial;
    const Tensor& sum = i + 2 < in.size() ? partial : out;
    jobs.push_back(i + 1 < in.size()
                       ? On::template job<AddThree>(sum, {so_far, in[i], in[i + 1]})
                       : On::template job<detail::BinaryValue<fn::Add>>(sum, {so_far, in[i]}));
  }
  On::run(call, jobs);
}

template <class On>
void add_n_backward(Call& call) {
  std::vector<typename On::Job> jobs;
  for (const Tensor& gradient : call.in_grad) {
    jobs.push_back(On::template job<FirstOperand>(gradient, {call.out_grad[0]}));
  }
  On::run(call, jobs);
}

inline double add_n_flops(const Plan& plan) {
  return static_cast<double>(plan.in.size() - 1) * static_cast<double>(plan.out[0].size());
}

template <class On>
void declare_add_n(const On& on) {
  on.add(Op("add_n", "binary", "The sum of any number of tensors of one shape.")
             .alias("ElementWiseSum")
             .params<AddNParams>()
             .input({.name = "args", .help = "The terms.", .variadic = true})
             .counted_by("num_args")
             .dtypes(kNumbers)
             .infer(infer_same)
             .kernel(add_n_forward<On>)
             .gradient({.kernel = add_n_backward<On>, .accuracy = Accuracy::exact()})
             .flops(add_n_flops));
}

}  // namespace opperf
