#include "tests/support/arrays.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ops/common/simd.h"
#include "runtime/autograd.h"
#include "runtime/judge.h"
#include "runtime/profiler.h"
#include "runtime/reference.h"
#include "runtime/registry.h"

namespace opperf::test {
namespace {

constexpr RunMode kTraining{.training = true};
/// Every evaluation of a random operator starts from it, so that all see the same numbers.
constexpr uint64_t kSeed = 7;

testing::AssertionResult near_at_scale(const Values& actual, const Values& expected,
                                       double tolerance, double scale) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, expected " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (std::isfinite(e) && std::abs(a - e) <= tolerance * std::max(scale, std::abs(e))) continue;
    return testing::AssertionFailure() << cat("element ", i, " is ", a, ", expected ", e);
  }
  return testing::AssertionSuccess();
}

double typical_size(const Values& values) {
  double sum = 0;
  for (const double value : values) sum += std::isfinite(value) ? std::abs(value) : 0;
  return values.empty() ? 0 : sum / static_cast<double>(values.size());
}

std::vector<Array> copies(const std::vector<Array>& arrays) {
  std::vector<Array> result;
  result.reserve(arrays.size());
  for (const Array& source : arrays) result.push_back(source.copy_to(source.device()));
  return result;
}

Array poisoned(const TensorType& type) {
  return Array::from_values(type, Values(type.size(), kNan));
}

std::vector<Array> random_out_grads(const Plan& plan) {
  std::vector<Array> out_grads;
  for (size_t i = 0; i < plan.differentiable_outputs(); ++i) {
    out_grads.push_back(random_array(plan.out[i], Domain::uniform(-1, 2), 100 + i));
  }
  return out_grads;
}

std::vector<Tensor> tensors_of(const std::vector<Array>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const Array& member : arrays) {
    if (member) member.wait();
    tensors.push_back(member ? member.tensor() : Tensor());
  }
  return tensors;
}

ParamStrings with_dtype(const OpDef& op, ParamStrings params, DType dtype) {
  const auto names_it = [&](const auto& given) { return given.first == op.dtype_param; };
  if (!op.dtype_param.empty() && std::none_of(params.begin(), params.end(), names_it))
    params.emplace_back(op.dtype_param, to_text(dtype));
  return params;
}

}  // namespace

Array array(const Shape& shape, const Values& values, DType dtype) {
  return Array::from_values({shape, dtype}, values);
}

Array counting(const Shape& shape, DType dtype) {
  Values values(shape.size());
  std::iota(values.begin(), values.end(), 0.0);
  return array(shape, values, dtype);
}

Array vector(const Values& values, DType dtype) {
  return array({std::ssize(values)}, values, dtype);
}

Array random_array(const TensorType& type, const Domain& domain, uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> unit;
  Values values(type.size());
  for (double& value : values) {
    value = domain.low + (domain.high - domain.low) * unit(engine);
    if (domain.kind == Domain::Kind::normal) value = normal(engine);
    if (domain.kind == Domain::Kind::nonzero && unit(engine) < 0.5) value = -value;
    if (domain.kind == Domain::Kind::integers) value = std::round(value);
    if (unit(engine) < domain.zero_share) value = 0;
    if (unit(engine) < domain.nan_share) value = kNan;
  }
  return Array::from_values(type, values);
}

std::vector<Array> run_all(std::string_view op, const std::vector<Array>& inputs,
                           const ParamStrings& params) {
  const OpDef& def = Registry::global().at(op);
  const Device device = device_for(def);
  // Autograd does not see copies between devices.
  if (!device.is_gpu() || autograd::is_recording()) return invoke(op, inputs, params);
  const PlanPtr plan = plan_call(def, inputs, params);
  const std::vector<Array> moved = placed(inputs, device);
  std::vector<Array> outputs;
  for (size_t i = 0; i < plan->visible_outputs(); ++i) outputs.emplace_back(plan->out[i], device);
  outputs = placed(invoke(op, moved, params, outputs), Device::cpu());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan->input_specs[i]->updated) moved[i].copy_into(inputs[i]);
  }
  return outputs;
}

