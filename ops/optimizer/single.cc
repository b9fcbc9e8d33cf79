// The optimizers that update one weight.
#include "ops/optimizer/declare.h"
#include "runtime/convert.h"

namespace opperf::optimizer {
namespace {

void run_step(Call& call, const Step& step, std::span<const Tensor> inputs) {
  const Update update = make_update(call, step, inputs, call.out[0]);
  run_updates(call, {&update, 1});
}

void infer_mixed(Inference& x) {
  expect_group(x, 0, 2, x.input_count());
  x.output(x.shape(0));
}

template <class P>
Op single(const std::string& name, const char* help, double flops,
          const std::vector<InputSpec>& states, Precision precision = Precision::same) {
  return update_op(name, help, states, precision)
      .params<P>()
      .infer(precision == Precision::mixed ? infer_mixed : infer_same)
      .kernel([](Call& call) { run_step(call, call.params<P>(), call.in); })
      .flops(flops_per_output(flops));
}

InputSpec mean_state(const char* name) { return state(name, "The moving mean of the gradient."); }

/// Its values lie above the squares of a mean's.
InputSpec square_state(const char* name) {
  return state(name, "The moving mean of the gradient's square.", Domain::uniform(1, 2));
}

Op lamb_phase1(const std::string& name, Precision precision) {
  const bool mixed = precision == Precision::mixed;
  Op op = update_op(name, "The first half of a LAMB step: Adam's direction plus weight decay.",
                    {mean_state("mean"), square_state("var")}, precision);
  op.def().inputs[0].help = "The values being learnt.";
  if (mixed) {
    op.def().inputs.back().updated = false;
    op.differs("The gradient is rescaled in float32; MXNet rounds the product to float16.");
  }
  return op.params<LambDirectionParams>()
      .infer([mixed](Inference& x) {
        const auto& p = x.params<LambDirectionParams>();
        if (p.bias_correction && p.t < 1)
          fail("t is ", p.t, ", but bias_correction needs 1 or more");
        expect_group(x, 0, mixed ? 2 : x.input_count(), x.input_count());
        x.output(x.shape(0), mixed ? DType::float32 : x.dtype());
      })
      .kernel(
          [](Call& call) { run_step(call, call.params<LambDirectionParams>().step(), call.in); })
      .flops(flops_per_output(15));
}

double first_value(const Tensor& tensor) {
  double value = 0;
  convert(tensor.data, tensor.dtype, &value, DType::float64, 1);
  return value;
}

void lamb_step(Call& call) {
  auto p = call.params<LambStepParams>();
  p.lr = p.rate(first_value(call.in[2]), first_value(call.in[3]));
  const std::array<Tensor, 3> inputs = {call.in[0], call.in[1], call.in.back()};
  run_step(call, p, std::span(inputs).first(call.in.size() - 2));
}

Op lamb_phase2(const std::string& name, Precision precision) {
  const bool mixed = precision == Precision::mixed;
  Op op =
      update_op(name, "The second half of a LAMB step: weight - lr r1 / r2 g.",
                {{.name = "r1", .help = "The norm of the weight.", .domain = Domain::uniform(1, 4)},
                 {.name = "r2", .help = "The norm of g.", .domain = Domain::uniform(1, 4)}},
                precision);
  op.def().inputs[1] = {.name = "g", .help = "The result of the first half."};
  if (mixed) {
    op.def().inputs[1].dtype = DType::float32;
    op.differs("It writes the new weight to weight32 too; MXNet leaves the master copy behind.");
  }
  return op.params<LambStepParams>()
      .infer([mixed](Inference& x) {
        for (size_t i = 1; i < x.input_count(); ++i) {
          x.expect_dtype(i, mixed ? DType::float32 : x.dtype());
          if (i != 2 && i != 3) {
            x.expect_shape(i, x.shape(0));
            continue;
          }
          x.suggest(i, Shape{1});
          if (x.shape(i).size() != 1) {
            fail(x.name(i), " has shape ", x.shape(i), ", but needs to hold one value");
          }
        }
        x.output(x.shape(0));
      })
      .kernel(lamb_step)
      .flops(flops_per_output(2));
}

Op lars() {
  return Op("multi_lars", "optimizer",
            "Scales each layer's learning rate by eta |w| / (|g| + wd |w| + eps), unless one of "
            "the norms is 0.")
      .params<LarsParams>()
      .input({.name = "lrs", .help = "The learning rate of each layer."})
      .input({.name = "weights_sum_sq", .help = "The sum of squares of its weights."})
      .input({.name = "grads_sum_sq", .help = "The sum of squares of its gradients."})
      .input({.name = "wds", .help = "Its weight decay."})
      .domain(Domain::positive().with_zeros(0.01))
      .infer(infer_same)
      .kernel([](Call& call) { run_step(call, call.params<LarsParams>(), call.in); })
      .on_gpu()
      .in_place()
      .flops(flops_per_output(9))
      .accuracy(Accuracy::summed(16));
}

void add_with_precision(Registry& registry, Precision precision) {
  const std::string prefix = precision == Precision::mixed ? "mp_" : "";
  registry.add(single<SgdParams>(prefix + "sgd_update",
                                 "A step of gradient descent: weight - lr (grad + wd weight).", 4,
                                 {}, precision));
  registry.add(single<SgdMomentumParams>(
      prefix + "sgd_mom_update",
      "A step with momentum: mom = momentum mom - lr (grad + wd weight) is added to the weight.", 7,
      {momentum_state()}, precision));
  registry.add(single<DescentParams<Rule::nesterov>>(
                   prefix + "nag_mom_update",
                   "A step with Nesterov's momentum, which looks one step ahead.", 9,
                   {momentum_state()}, precision)
                   .differs("The weight decay in mom is that of the old weight, as in the step "
                            "itself; where MXNet "
                            "overwrites the weight or its master copy, it takes the new one."));
  registry.add(single<AdamWParams>(prefix + "adamw_update",
                                   "An AdamW step as in PyTorch: Adam with corrected bias, and a "
                                   "weight decay that bypasses the moving means.",
                                   16, {mean_state("exp_avg"), square_state("exp_avg_sq")},
                                   precision));
  registry.add(lamb_phase1(prefix + "lamb_update_phase1", precision));
  registry.add(lamb_phase2(prefix + "lamb_update_phase2", precision));
}

void add_adaptive(Registry& registry) {
  registry.add(single<AdamParams>(
      "adam_update",
      "An Adam step: weight - lr mean / (sqrt(var) + epsilon). Bias is corrected by the caller, "
      "through lr.",
      15, {mean_state("mean"), square_state("var")}));
  registry.add(single<RmsPropParams<Rule::rmsprop>>(
      "rmsprop_update", "An RMSProp step: weight - lr grad / sqrt(n + epsilon).", 12,
      {square_state("n")}));
  registry.add(single<RmsPropParams<Rule::centered_rmsprop>>(
                   "rmspropalex_update",
                   "Graves's RMSProp step, which divides by the gradient's moving deviation and "
                   "has momentum.",
                   19, {square_state("n"), mean_state("g"), state("delta", "The last step.")})
                   .differs("A variance n - g^2 below zero, which rounding gives under a steady "
                            "gradient, counts as zero; MXNet returns NaN."));
  registry.add(
      single<FtrlParams>("ftrl_update",
                         "A step of FTRL-Proximal, whose L1 penalty gives exact zeros.", 17,
                         {state("z", "The sum of the adjusted gradients."),
                          state("n", "The sum of the squared gradients.", Domain::uniform(1, 2))})
          .differs("A weight whose z is within lamda1 is 0 even if beta, n and wd are all "
                   "0, where MXNet returns NaN."));
  registry.add(single<FtmlParams>(
      "ftml_update", "A step of Follow the Moving Leader.", 20,
      {state("d", "The divisor of the last step.", Domain::uniform(1, 2)), square_state("v"),
       state("z", "The moving mean of the adjusted gradient.")}));
}

}  // namespace

OPPERF_OPERATORS(registry) {
  add_with_precision(registry, Precision::same);
  add_with_precision(registry, Precision::mixed);
  add_adaptive(registry);
  registry.add(lars());
  registry.add(single<DescentParams<Rule::sign_sgd>>(
                   "signsgd_update", "A step of size lr against the sign of the gradient.", 4, {})
                   .differs("The sign is taken after rescale_grad and clip_gradient, which MXNet "
                            "ignores even where they change it."));
  // These domains keep the new momentum away from 0, where rounding would decide its sign.
  registry.add(
      single<DescentParams<Rule::signum>>(
          "signum_update", "A step of size lr along the sign of the momentum.", 10,
          {state("mom", "The moving mean of the negated gradient.", {Domain::Kind::nonzero, 2, 4})})
          .domain(1, {Domain::Kind::nonzero, 0.5, 1}));
}

}  // namespace opperf::optimizer
