#include "bench/problem/case_plan.h"

#include <algorithm>

#include "bench/operands/inputs.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

constexpr size_t kMostInputsSpeltOut = 16;

/// The number in a name such as `args2`; `args` alone is 0.
std::optional<size_t> variadic_index(const InputSpec& input, std::string_view key) {
  if (!input.variadic || !key.starts_with(input.name)) return std::nullopt;
  const std::string_view digits = key.substr(input.name.size());
  if (digits.size() > 6 || digits.find_first_not_of("0123456789") != std::string_view::npos)
    return std::nullopt;
  return digits.empty() ? 0 : parse_integer(digits);
}

/// How many variadic inputs the request speaks of.
size_t inputs_named(const CaseRequest& request) {
  size_t count = 1;
  for (const GivenInput& given : request.inputs) {
    for (const InputSpec& input : request.op->inputs) {
      count = std::max(count, variadic_index(input, given.name).value_or(0) + 1);
    }
  }
  return count;
}

size_t position_of(const OpDef& op, const std::vector<const InputSpec*>& specs,
                   const std::string& key) {
  if (specs.empty()) fail(op.name, ": takes no inputs");
  if (key.empty()) return 0;
  for (const InputSpec& input : op.inputs) {
    const std::optional<size_t> index = variadic_index(input, key);
    if (!index && key != input.name) continue;
    const auto first = std::find(specs.begin(), specs.end(), &input);
    if (first == specs.end()) continue;
    size_t position = first - specs.begin();
    if (key == input.name) return position;
    if (index > 0) position += *index * (std::find(first + 1, specs.end(), &input) - first);
    if (position < specs.size() && key == input_name(specs, position)) return position;
  }
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) names.push_back(input_name(specs, i));
  fail(op.name, ": has no input ", in_quotes(key), " with these parameters; it has ",
       join(names, ", "));
}

Params params_in(DType dtype, const CaseRequest& request) {
  const OpDef& op = *request.op;
  ParamStrings strings = request.params;
  if (const ParamSpec* spec = op.params.find(op.dtype_param)) {
    const std::vector<std::string>& choices = spec->choices;
    if (!choices.empty() && std::count(choices.begin(), choices.end(), to_text(dtype)) == 0)
      fail<Unsupported>(op.name, ": does not take ", dtype, "; it takes ", join(choices, ", "));
    strings.emplace_back(spec->name, to_text(dtype));
  }
  return parse_params(op, strings, inputs_named(request));
}

/// Gives index inputs a wider dtype where theirs cannot tell all positions apart, as float16
/// cannot beyond 2048, if the operator allows it.
Plan with_exact_indices(Plan plan, std::vector<PartialType> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Domain domain = plan.domain(i);
    if (inputs[i].dtype || !domain.strict || holds_every_value(plan.in[i].dtype, domain)) continue;
    for (const DType wider : {DType::float32, DType::int32, DType::int64}) {
      if (!holds_every_value(wider, domain)) continue;
      inputs[i].dtype = wider;
      try {
        plan = make_plan(*plan.op, plan.params, inputs);
        break;
      } catch (const Error&) {
        inputs[i].dtype.reset();
      }
    }
  }
  return plan;
}

