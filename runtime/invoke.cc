#include "runtime/invoke.h"

#include "runtime/autograd.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

/// The plans that this thread made last, since programs repeat their calls.
class RecentPlans {
 public:
  PlanPtr get(const OpDef& op, std::span<const Array> inputs, const ParamStrings& params) {
    uint64_t hash = reinterpret_cast<uintptr_t>(&op);
    const auto mix = [&](uint64_t value) { hash = (hash ^ value) * 0x9e3779b97f4a7c15U; };
    for (const Array& input : inputs) mix(input ? input.type().bytes() : 0);
    for (const auto& [key, text] : params) mix(std::hash<std::string>()(text));
    Entry& entry = entries_[hash >> (64 - kBits)];
    if (!entry.serves(op, inputs, params))
      entry = {plan_call(op, inputs, params), params, is_numpy_shape()};
    return entry.plan;
  }

 private:
  static constexpr int kBits = 8;
  struct Entry {
    PlanPtr plan;
    ParamStrings params;
    bool is_numpy = false;

    bool serves(const OpDef& op, std::span<const Array> inputs, const ParamStrings& given) const {
      if (!plan || plan->op != &op || plan->in.size() != inputs.size()) return false;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i] || inputs[i].type() != plan->in[i]) return false;
      }
      return given == params && is_numpy == is_numpy_shape();
    }
  };

  std::vector<Entry> entries_ = std::vector<Entry>(size_t{1} << kBits);
};

PlanPtr plan_for(const OpDef& op, std::span<const Array> inputs, const ParamStrings& params,
                 std::span<const Array> outputs) {
  if (inputs.empty() && !outputs.empty() && outputs[0]) {
    return plan_call(op, inputs, params, {outputs[0].shape(), outputs[0].dtype()});
  }
  // Outside code keeps the state of one call in its plan.
  if (op.is_foreign) return plan_call(op, inputs, params);
  thread_local RecentPlans recent;
  return recent.get(op, inputs, params);
}

}  // namespace

PlanPtr plan_call(const OpDef& op, std::span<const Array> inputs, const ParamStrings& params,
                  const PartialType& result) {
  std::vector<PartialType> types;
  types.reserve(inputs.size());
  for (const Array& input : inputs) {
    if (!input) fail(op.name, ": input ", types.size(), " is a null array");
    types.push_back({input.shape(), input.dtype(), input.type().storage});
  }
  return std::make_shared<Plan>(
      make_plan(op, parse_params(op, params, inputs.size()), types, result));
}

std::vector<Array> invoke_on(const OpDef& op, std::span<const Array> inputs,
                             const ParamStrings& params, std::span<const Array> outputs) {
  const PlanPtr plan = plan_for(op, inputs, params, outputs);
  const size_t visible = plan->visible_outputs();
  if (!outputs.empty() && outputs.size() != visible) {
    fail(op.name, ": has ", visible, visible == 1 ? " output" : " outputs", ", but got ",
         outputs.size(), " arrays to write to");
  }
  std::vector<Array> results = autograd::execute_recorded(plan, inputs, outputs);
  results.resize(visible);
  return results;
}

std::vector<Array> invoke(const OpDef& op, const std::vector<Array>& inputs,
                          const ParamStrings& params, const std::vector<Array>& outputs) {
  return invoke_on(op, inputs, params, outputs);
}

std::vector<Array> invoke(std::string_view name, const std::vector<Array>& inputs,
                          const ParamStrings& params, const std::vector<Array>& outputs) {
  return invoke_on(Registry::global().at(name), inputs, params, outputs);
}

}  // namespace opperf
