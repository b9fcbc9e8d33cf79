// The activations of transformers, which multiply a value by a gate. Their names are PyTorch's.
#pragma once

#include "ops/activation/functions.h"

namespace opperf {

struct GeluParams {
  enum class Approximation : uint8_t { none, tanh };
  Approximation approximate = Approximation::none;

  static void describe(Fields<GeluParams>& f) {
    f.choice("approximate", &GeluParams::approximate, {"none", "tanh"},
             "What stands for the normal distribution function.")
        .timed({"none", "tanh"});
  }
};

inline bool is_exact_gelu(const Params& params) {
  return params.as<GeluParams>().approximate == GeluParams::Approximation::none;
}

/// With `more` for each element.
inline FlopCount gelu_flops(Pass pass, double more) {
  return [=](const Plan& plan) {
    const auto flops =
        is_exact_gelu(plan.params) ? unary_flops<fn::Gelu> : unary_flops<fn::GeluTanh>;
    return static_cast<double>(plan.in[0].size()) * (flops(pass) + more);
  };
}

template <class On>
void gelu_forward(Call& call) {
  (is_exact_gelu(call.params()) ? unary_forward<On, fn::Gelu>
                                : unary_forward<On, fn::GeluTanh>)(call);
}

template <class On>
void gelu_backward(Call& call) {
  (is_exact_gelu(call.params()) ? unary_backward<On, fn::Gelu>
                                : unary_backward<On, fn::GeluTanh>)(call);
}

/// Also the gradient of `up`, with the output gradient as the second operand.
struct Swiglu : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond;
  static constexpr int kEffort = 2;
  template <class T>
  OPPERF_HD static T apply(T gate, T up, T /*c*/) {
    return fn::Silu::times(gate, up);
  }
};

struct SwigluGateGradient : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  static constexpr int kEffort = 4;
  template <class T>
  OPPERF_HD static T apply(T gate, T up, T gradient) {
    using fn::abs, fn::close_exp, fn::expm1, fn::select;
    // Below 0 the slope is e^x (1 + x + e^x) / (1 + e^x)^2. The sum is taken from its zero, where
    // it would cancel and a large `up` would magnify the error.
    constexpr double kZero = -1.2784645427610738;
    constexpr double kZeroHigh = static_cast<float>(kZero);
    const T size = abs(fn::within(gate, 1000));
    const T e = close_exp(-size);
    const T distance = -size - T(kZeroHigh) - T(kZero - kZeroHigh);
    const T below = e * (distance + T(-1 - kZero) * expm1(distance));
    const T slope = select(gate < T(0), below, T(1) + e + size * e) / ((T(1) + e) * (T(1) + e));
    return gradient * up * slope;
  }
};

template <class On, class Product>
void gated_forward(Call& call) {
  map<On, Product>(call, call.out[0], {call.in[0], call.in[1]});
}

template <class On, class Product, class OfGate>
void gated_backward(Call& call) {
  const Tensor& gate = call.in[0];
  const Tensor& gradient = call.out_grad[0];
  const std::array jobs = {On::template job<OfGate>(call.in_grad[0], {gate, call.in[1], gradient}),
                           On::template job<Product>(call.in_grad[1], {gate, gradient})};
  On::run(call, jobs);
}

template <class F>
struct Gated : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond;
  static constexpr int kEffort = F::kEffort;
  template <class T>
  OPPERF_HD static T apply(T gate, T up, T /*c*/) {
    return F::value(gate) * up;
  }
};

template <class F>
struct GateGradient : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  static constexpr int kEffort = F::kEffort;
  template <class T>
  OPPERF_HD static T apply(T gate, T up, T gradient) {
    return gradient * up * F::slope(gate, gate);
  }
};

template <class On, class F>
void geglu_pass(Call& call) {
  call.is_backward ? gated_backward<On, Gated<F>, GateGradient<F>>(call)
                   : gated_forward<On, Gated<F>>(call);
}

template <class On>
void geglu(Call& call) {
  (is_exact_gelu(call.params()) ? geglu_pass<On, fn::Gelu> : geglu_pass<On, fn::GeluTanh>)(call);
}

/// Below 0, gelu is x less nearly x, and its slope has a zero. So the error follows the factors.
inline void geglu_terms(Call& call) {
  const auto* gate = call.in[0].as<double>();
  const auto* up = call.in[1].as<double>();
  const auto write = [](const Tensor& to, const double* a, const double* b) {
    for (int64_t i = 0; to && i < to.size(); ++i) to.as<double>()[i] = std::abs(a[i] * b[i]);
  };
  if (!call.is_backward) return write(call.out[0], gate, up);
  write(call.in_grad[0], call.out_grad[0].as<double>(), up);
  write(call.in_grad[1], call.out_grad[0].as<double>(), gate);
}

inline Op with_first_input(const char* name, const char* help, Op op) {
  op.def().inputs[0] = {.name = name, .help = help};
  return std::move(op.dtypes(kFloats));
}

template <class On>
void declare_gated(const On& on) {
  on.add(with_first_input("input", "The input.",
                          unary<On, fn::Silu>("silu", "x sigmoid(x).", "activation"))
             .familiar("swish"));
  Gradient gradient = elementwise_gradient(gelu_backward<On>, {.inputs = {0}});
  gradient.flops = gelu_flops(Pass::backward, 0);
  on.add(with_first_input(
             "input", "The input.",
             elementwise_op("gelu", "activation", "x times the normal distribution function of x."))
             .params<GeluParams>()
             .kernel(gelu_forward<On>)
             .flops(gelu_flops(Pass::forward, 0))
             .gradient(gradient)
             // For negative x, 1 + erf cancels.
             .accuracy(Accuracy::elementwise(4, 1)));

  gradient =
      elementwise_gradient(gated_backward<On, Swiglu, SwigluGateGradient>, {.inputs = {0, 1}});
  gradient.flops = flops_per_output(unary_flops<fn::Silu>(Pass::backward) + 3);
  on.add(with_first_input("gate", "The argument of silu.",
                          elementwise_op("swiglu", "activation",
                                         "silu(gate) times up, as in a gated feed-forward layer."))
             .input({.name = "up", .help = "The gated values, of the same shape."})
             .kernel(gated_forward<On, Swiglu>)
             .gradient(gradient)
             .flops(flops_per_output(unary_flops<fn::Silu>(Pass::forward) + 1)));

  gradient.kernel = geglu<On>;
  gradient.flops = gelu_flops(Pass::backward, 3);
  gradient.accuracy = Accuracy::summed(8);
  gradient.terms = geglu_terms;
  on.add(with_first_input("gate", "The argument of gelu.",
                          elementwise_op("geglu", "activation",
                                         "gelu(gate) times up, as in a gated feed-forward layer."))
             .input({.name = "up", .help = "The gated values, of the same shape."})
             .template params<GeluParams>()
             .kernel(geglu<On>)
             .accuracy(Accuracy::summed(4))
             .terms(geglu_terms)
             .gradient(gradient)
             .flops(gelu_flops(Pass::forward, 1)));
}

}  // namespace opperf
