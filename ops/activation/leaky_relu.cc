#include "ops/activation/leaky_relu.h"

#include "ops/common/map_cpu.h"
#include "ops/random/batch.h"
#include "ops/random/evidence.h"

namespace opperf::leaky_relu {
namespace {

bool is_prelu(const Params& params) { return type_of(params) == Type::prelu; }
bool is_rrelu(const Params& params) { return type_of(params) == Type::rrelu; }

/// A vector lies along the channels, or along the first axis if only that fits. Any other gamma
/// starts at the first axis.
Shape aligned_shape(const Shape& gamma, const Shape& data) {
  Shape shape = gamma;
  if (gamma.rank() == 1 && data.rank() > 1 && (gamma[0] == data[1] || gamma[0] != data[0])) {
    shape = {1, gamma[0]};
  }
  while (shape.rank() < data.rank()) shape.push_back(1);
  return shape;
}

void infer_gamma(Inference& x) {
  x.require_rank(0, 1);
  const Shape& data = x.shape(0);
  const int64_t channels = data[data.rank() > 1 ? 1 : 0];
  x.suggest(1, Shape{channels});
  x.expect_dtype(1, x.dtype());
  const Shape shape = aligned_shape(x.shape(1), data);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis < data.rank() && (shape[axis] == 1 || shape[axis] == data[axis])) continue;
    fail("gamma has shape ", x.shape(1), ", but data ", data, " needs ", channels,
         ", 1, or a shape that broadcasts from the first axis on");
  }
}

void infer(Inference& x) {
  const auto& params = x.params<LeakyReluParams>();
  if (params.act_type == Type::prelu) infer_gamma(x);
  x.output(x.shape(0));
  if (params.act_type != Type::rrelu) return;
  if (!rng::Distribution{rng::Law::uniform, params.lower_bound, params.upper_bound}.is_valid()) {
    fail("rrelu needs finite bounds, but got lower_bound=", params.lower_bound,
         " and upper_bound=", params.upper_bound);
  }
  x.output(x.shape(0));
}

template <class Action>
void with_slopes(const Call& call, const Action& action) {
  const auto& params = call.params<LeakyReluParams>();
  std::array bounds = {params.lower_bound, params.upper_bound};
  if (!call.is_training) bounds.fill(bounds[0] / 2 + bounds[1] / 2);
  action(rng::single_run(rng::Law::uniform, bounds, call.out[1]));
}

void judge_rrelu(Call& call) {
  with_slopes(call, [&](const rng::Batch& batch) {
    rng::judge_draws(batch, "mask", {call.data_dtype, call.data_dtype});
  });
  const rng::Closeness is_close(call.data_dtype);
  for (int64_t i = 0, size = call.in[0].size(); i < size; ++i) {
    is_close.require(
        "output", i, call.out[0].as<double>()[i],
        fn::leaky::Linear::value(call.in[0].as<double>()[i], call.out[1].as<double>()[i]));
  }
}

void judge_rrelu_gradient(Call& call) {
  const rng::Closeness is_close(call.data_dtype);
  for (int64_t i = 0, size = call.in_grad[0] ? call.in[0].size() : 0; i < size; ++i) {
    const double slope =
        fn::leaky::Linear::slope(call.in[0].as<double>()[i], call.out[1].as<double>()[i]);
    is_close.require("the gradient of data", i, call.in_grad[0].as<double>()[i],
                     call.out_grad[0].as<double>()[i] * slope);
  }
}

/// On absolute values the operator would never reach its negative side.
void gradient_terms(Call& call) {
  const Tensor& data = call.in[0];
  const Tensor terms = call.scratch({data.shape, DType::float64});
  for (int64_t i = 0, size = data.size(); i < size; ++i) {
    const double head = std::abs(call.out_grad[0].as<double>()[i]);
    call.in_grad[0].as<double>()[i] = head;
    terms.as<double>()[i] = -fn::leaky::GammaTerm::apply(data.as<double>()[i], 0.0, head);
  }
  if (call.in.size() > 1) sum_to(call, terms, aligned(call.in_grad[1], data.shape));
}

FlopCount flops(Pass pass) {
  return [=](const Plan& plan) {
    const Type type = type_of(plan.params);
    const auto each = type < Type::elu     ? unary_flops<fn::Relu>
                      : type == Type::gelu ? unary_flops<fn::Gelu>
                                           : unary_flops<fn::Silu>;
    return static_cast<double>(plan.in[0].size()) * each(pass);
  };
}

}  // namespace

Tensor aligned(const Tensor& gamma, const Shape& data) {
  return {{aligned_shape(gamma.shape, data), gamma.dtype}, gamma.data};
}

void draw_slopes(Call& call) {
  with_slopes(call, [&](const rng::Batch& batch) { rng::draw(call, batch); });
}

Op declaration() {
  Op op("LeakyReLU", "activation", "Applies an activation function that is not flat below 0.");
  op.alias("_npx_leaky_relu")
      .familiar("leaky_relu")
      .differs("The gradient of selu is its derivative, which MXNet's is not below 0.")
      .differs(
          "The gradient of rrelu is the slope that was used, where MXNet's follows the output.")
      .differs("rrelu works in training, where MXNet crashes, and always writes its mask.")
      .params<LeakyReluParams>()
      .input({.name = "data", .help = "The input."})
      .input({.name = "gamma",
              .help = "For prelu: the slope of each channel, along axis 1, or one for all.",
              .domain = Domain::uniform(0.05, 0.5),
              .present = is_prelu})
      .outputs({{.name = "output"}, {.name = "mask", .differentiable = false}})
      .output_count([](const Params& params) -> size_t { return is_rrelu(params) ? 2 : 1; })
      .infer(infer)
      .random()
      .flops(flops(Pass::forward))
      // 1 + erf(x) cancels in gelu.
      .accuracy(Accuracy::elementwise(4, 1))
      .judge({.kind = "distribution", .check = judge_rrelu, .applies = is_rrelu})
      .gradient(
          {.reads_for =
               [](const Params& params) {
                 return Reads{Positions::all(), is_rrelu(params) ? Positions{1} : Positions{}};
               },
           .flops = flops(Pass::backward),
           .accuracy = Accuracy::summed(16),
           .terms = gradient_terms,
           .judge = {.kind = "invariant", .check = judge_rrelu_gradient, .applies = is_rrelu}});
  return op;
}

OPPERF_OPERATORS(registry) { declare<Cpu, draw_slopes>(Cpu(registry)); }

}  // namespace opperf::leaky_relu
