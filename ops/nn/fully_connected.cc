#include "ops/nn/fully_connected.h"

#include "ops/common/copy.h"
#include "ops/common/sum_to.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct FullyConnectedParams {
  int64_t num_hidden = 0;
  bool no_bias = false;
  bool flatten = true;

  static void describe(Fields<FullyConnectedParams>& f) {
    f.add("num_hidden", &FullyConnectedParams::num_hidden, "The number of output features.")
        .required()
        .at_least(1)
        .timed({"64"});
    f.add("no_bias", &FullyConnectedParams::no_bias, "Leaves out the bias input.");
    f.add("flatten", &FullyConnectedParams::flatten,
          "Takes all axes after the first as features, and not only the last.");
  }
};

int first_feature_axis(const FullyConnectedParams& p, const Shape& data) {
  return p.flatten ? 1 : data.rank() - 1;
}

void infer(Inference& inference) {
  const auto& p = inference.params<FullyConnectedParams>();
  inference.require_rank(0, 1);
  const Shape& data = inference.shape(0);
  const std::string given = cat("num_hidden=", p.num_hidden, p.flatten ? "" : ", flatten=false");
  inference.expect(1, {p.num_hidden, dense_product(inference.params(), data).k}, given);
  if (!p.no_bias) inference.expect(2, {p.num_hidden}, given);
  Shape out(std::span(data.begin(), first_feature_axis(p, data)));
  out.push_back(p.num_hidden);
  inference.output(out);
}

void forward(Call& call) {
  multiply(call, dense_product(call.params(), call.in[0].shape), call.in[0], call.in[1],
           call.out[0], call.in.size() > 2 ? call.in[2] : Tensor());
}

void backward(Call& call) {
  if (call.in_grad.size() > 2 && call.in_grad[2]) {
    const Tensor& out_grad = call.out_grad[0];
    out_grad ? sum_to(call, out_grad, call.in_grad[2]) : zero_tensor(call.in_grad[2]);
  }
  if (call.in_grad[0] || call.in_grad[1]) {
    multiply_backward(call, dense_product(call.params(), call.in[0].shape));
  }
}

/// That many products, and an addition for each output if there is a bias.
FlopCount flops(double products) {
  return [products](const Plan& plan) {
    const double bias = plan.in.size() > 2 ? static_cast<double>(plan.out[0].size()) : 0;
    return products * dense_product(plan.params, plan.in[0].shape).flops() + bias;
  };
}

bool has_bias(const Params& params) { return !params.as<FullyConnectedParams>().no_bias; }

Positions rows(const Plan& plan) {
  const int axis = first_feature_axis(plan.params.as<FullyConnectedParams>(), plan.in[0].shape);
  return axis > 0 ? Positions{0} : Positions{};
}

}  // namespace

Product dense_product(const Params& params, const Shape& data) {
  const auto& p = params.as<FullyConnectedParams>();
  const int axis = first_feature_axis(p, data);
  return {.m = data.size(0, axis),
          .n = p.num_hidden,
          .k = data.size(axis, data.rank()),
          .transpose_b = true};
}

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("FullyConnected", "nn", "A linear layer: data times the transposed weight, plus the bias.")
          .familiar("linear")
          .familiar("dense")
          .differs("The bias must have one axis; MXNet also takes the shape (n,1).")
          .params<FullyConnectedParams>()
          .input({.name = "data", .help = "A batch of features."})
          .input({.name = "weight", .help = "One row for each output feature."})
          .input(
              {.name = "bias", .help = "One value for each output feature.", .present = has_bias})
          .infer(infer)
          .kernel(product_kernel<forward>())
          .on_gpu()
          .gradient({.kernel = product_kernel<backward>(),
                     .reads = {.inputs = {0, 1}},
                     .flops = flops(2)})
          .shape_class("dense")
          .flops(flops(1))
          .accuracy(Accuracy::linear(), Accuracy::linear())
          .batched_if(rows));
}

}  // namespace opperf
