#include "tools/cli/operator_text.h"

#include "runtime/text.h"

namespace opperf::tools {

std::vector<std::string> traits_of(const InputSpec& input) {
  std::vector<std::string> traits;
  if (input.variadic) traits.emplace_back("any number");
  if (input.present) traits.emplace_back("optional");
  if (input.updated) traits.emplace_back("updated in place");
  if (!input.differentiable) traits.emplace_back("no gradient");
  return traits;
}

std::vector<std::string> traits_of(const ParamSpec& spec, const ParamSchema& schema) {
  std::vector<std::string> traits = {spec.choices.empty() ? spec.type : join(spec.choices, " | ")};
  if (spec.minimum) traits.push_back(cat("at least ", *spec.minimum));
  if (spec.maximum) traits.push_back(cat("at most ", *spec.maximum));
  const std::string value = schema.spell_default(spec);
  traits.push_back(spec.is_required ? "required"
                                    : cat("default ", value.empty() ? "empty" : value));
  return traits;
}

std::string outputs_text(const OpDef& op) {
  std::vector<std::string> names;
  names.reserve(op.outputs.size());
  for (const OutputSpec& output : op.outputs)
    names.push_back(output.name + (output.visible ? " (may be hidden)" : ""));
  if (names.empty()) return "none";
  return cat(join(names, ", "), op.output_per_input ? "; one for each input" : "",
             op.output_count ? "; parameters decide how many" : "");
}

}  // namespace opperf::tools
