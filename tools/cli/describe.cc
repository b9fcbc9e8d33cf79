// `opperf describe`.
#include <fmt/format.h>

#include "bench/operands/layout.h"
#include "bench/problem/case_list.h"
#include "reports/units.h"
#include "tools/cli/console.h"
#include "tools/cli/operator_text.h"

namespace opperf::tools {
namespace {

std::string entry(const std::string& name, const std::string& text) {
  return fmt::format("  {:20} {}\n", name, text);
}

std::string accuracy_text(const Accuracy& accuracy) {
  if (accuracy.kind == Accuracy::Kind::exact) return "exact";
  const std::string ulps =
      cat(accuracy.ulps, " ulp",
          accuracy.float64_ulps > 0 ? cat(" (", accuracy.float64_ulps, " in float64)") : "");
  if (accuracy.kind == Accuracy::Kind::summed) return ulps + ", scaled to the terms summed";
  return cat(ulps, accuracy.floor > 0 ? cat(" of the result or of ", accuracy.floor) : "");
}

std::string check_text(const Accuracy& accuracy, const Judge& judge) {
  if (!judge.check) return accuracy_text(accuracy);
  return cat("by its ", judge.kind,
             judge.applies ? cat(", or with other parameters ", accuracy_text(accuracy)) : "");
}

std::string inputs_text(const OpDef& op) {
  std::string text = op.inputs.empty() ? "" : "\nInputs\n";
  for (const InputSpec& input : op.inputs) {
    std::vector<std::string> traits = {input.domain_for ? "values depend on the case"
                                                        : to_text(input.domain)};
    if (input.shaping.apply) traits.push_back(input.shaping.description);
    if (input.dtype) traits.push_back(to_text(*input.dtype));
    for (std::string& trait : traits_of(input)) traits.push_back(std::move(trait));
    text += entry(input.name, input.help) + entry("", join(traits, "; "));
  }
  return text;
}

std::string params_text(const OpDef& op) {
  std::string text = op.params.specs().empty() ? "" : "\nParameters\n";
  for (const ParamSpec& spec : op.params.specs()) {
    std::vector<std::string> traits = traits_of(spec, op.params);
    if (!spec.timed_values.empty()) traits.push_back("timed at " + join(spec.timed_values, ", "));
    text += entry(spec.name, spec.help) + entry("", join(traits, "; "));
  }
  return text;
}

std::string cost_text(const Plan& plan, Pass pass) {
  const auto is_sparse = [](const TensorType& type) { return type.storage != Storage::dense; };
  if (std::ranges::any_of(plan.in, is_sparse) || std::ranges::any_of(plan.out, is_sparse))
    return "counted from the stored elements when it runs";
  const Cost cost = plan.cost(pass);
  return fmt::format("{}, {:.4g} FLOP", reports::bytes_text(static_cast<double>(cost.bytes)),
                     cost.flops);
}

}  // namespace

int describe_command(const std::string& name, const std::string& suite) {
  const bool is_id = bench::looks_like_id(name);
  const bench::Notify notify = say;
  const OpDef& op = is_id ? *bench::parse_id(name).op : bench::resolve_name(name, notify);
  const std::vector<bench::Case> cases = bench::list_cases(
      {.selection = {.names = {is_id ? name : op.name}}}, bench::load_suite(suite), say);

  std::string text = cat(op.name, ": ", op.help, "\n\n") + entry("category", op.category);
  if (!op.aliases.empty()) text += entry("aliases", join(op.aliases, ", "));
  if (!op.familiar_names.empty()) text += entry("also selected by", join(op.familiar_names, ", "));
  text += entry("devices", op.on_gpu ? "cpu, gpu" : "cpu") + entry("dtypes", to_text(op.dtypes));
  if (op.forward == nullptr) {
    text += entry("outputs", outputs_text(op));
    text += entry("shape class", op.shape_class) +
            entry("forward check", check_text(op.accuracy, op.judge));
    text += entry("backward check", op.has_gradient()
                                        ? check_text(op.gradient.accuracy, op.gradient.judge)
                                        : "no gradient");
  }
  text += inputs_text(op) + params_text(op);
  if (!op.differences.empty())
    text += cat("\nDifferences from MXNet\n  ", join(op.differences, "\n  "), "\n");
  text += is_id ? "\nCase\n" : cat("\nCases in ", suite, "\n");
  for (const bench::Case& listed : cases) {
    text += cat("  ", listed.id, listed.request.is_overhead ? "  (overhead)" : "", "\n      ",
                listed.unsupported.value_or("forward " + cost_text(listed.plan, Pass::forward)));
    if (!listed.unsupported && bench::has_backward(listed.plan))
      text += "; backward " + cost_text(listed.plan, Pass::backward);
    text += "\n";
  }
  print(text);
  return kExitDone;
}

}  // namespace opperf::tools
