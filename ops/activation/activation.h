#pragma once

#include "ops/activation/functions.h"
#include "ops/unary/exponential.h"

namespace opperf {

struct ActivationParams {
  enum class Type : uint8_t { relu, sigmoid, softrelu, softsign, tanh, log_sigmoid, mish };
  Type act_type = Type::relu;

  static void describe(Fields<ActivationParams>& f) {
    const std::vector<std::string> names = {"relu", "sigmoid",     "softrelu", "softsign",
                                            "tanh", "log_sigmoid", "mish"};
    f.choice("act_type", &ActivationParams::act_type, names, "The function to apply.")
        .required()
        .timed({"relu", "sigmoid", "softrelu", "softsign", "tanh"});
  }
};

/// Calls `visitor` with the function that the parameters name.
template <class Visitor>
auto visit_activation(const Params& params, const Visitor& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types
  switch (params.as<ActivationParams>().act_type) {
    case ActivationParams::Type::sigmoid:
      return visitor(fn::Sigmoid{});
    case ActivationParams::Type::softrelu:
      return visitor(fn::Softrelu{});
    case ActivationParams::Type::softsign:
      return visitor(fn::Softsign{});
    case ActivationParams::Type::tanh:
      return visitor(fn::Tanh{});
    case ActivationParams::Type::log_sigmoid:
      return visitor(fn::LogSigmoid{});
    case ActivationParams::Type::mish:
      return visitor(fn::Mish{});
    case ActivationParams::Type::relu:
      break;
  }
  // NOLINTEND(bugprone-branch-clone)
  return visitor(fn::Relu{});
}

template <class On>
void activation_forward(Call& call) {
  visit_activation(call.params(), [&](auto f) { unary_forward<On, decltype(f)>(call); });
}

template <class On>
void activation_backward(Call& call) {
  visit_activation(call.params(), [&](auto f) { unary_backward<On, decltype(f)>(call); });
}

inline Reads activation_reads(const Params& params) {
  return visit_activation(params, [](auto f) { return slope_reads(decltype(f)::kSlopeUses); });
}

inline FlopCount activation_flops(Pass pass) {
  return [pass](const Plan& plan) {
    return static_cast<double>(plan.in[0].size()) *
           visit_activation(plan.params, [&](auto f) { return unary_flops<decltype(f)>(pass); });
  };
}

template <class On>
void declare_activations(const On& on) {
  on.add(unary<On, fn::Relu>("relu", "max(x, 0).", "activation").accuracy(Accuracy::exact()));
  on.add(unary<On, fn::Sigmoid>("sigmoid", "1 / (1 + exp(-x)).", "activation"));
  on.add(unary<On, fn::Softsign>("softsign", "x / (1 + |x|).", "activation"));
  on.add(
      unary<On, fn::LogSigmoid>("log_sigmoid", "log(sigmoid(x)).", "activation").dtypes(kFloats));
  on.add(unary<On, fn::Mish>("mish", "x tanh(log(1 + exp(x))).", "activation").dtypes(kFloats));

  Gradient gradient = elementwise_gradient(activation_backward<On>, {});
  gradient.reads_for = activation_reads;
  gradient.flops = activation_flops(Pass::backward);
  on.add(elementwise_op("Activation", "activation", "Applies the activation function act_type.")
             .dtypes(kFloats)
             .params<ActivationParams>()
             .kernel(activation_forward<On>)
             .flops(activation_flops(Pass::forward))
             .gradient(gradient));
}

}  // namespace opperf