std::optional<Plan> try_plan(DType dtype, const CaseRequest& request) {
  try {
    return plan_in(dtype, request);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

bool names_input(const OpDef& op, std::string_view key) {
  return std::any_of(op.inputs.begin(), op.inputs.end(), [&](const InputSpec& input) {
    return key == input.name || variadic_index(input, key).has_value();
  });
}

Plan plan_in(DType dtype, const CaseRequest& request) {
  const OpDef& op = *request.op;
  const Params params = params_in(dtype, request);
  const std::vector<const InputSpec*> specs = inputs_of(op, params, inputs_named(request));
  std::vector<PartialType> inputs;
  inputs.reserve(specs.size());
  for (const InputSpec* spec : specs) inputs.push_back({std::nullopt, spec->dtype});
  // The case's dtype must show somewhere, so only a parameter can relieve the leading input of it.
  const bool leads = op.leading_input < inputs.size() &&
                     (op.dtype_param.empty() || !inputs[op.leading_input].dtype);
  if (leads) inputs[op.leading_input].dtype = dtype;
  for (const GivenInput& given : request.inputs) {
    const size_t position = position_of(op, specs, given.name);
    if (inputs[position].shape)
      fail(op.name, ": the shape of ", input_name(specs, position), " is given twice");
    inputs[position].shape = given.shape;
    if (given.sparsity) inputs[position].storage = given.sparsity->storage();
    if (!given.dtype) continue;
    if (position == op.leading_input && op.dtype_param.empty() && given.dtype != dtype) {
      fail(op.name, ": ", input_name(specs, position),
           " has the dtype of the case; set that in place of its own");
    }
    inputs[position].dtype = given.dtype;
  }
  return with_exact_indices(make_plan(op, params, inputs), inputs);
}

std::optional<Sparsity> sparsity_of(const Plan& plan, const CaseRequest& request, size_t input) {
  for (const GivenInput& given : request.inputs) {
    if (given.sparsity && position_of(*plan.op, plan.input_specs, given.name) == input)
      return given.sparsity;
  }
  return std::nullopt;
}

Tuple strides_of(const Plan& plan, const CaseRequest& request, size_t input) {
  for (const GivenInput& given : request.inputs) {
    if (!given.strides.empty() && position_of(*plan.op, plan.input_specs, given.name) == input)
      return given.strides;
  }
  return {};
}

std::string file_of(const Plan& plan, const CaseRequest& request, size_t input) {
  for (const GivenInput& given : request.inputs) {
    if (!given.file.empty() && position_of(*plan.op, plan.input_specs, given.name) == input)
      return given.file;
  }
  return "";
}

std::vector<DType> dtypes_to_try(const OpDef& op) {
  using enum DType;
  std::vector<DType> dtypes = {float32, float64, float16, bfloat16,      int32,      int64,
                               int8,    uint8,   boolean, float8_e4m3fn, float8_e5m2};
  if (op.dtype_param.empty() && op.leading_input < op.inputs.size()) {
    if (const std::optional<DType> declared = op.inputs[op.leading_input].dtype)
      dtypes.insert(dtypes.begin(), *declared);
  }
  return dtypes;
}

std::vector<GivenInput> identifying_inputs(const Plan& plan, DType dtype,
                                           const CaseRequest& request) {
  const size_t count = plan.in.size();
  CaseRequest spelt = request;
  spelt.inputs.clear();
  for (size_t i = 0; i < count; ++i) {
    spelt.inputs.push_back({plan.input_name(i),
                            plan.in[i].shape,
                            {},
                            sparsity_of(plan, request, i),
                            strides_of(plan, request, i),
                            file_of(plan, request, i)});
  }
  if (std::any_of(request.inputs.begin(), request.inputs.end(),
                  [](const GivenInput& given) { return given.dtype.has_value(); })) {
    const std::optional<Plan> usual = try_plan(dtype, spelt);
    for (size_t i = 0; i < count; ++i) {
      if (!usual || usual->in[i].dtype != plan.in[i].dtype)
        spelt.inputs[i].dtype = plan.in[i].dtype;
    }
  }
  const ParamSpec* counter = plan.op->params.find(plan.op->count_param);
  if (count <= kMostInputsSpeltOut || counter == nullptr) return spelt.inputs;

  if (!spelt.has_param(counter->name))
    spelt.params.emplace_back(counter->name, ParamSchema::spell(*counter, plan.params));
  const std::vector<GivenInput> all = std::exchange(spelt.inputs, {});
  for (size_t next = 0; next < count;) {
    spelt.inputs.push_back(all[next++]);
    const std::optional<Plan> inferred = try_plan(dtype, spelt);
    while (inferred && next < count && inferred->in[next] == plan.in[next] && !all[next].sparsity &&
           all[next].strides.empty() && all[next].file.empty())
      ++next;
  }
  const std::optional<Plan> again = try_plan(dtype, spelt);
  return again && again->in == plan.in ? spelt.inputs : all;
}

}  // namespace opperf::bench
