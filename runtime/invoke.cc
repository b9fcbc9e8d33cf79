#include "runtime/invoke.h"

#include "runtime/autograd.h"
#include "runtime/registry.h"

namespace opperf {

PlanPtr plan_call(const OpDef& op, std::span<const Array> inputs, const ParamStrings& params) {
  std::vector<PartialType> types;
  types.reserve(inputs.size());
  for (const Array& input : inputs) {
    if (!input) fail(op.name, ": input ", types.size(), " is a null array");
    types.push_back({input.shape(), input.dtype()});
  }
  return std::make_shared<Plan>(make_plan(op, parse_params(op, params, inputs.size()), types));
}

std::vector<Array> invoke(const OpDef& op, const std::vector<Array>& inputs,
                          const ParamStrings& params, const std::vector<Array>& outputs) {
  const PlanPtr plan = plan_call(op, inputs, params);
  const size_t visible = plan->visible_outputs();
  if (!outputs.empty() && outputs.size() != visible) {
    fail(op.name, ": has ", visible, visible == 1 ? " output" : " outputs", ", but got ",
         outputs.size(), " arrays to write to");
  }
  std::vector<Array> results = autograd::execute_recorded(plan, inputs, outputs);
  results.resize(visible);
  return results;
}

std::vector<Array> invoke(std::string_view name, const std::vector<Array>& inputs,
                          const ParamStrings& params, const std::vector<Array>& outputs) {
  return invoke(Registry::global().at(name), inputs, params, outputs);
}

}  // namespace opperf