Array run(std::string_view op, const std::vector<Array>& inputs, const ParamStrings& params) {
  return run_all(op, inputs, params)[0];
}

std::vector<Values> gradients(std::string_view op, const std::vector<Array>& inputs,
                              const ParamStrings& params, const Array& out_grad) {
  const Device device = device_for(Registry::global().at(op));
  const std::vector<Array> variables = placed(copies(inputs), device);
  for (const Array& variable : variables) {
    if (is_floating(variable.dtype())) autograd::attach_gradient(variable);
  }
  const autograd::Record record;
  autograd::backward({run(op, variables, params)}, placed({&out_grad, 1}, device));
  std::vector<Values> result;
  for (const Array& variable : variables) {
    const Array gradient = autograd::gradient_of(variable);
    result.push_back(gradient ? gradient.values() : Values());
  }
  return result;
}

testing::AssertionResult near(const Values& actual, const Values& expected, double tolerance) {
  return near_at_scale(actual, expected, tolerance, 1);
}

testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view part) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (message.find(part) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::vector<Array> inputs_for(std::string_view op, const std::vector<Shape>& shapes,
                              const ParamStrings& params, DType dtype) {
  const OpDef& def = Registry::global().at(op);
  const Params parsed = parse_params(def, with_dtype(def, params, dtype), shapes.size());
  std::vector<PartialType> known;
  for (const InputSpec* spec : inputs_of(def, parsed, shapes.size())) {
    known.push_back({std::nullopt, spec->dtype});
  }
  if (!known.empty() && (def.dtype_param.empty() || !known.at(def.leading_input).dtype))
    known.at(def.leading_input).dtype = dtype;
  for (size_t i = 0; i < shapes.size(); ++i) known.at(i).shape = shapes[i];
  const Plan plan = make_plan(def, parsed, known);
  std::vector<Array> inputs;
  for (size_t i = 0; i < plan.in.size(); ++i) {
    inputs.push_back(random_array(plan.in[i], plan.domain(i), i + 1));
    if (const Shaping& shaping = plan.input_specs[i]->shaping; shaping.apply) {
      Values values = inputs[i].values();
      shaping.apply(plan, values);
      inputs[i] = Array::from_values(plan.in[i], values);
    }
  }
  return inputs;
}

testing::AssertionResult gradient_matches_differences(std::string_view op,
                                                      const std::vector<Shape>& shapes,
                                                      const ParamStrings& params) {
  const std::vector<Array> inputs = inputs_for(op, shapes, params, DType::float64);
  const OpDef& def = Registry::global().at(op);
  const PlanPtr plan = plan_call(def, inputs, with_dtype(def, params, DType::float64));
  const std::vector<Array> out_grads = random_out_grads(*plan);
  const auto outputs_at = [&](size_t input, const Values& values) {
    std::vector<Array> moved = copies(inputs);
    moved[input] = Array::from_values(plan->in[input], values);
    seed_random(kSeed);
    return execute(plan, moved, {}, kTraining);
  };
  // Subtracting before summing keeps one large output from drowning the change in another.
  const auto weighted_change = [&](const std::vector<Array>& above,
                                   const std::vector<Array>& below) {
    double sum = 0;
    for (size_t i = 0; i < out_grads.size(); ++i) {
      const Values change = invoke("elemwise_sub", {above[i], below[i]})[0].values();
      sum += std::inner_product(change.begin(), change.end(), out_grads[i].values().begin(), 0.0);
    }
    return sum;
  };
  Reference reference(*plan, true);
  seed_random(kSeed);
  reference.forward(inputs);
  const std::vector<Array> analytic = reference.backward(out_grads);
  for (size_t input = 0; input < inputs.size(); ++input) {
    // A step would carry an index to another element.
    const Domain domain = plan->domain(input);
    if (!analytic[input] || (domain.strict && domain.kind == Domain::Kind::integers)) continue;
    constexpr double kStep = 1e-6;
    Values values = inputs[input].values();
    Values numeric;
    for (double& value : values) {
      const double original = value;
      value = original + kStep;
      const std::vector<Array> above = outputs_at(input, values);
      value = original - kStep;
      numeric.push_back(weighted_change(above, outputs_at(input, values)) / (2 * kStep));
      value = original;
    }
    if (auto result = near(analytic[input].values(), numeric, 1e-6); !result) {
      return result << " in the gradient of " << plan->input_name(input) << " of " << op;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_reference(std::string_view op, const std::vector<Array>& inputs,
                                           const ParamStrings& params, double tolerance) {
  const PlanPtr plan = plan_call(Registry::global().at(op), inputs, params);
  bool differentiable = false;
  for (size_t i = 0; i < inputs.size(); ++i) differentiable |= plan->has_gradient(i);
  const std::vector<Array> out_grads = random_out_grads(*plan);
  Reference reference(*plan, true);
  seed_random(kSeed);
  const std::vector<Array> outputs = reference.forward(inputs);
  const std::vector<Array> in_grads =
      differentiable ? reference.backward(out_grads) : std::vector<Array>();

  testing::AssertionResult verdict = testing::AssertionSuccess();
  const Device device = device_for(*plan->op);
  // In float64 the CPU's kernel is the reference itself, while a GPU's adds in another order.
  if (device.is_gpu()) tolerance = std::max(tolerance, 1e-12);
  const auto where = [&] {
    return cat(" of ", op, " for ", inputs.empty() ? plan->out[0] : plan->in[0], " on ",
               device.is_gpu() ? "the GPU" : simd::active_name());
  };
  const auto compare = [&](const char* what, const std::vector<Array>& got,
                           const std::vector<Array>& want) {
    for (size_t i = 0; i < want.size() && verdict; ++i) {
      if (!want[i]) continue;
      const Values exact = want[i].values();
      const Values expected = Array::from_values(got[i].type(), exact).values();
      verdict = near_at_scale(got[i].values(), expected, tolerance, typical_size(expected));
      if (!verdict) verdict << cat(" in ", what, " ", i, where());
    }
  };
  const auto is_judged = [&](Pass pass, const Operands& operands) {
    const auto objection = find_objection(*plan, pass, operands, {kSeed, 0});
    if (objection && verdict) verdict = testing::AssertionFailure() << *objection << where();
    return judge_of(*plan, pass) != nullptr;
  };
  for_each_simd_target([&] {
    const std::vector<Array> placed_inputs = placed(copies(inputs), device);
    std::vector<Array> own_outputs;
    for (const TensorType& type : plan->out) own_outputs.push_back(poisoned(type));
    const std::vector<Array> placed_outputs = placed(own_outputs, device);
    seed_random(kSeed);
    execute(plan, placed_inputs, placed_outputs, kTraining);
    const std::vector<Array> own_inputs = placed(placed_inputs, Device::cpu());
    own_outputs = placed(placed_outputs, Device::cpu());
    Operands operands{tensors_of(own_inputs), tensors_of(own_outputs), tensors_of(out_grads)};
    if (!is_judged(Pass::forward, operands)) {
      compare("output", own_outputs, outputs);
      compare("input", own_inputs, reference.inputs());
    }
    if (!differentiable) return;
    std::vector<Array> own_grads(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (plan->has_gradient(i)) own_grads[i] = poisoned(plan->in[i]);
    }
    own_grads = placed(own_grads, device);
    execute_backward(plan, placed(out_grads, device), placed_inputs, placed_outputs, own_grads,
                     kTraining);
    own_grads = placed(own_grads, Device::cpu());
    operands.in_grad = tensors_of(own_grads);
    if (!is_judged(Pass::backward, operands)) compare("gradient", own_grads, in_grads);
  });
  return verdict;
}

void for_each_simd_target(const std::function<void()>& action) {
  if (tests_gpu()) return action();
  const simd::Target before = simd::active();
  for (const simd::Target target : simd::available()) {
    SCOPED_TRACE(simd::name(target));
    simd::set_active(target);
    action();
  }
  simd::set_active(before);
}

std::string impl_of(std::string_view op, const std::vector<Array>& inputs,
                    const ParamStrings& params) {
  Profiler profiler;
  invoke(op, inputs, params);
  return profiler.take().at(0).impl;
}

}  // namespace opperf::test
