// Losses that work element by element. All but smooth_l1 end a network: their backward pass starts
// the gradient, and does not read the one that it is given.
#pragma once

#include "ops/activation/functions.h"
#include "ops/loss/normalization.h"
#include "runtime/convert.h"

namespace opperf {
namespace fn {

struct Ternary : Formula {
  static constexpr unsigned kUses = kFirst | kSecond | kThird;
};

struct SmoothL1 : Ternary {
  template <class T>
  OPPERF_HD static T apply(T x, T sigma2, T offset) {
    const T z = abs(x) * sigma2;
    return select(z > T(1), abs(x) - offset, T(0.5) * z * abs(x));
  }
};

struct SmoothL1Gradient : Ternary {
  template <class T>
  OPPERF_HD static T apply(T x, T sigma2, T gradient) {
    const T z = x * sigma2;
    return gradient * select(abs(z) > T(1), sign(z), z);
  }
};

struct ScaledError : Ternary {
  template <class T>
  OPPERF_HD static T apply(T prediction, T label, T scale) {
    return (prediction - label) * scale;
  }
};

/// An error of 0 counts as negative, as in MXNet.
struct ScaledErrorSign : Ternary {
  template <class T>
  OPPERF_HD static T apply(T prediction, T label, T scale) {
    return select(prediction > label, scale, -scale);
  }
};

struct Exceeds : Formula {
  static constexpr unsigned kUses = kFirst | kSecond;
  template <class T>
  OPPERF_HD static T apply(T x, T threshold, T /*c*/) {
    return indicator<T>(x > threshold);
  }
};

struct PerCount : Formula {
  static constexpr unsigned kUses = kFirst | kSecond;
  template <class T>
  OPPERF_HD static T apply(T amount, T count, T /*c*/) {
    return amount / select(count > T(1), count, T(1));
  }
};

}  // namespace fn

struct SmoothL1Params {
  double scalar = 1;

  static void describe(Fields<SmoothL1Params>& f) {
    f.add("scalar", &SmoothL1Params::scalar, "s; the parabola reaches to 1 / s^2.");
  }
};

struct RegressionParams {
  double grad_scale = 1;

  static void describe(Fields<RegressionParams>& f) {
    f.add("grad_scale", &RegressionParams::grad_scale,
          "Multiplies the gradient, which is also divided by the size of one sample.");
  }
};

struct MakeLossParams {
  double grad_scale = 1;
  double valid_thresh = 0;
  Normalization normalization = Normalization::null;

