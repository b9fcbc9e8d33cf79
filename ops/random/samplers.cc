// Each law has up to three operators: random_<law> takes its parameters as numbers,
// _random_<law>_like does so too but takes its shape from an input, and sample_<law> takes tensors.
#include "ops/random/samplers.h"

#include "ops/common/copy.h"
#include "ops/common/operations.h"
#include "ops/random/declarations.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

struct Parameter {
  const char* name = nullptr;
  const char* tensor_name = nullptr;
  const char* help = nullptr;
  double initial = 0;
  Domain domain;
  const char* timed = nullptr;  ///< where the default gives constant draws

  std::vector<std::string> timed_values() const {
    return timed == nullptr ? std::vector<std::string>() : std::vector<std::string>{timed};
  }
};

struct Family {
  const char* name;
  const char* description;
  std::array<Parameter, 2> parameters;
  const char* requirement;
  double flops;
};

// In the order of `Law`.
constexpr std::array<Family, 8> kFamilies = {{
    {"uniform",
     "the uniform distribution on [low, high)",
     {{{"low", "low", "The lower bound.", 0, Domain::uniform(-2, 0)},
       {"high", "high", "The upper bound, which is never drawn.", 1, Domain::uniform(0.5, 3)}}},
     "low <= high",
     2},
    {"normal",
     "a normal distribution",
     {{{"loc", "mu", "The mean.", 0, Domain::normal()},
       {"scale", "sigma", "The standard deviation.", 1, Domain::uniform(0.5, 4)}}},
     "scale >= 0",
     4.5 + 1.5 * kFunctionFlops},
    {"exponential",
     "an exponential distribution",
     {{{"lam", "lam", "The rate, which is 1 over the mean.", 1, Domain::positive()}}},
     "lam > 0",
     1 + kFunctionFlops},
    {"gamma",
     "a gamma distribution",
     {{{"alpha", "alpha", "The shape.", 1, Domain::uniform(0.2, 5)},
       {"beta", "beta", "The scale.", 1, Domain::uniform(0.5, 2)}}},
     "alpha >= 0 and beta >= 0",
     11.5 + 2.5 * kFunctionFlops},
    {"poisson",
     "a Poisson distribution",
     {{{"lam", "lam", "The mean.", 1, Domain::uniform(0.5, 30)}}},
     "lam >= 0",
     9 + kFunctionFlops},
    {"negative_binomial",
     "a negative binomial distribution: the failures before the k-th success",
     {{{"k", "k", "The number of successes.", 1, Domain::uniform(1, 20)},
       {"p", "p", "The probability of a success.", 1, Domain::uniform(0.2, 0.8), "0.5"}}},
     "k >= 0 and 0 < p <= 1",
     20.5 + 3.5 * kFunctionFlops},
    {"generalized_negative_binomial",
     "the negative binomial distribution with mean mu and variance mu + alpha mu^2",
     {{{"mu", "mu", "The mean.", 1, Domain::uniform(0.5, 20)},
       {"alpha", "alpha", "The dispersion; 0 gives a Poisson distribution.", 1,
        Domain::uniform(0.1, 2)}}},
     "mu >= 0 and alpha >= 0",
     20.5 + 3.5 * kFunctionFlops},
    {"binomial",
     "a binomial distribution: the successes in n trials",
     {{{"n", "n", "The number of trials.", 1, Domain::indices(1, 100)},
       {"p", "p", "The probability of a success.", 1, Domain::uniform(0.1, 0.9), "0.5"}}},
     "a whole n >= 0 and 0 <= p <= 1",
     9 + kFunctionFlops},
}};

constexpr const Family& family_of(Law law) { return kFamilies[static_cast<size_t>(law)]; }
constexpr const char* kDTypeHelp = "The dtype of the result; None is float32.";

struct ScalarParams : GeneratorParams {
  double a = 0;
  double b = 0;
};

template <Law kLaw, bool kLike>
struct LawParams : ScalarParams {
  LawParams() {
    a = family_of(kLaw).parameters[0].initial;
    b = family_of(kLaw).parameters[1].initial;
  }

  static void describe(Fields<LawParams>& f) {
    const auto& [first, second] = family_of(kLaw).parameters;
    f.add(first.name, &ScalarParams::a, first.help).timed_values = first.timed_values();
    if (second.name != nullptr)
      f.add(second.name, &ScalarParams::b, second.help).timed_values = second.timed_values();
    if constexpr (!kLike) describe_result(f, kDTypeHelp);
  }
};

/// All that depends on the type of the parameter struct.
struct ScalarForm {
  Law law;
  bool is_like;
  ParamSchema (*schema)();
  const ScalarParams& (*read)(const Params&);
};

template <Law kLaw, bool kLike>
constexpr ScalarForm kScalarForm = {kLaw, kLike, ParamSchema::of<LawParams<kLaw, kLike>>,
                                    [](const Params& params) -> const ScalarParams& {
                                      return params.as<LawParams<kLaw, kLike>>();
                                    }};

void infer_scalar(const ScalarForm& form, Inference& x) {
  const ScalarParams& params = form.read(x.params());
  const bool is_reversed = (form.law == Law::uniform && params.b < params.a) ||
                           (form.law == Law::normal && params.b < 0);
  if (is_reversed || !Distribution{form.law, params.a, params.b}.is_valid()) {
    const Family& family = family_of(form.law);
    const auto& [first, second] = family.parameters;
    fail("needs finite parameters with ", family.requirement, ", but got ", first.name, "=",
         params.a, second.name != nullptr ? cat(" and ", second.name, "=", params.b) : "");
  }
  form.is_like ? x.output(x.shape(0)) : x.generate(params.shape, params.dtype, params.ctx);
}

