#include "bench/problem/problem_case.h"

#include <algorithm>

#include "bench/operands/layout.h"
#include "bench/problem/selection.h"
#include "runtime/judge.h"

namespace opperf::bench {
namespace {

ParamStrings pairs_of(const Json& json) {
  ParamStrings pairs;
  for (const Json& pair : json) pairs.emplace_back(pair.at(0), pair.at(1));
  return pairs;
}

TensorType type_of(const Json& tensor) {
  const auto extents = tensor.at("shape").get<std::vector<int64_t>>();
  TensorType type{Shape(extents), parse_dtype(tensor.at("dtype").get<std::string>())};
  type.shape.validate();
  return type;
}

FlopCount counted(const Json& flops) {
  return [count = flops.get<double>()](const Plan& /*plan*/) { return count; };
}

void add_signature(const Json& surveyed, Problem& problem, Case& chosen) {
  OpDef& op = problem.op;
  op.outputs.clear();
  std::optional<size_t> leader;
  for (const Json& input : surveyed.at("inputs")) {
    const TensorType& type = chosen.plan.in.emplace_back(type_of(input));
    if (!leader && type.dtype == chosen.dtype) leader = op.inputs.size();
    op.inputs.push_back({.name = input.at("name"),
                         .differentiable = input.at("gradient"),
                         .updated = input.at("updated")});
    chosen.request.inputs.push_back({.name = input.at("name"),
                                     .shape = type.shape,
                                     .strides = input.at("strides").get<Tuple>()});
    problem.may_change.push_back(input.at("role") == "value");
  }
  for (const Json& output : surveyed.at("outputs")) {
    chosen.plan.out.push_back(type_of(output));
    op.outputs.push_back({output.at("name"), output.at("gradient")});
  }
  for (const InputSpec& input : op.inputs) chosen.plan.input_specs.push_back(&input);
  op.leading_input = leader.value_or(0);
  op.is_random = surveyed.at("is_random");
  op.flops = counted(surveyed.at("flops"));
  if (std::ranges::none_of(op.inputs, &InputSpec::differentiable)) return;
  op.gradient = {.kernel = [](Call& /*call*/) {},
                 .reads = {.inputs = Positions::all()},
                 .flops = counted(surveyed.at("backward_flops"))};
}

/// The operator gets the problem's tensors in their order, and its numbers by their names.
Case builtin_for(const std::string& call, const Problem& problem, const Case& chosen) {
  CaseRequest request = looks_like_id(call) ? parse_id(call) : CaseRequest{&resolve_name(call)};
  const OpDef& op = *request.op;
  for (const auto& [key, text] : problem.numbers) {
    if (op.params.find(key) == nullptr) fail(op.name, " has no parameter ", key);
    request.params.emplace_back(key, text);
  }
  const Plan& own = chosen.plan;
  const Plan plan = make_plan(op, parse_params(op, request.params, own.in.size()), own.in);
  request.dtype = plan.dtype();
  for (size_t i = 0; i < plan.in.size(); ++i)
    request.inputs.push_back({plan.input_name(i), plan.in[i].shape, plan.in[i].dtype});
  if (plan.visible_outputs() != own.out.size())
    fail(op.name, " has ", plan.visible_outputs(), " outputs, and not ", own.out.size());
  for (size_t i = 0; i < own.out.size(); ++i) {
    const bool is_scalar = plan.out[i].size() == 1 && own.out[i].size() == 1;
    if (plan.out[i].dtype != own.out[i].dtype ||
        (plan.out[i].shape != own.out[i].shape && !is_scalar))
      fail(op.name, " gives ", plan.out[i], ", and not ", own.out[i]);
  }
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (own.has_gradient(i) &&
        (!plan.has_gradient(i) ||
         own.differentiable_outputs() < std::min(own.out.size(), plan.differentiable_outputs())))
      fail(op.name, " lacks a gradient that the reference has; give --pass forward");
    if (plan.input_specs[i]->updated != own.input_specs[i]->updated)
      fail(op.name, " and the reference do not write to the same inputs");
  }
  return make_case(request);
}

/// An operator's hidden outputs need their places too.
void adopt_outputs(const Plan& builtin, Problem& problem, Plan& plan) {
  for (size_t i = plan.out.size(); i < builtin.out.size(); ++i) {
    problem.op.outputs.push_back({builtin.output_name(i), i < builtin.differentiable_outputs(),
                                  [](const Params& /*params*/) { return false; }});
  }
  plan.out = builtin.out;
}

}  // namespace

Case problem_case(const Json& surveyed, const std::string& name, const std::string& stands_for,
                  Problem problem) {
  const auto own = std::make_shared<Problem>(std::move(problem));
  own->op.name = name;
  own->op.category = "problem";
  Case chosen{.request = {&own->op},
              .plan = {&own->op},
              .params = pairs_of(surveyed.at("sizes")),
              .passes = surveyed.value("forward_only", true) ? Passes::forward : Passes::both,
              .problem = own};
  const std::string dtype = surveyed.at("dtype");
  std::vector<std::string> sizes;
  for (const auto& [key, text] : chosen.params) sizes.push_back(cat(key, "=", text));
  chosen.id = cat(name, "(", join(sizes, ","), ")/", dtype);
  chosen.dtype = parse_dtype(dtype);
  if (surveyed.contains("shrunk_from")) own->shrunk_from = surveyed["shrunk_from"];
  if (surveyed.contains("status")) {
    own->refusal = reports::status_named(surveyed["status"].get<std::string>())
                       .value_or(reports::Status::error);
    chosen.unsupported = surveyed.at("reason");
    return chosen;
  }
  own->facts = surveyed.at("facts");
  own->numbers = pairs_of(surveyed.at("numbers"));
  own->notes = surveyed.at("notes").get<std::vector<std::string>>();
  own->largest_bytes = surveyed.at("largest_bytes");
  add_signature(surveyed, *own, chosen);
  try {
    own->builtin = builtin_for(stands_for.empty() ? name : stands_for, *own, chosen);
    adopt_outputs(own->builtin->plan, *own, chosen.plan);
  } catch (const Error& error) {
    own->no_builtin = error.what();
  }
  return chosen;
}

}  // namespace opperf::bench