  static void describe(Fields<MakeLossParams>& f) {
    f.add("grad_scale", &MakeLossParams::grad_scale, "Multiplies the gradient.");
    f.add("valid_thresh", &MakeLossParams::valid_thresh, "Elements above this are valid.");
    describe_normalization(
        f,
        "Divides the gradient by the number of lines along the last axis, or of valid elements.");
  }
};

template <class On>
void smooth_l1(Call& call) {
  const double sigma = call.params<SmoothL1Params>().scalar;
  const double sigma2 = sigma * sigma;
  if (call.is_backward) {
    map<On, fn::SmoothL1Gradient>(call, call.in_grad[0], {call.in[0], sigma2, call.out_grad[0]});
  } else {
    map<On, fn::SmoothL1>(call, call.out[0], {call.in[0], sigma2, 0.5 / sigma2});
  }
}

template <class On>
void pass_through(Call& call) {
  On::copy(call, call.in[0], call.out[0]);
}

template <class On>
void make_loss_backward(Call& call) {
  const auto& p = call.params<MakeLossParams>();
  const Tensor& data = call.in[0];
  if (p.normalization != Normalization::valid) {
    const int64_t lines = data.shape.size(0, data.shape.rank() - 1);
    const double scale =
        p.grad_scale / static_cast<double>(p.normalization == Normalization::batch ? lines : 1);
    return map<On, FirstOperand>(call, call.in_grad[0], {scale});
  }
  // The gradient holds the marks of the valid elements until they are counted.
  const Tensor& marks = call.in_grad[0];
  const Tensor count = call.scratch({Shape{}, accumulator_dtype(data.dtype)});
  map<On, fn::Exceeds>(call, marks, {data, round_to(call.data_dtype, p.valid_thresh)});
  On::sum_to(call, marks, count);
  map<On, fn::PerCount>(call, call.in_grad[0], {p.grad_scale, count});
}

inline void infer_regression(Inference& x) {
  x.require_rank(0, 1);
  const Shape& shape = x.shape(0);
  if (!x.knows_shape(1)) x.expect(1, shape.rank() == 2 && shape[1] == 1 ? Shape{shape[0]} : shape);
  const Shape& label = x.shape(1);
  const bool fits = label.rank() > 0 && label[0] == shape[0] && label.size() == shape.size();
  x.expect(1, fits ? label : shape);
  x.output(shape);
}

template <class On, class Slope>
void regression_backward(Call& call) {
  const Tensor& prediction = call.out[0] ? call.out[0] : call.in[0];
  const Tensor label = {TensorType(prediction), call.in[1].data};
  const auto sample = static_cast<double>(label.shape.size(1, label.shape.rank()));
  map<On, Slope>(call, call.in_grad[0],
                 {prediction, label, call.params<RegressionParams>().grad_scale / sample});
}

template <class On, class Slope>
Op regression_op(const char* name, const char* help, Domain labels = Domain::normal()) {
  Op op(name, "loss", help);
  op.params<RegressionParams>()
      .input({.name = "data", .help = "The predictions."})
      .input({.name = "label",
              .help = "The targets, as many for each sample as the data has.",
              .domain = labels,
              .differentiable = false})
      .infer(infer_regression)
      .kernel(pass_through<On>)
      .gradient({.kernel = regression_backward<On, Slope>,
                 .reads = {.inputs = {0, 1}, .out_grads = false},
                 .flops = flops_per_output(2)})
      .accuracy(Accuracy::exact(), Accuracy::elementwise());
  return op;
}

template <class On>
Op marking_op(const char* name, const char* help, Gradient gradient) {
  return elementwise_op(name, "loss", help)
      .kernel(pass_through<On>)
      .flops({})
      .gradient(std::move(gradient))
      .accuracy(Accuracy::exact(), Accuracy::elementwise());
}

template <class On>
void declare_elementwise_losses(const On& on) {
  on.add(elementwise_op("smooth_l1", "loss", "(s x)^2 / 2 near 0, and |x| - 0.5 / s^2 beyond.")
             .params<SmoothL1Params>()
             .kernel(smooth_l1<On>)
             .flops(flops_per_output(3))
             .gradient({.kernel = smooth_l1<On>,
                        .reads = {.inputs = {0}},
                        .flops = flops_per_output(2),
                        .accuracy = Accuracy::elementwise()}));
  on.add(marking_op<On>(
      "make_loss", "A copy of the input, whose gradient is always 1.",
      {.kernel = [](Call& call) { map<On, FirstOperand>(call, call.in_grad[0], {1.0}); },
       .reads = {.out_grads = false}}));
  const auto counted = [](const Params& params) {
    const bool counts = params.as<MakeLossParams>().normalization == Normalization::valid;
    return Reads{.inputs = counts ? Positions{0} : Positions{}, .out_grads = false};
  };
  on.add(marking_op<On>("MakeLoss", "A copy of the input, whose gradient is a constant.",
                        {.kernel = make_loss_backward<On>, .reads_for = counted})
             .template params<MakeLossParams>()
             .timed("normalization", {"batch", "valid"}));

  on.add(regression_op<On, fn::ScaledError>(
      "LinearRegressionOutput", "A copy of the data, with the gradient of the squared error."));
  on.add(regression_op<On, fn::ScaledErrorSign>(
      "MAERegressionOutput", "A copy of the data, with the gradient of the absolute error."));
  Op logistic = regression_op<On, fn::ScaledError>(
      "LogisticRegressionOutput", "The sigmoid of the data, with the gradient of the log loss.",
      Domain::ties());
  logistic.def().gradient.reads = {.inputs = {1}, .outputs = {0}, .out_grads = false};
  // The prediction is rounded before the label is subtracted from it.
  on.add(logistic.kernel(unary_forward<On, fn::Sigmoid>)
             .flops(flops_per_output(unary_flops<fn::Sigmoid>(Pass::forward)))
             .accuracy(Accuracy::elementwise(), Accuracy::summed(8)));
}

}  // namespace opperf