Gradient no_gradient_flows(const SamplerKernels& kernels) {
  return {.kernel = kernels.zero_gradients,
          .reads = {.out_grads = false},
          .accuracy = Accuracy::exact()};
}

Op sampler(Law law, const std::string& name, const std::string& help) {
  Op op(name, "random", help);
  if (law == Law::uniform)
    op.differs("Rounding never takes a draw to the upper bound, as it may in MXNet.");
  op.random()
      .on_gpu()
      .flops(flops_per_output(family_of(law).flops))
      .accuracy(Accuracy::elementwise());
  return op;
}

Op scalar_sampler(const ScalarForm& form, const SamplerKernels& kernels) {
  const Family& family = family_of(form.law);
  const std::string name = cat("random_", family.name);
  const std::string help = cat("Draws from ", family.description);
  Op op = form.is_like
              ? sampler(form.law, cat("_", name, "_like"), help + ", in the shape of data.")
              : sampler(form.law, name, help + ".");
  if (form.is_like) {
    op.input({.name = "data", .help = "Gives the shape and the dtype.", .shape_only = true})
        .gradient(no_gradient_flows(kernels));
  } else {
    op.alias("_" + name).dtype_param("dtype");
    if (form.law == Law::uniform || form.law == Law::normal) op.alias(family.name);
  }
  op.def().params = form.schema();
  const auto with_batch = [&form](void (*action)(Call&, const Batch&)) {
    return [&form, action](Call& call) {
      const ScalarParams& params = form.read(call.params());
      std::array values = {params.a, params.b};
      action(call, single_run(form.law, values, call.out[0]));
    };
  };
  op.infer([&form](Inference& x) { infer_scalar(form, x); })
      .kernel(with_batch(kernels.draw))
      .judge({.kind = "distribution",
              .check = with_batch([](Call& call, const Batch& batch) {
                judge_draws(batch, "output", {call.data_dtype, call.data_dtype});
              })});
  return op;
}

struct TensorParams {
  std::optional<Tuple> shape = Tuple();
  std::optional<DType> dtype;

  static void describe(Fields<TensorParams>& f) {
    f.add("shape", &TensorParams::shape, "The shape of the draws from each distribution.")
        .at_least(0);
    f.add("dtype", &TensorParams::dtype, kDTypeHelp);
  }

  DType result_dtype() const { return dtype.value_or(DType::float32); }
};

void infer_tensor(Inference& x) {
  const auto& params = x.params<TensorParams>();
  if (!is_floating(params.result_dtype())) {
    fail<Unsupported>("dtype is ", params.result_dtype(), ", but must be one of ", kFloats);
  }
  if (x.input_count() > 1) x.expect_shape(1, x.shape(0));
  x.output(with_draws(x.shape(0), params.shape), params.result_dtype());
}

Batch batch_of(Law law, const Call& call) {
  return {law, {call.in[0], call.in.size() > 1 ? call.in[1] : Tensor()}, call.out[0]};
}

Op tensor_sampler(Law law, const SamplerKernels& kernels) {
  const Family& family = family_of(law);
  const std::string name = cat("sample_", family.name);
  Op op = sampler(law, name,
                  cat("For each element of the inputs, draws from ", family.description,
                      ". Parameters outside their range give NaN."));
  for (const Parameter& parameter : family.parameters) {
    if (parameter.name == nullptr) continue;
    op.input({.name = parameter.tensor_name, .help = parameter.help, .domain = parameter.domain});
  }
  op.alias("_" + name)
      .params<TensorParams>()
      .dtypes(kNumbers)
      .dtype_param("dtype")
      .infer(infer_tensor)
      .kernel([law, action = kernels.draw](Call& call) { action(call, batch_of(law, call)); })
      .gradient(no_gradient_flows(kernels))
      .judge({.kind = "distribution", .check = [law](Call& call) {
                judge_draws(batch_of(law, call), "output",
                            {call.data_dtype, call.params<TensorParams>().result_dtype()});
              }});
  return op;
}

template <Law... kLaws>
std::vector<Op> samplers_of(const SamplerKernels& kernels) {
  std::vector<Op> ops;
  for (const ScalarForm* form : {&kScalarForm<kLaws, false>..., &kScalarForm<kLaws, true>...}) {
    // MXNet has no such form of the binomial sampler.
    if (!form->is_like || form->law != Law::binomial) ops.push_back(scalar_sampler(*form, kernels));
  }
  for (const Law law : {kLaws...}) ops.push_back(tensor_sampler(law, kernels));
  return ops;
}

void zero_gradients(Call& call) {
  for (const Tensor& gradient : call.in_grad) zero_tensor(gradient);
  call.impl = "memset";
}

}  // namespace

std::vector<Op> samplers(const SamplerKernels& kernels) {
  return samplers_of<Law::uniform, Law::normal, Law::exponential, Law::gamma, Law::poisson,
                     Law::negative_binomial, Law::generalized_negative_binomial, Law::binomial>(
      kernels);
}

OPPERF_OPERATORS(registry) {
  for (Op& op : samplers({draw, zero_gradients})) registry.add(std::move(op));
}

}  // namespace opperf::rng
