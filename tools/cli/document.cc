// `opperf document`, which writes the operator reference.
#include <filesystem>
#include <map>

#include "reports/files.h"
#include "reports/markdown.h"
#include "runtime/registry.h"
#include "tools/cli/console.h"
#include "tools/cli/operator_text.h"

namespace opperf::tools {
namespace {

using reports::markdown_escaped;

constexpr const char* kNotice =
    "<!-- Written by `opperf document docs`. Change the declarations under ops/ instead. -->\n";

std::string code(const std::string& text) { return cat("`", text, "`"); }

std::string row(const std::string& name, const std::vector<std::string>& traits,
                const std::string& help) {
  return cat("| ", code(name), " | ", markdown_escaped(join(traits, "; ")), " | ",
             markdown_escaped(help), " |\n");
}

std::string arguments_table(const OpDef& op) {
  std::string rows;
  for (const InputSpec& input : op.inputs) {
    std::vector<std::string> traits = traits_of(input);
    traits.insert(traits.begin(), "input");
    rows += row(input.name, traits, input.help);
  }
  for (const ParamSpec& spec : op.params.specs())
    rows += row(spec.name, traits_of(spec, op.params), spec.help);
  return rows.empty() ? "" : "\n| Argument | Kind | Meaning |\n|---|---|---|\n" + rows;
}

std::string dtypes_text(const OpDef& op) {
  const std::map<std::string, std::string> groups = {{to_text(kFloats), "floating"},
                                                     {to_text(kNumbers), "all but bool and float8"},
                                                     {to_text(kAnyDType), "all but float8"},
                                                     {to_text(kStorable), "all"}};
  const auto group = groups.find(to_text(op.dtypes));
  return group != groups.end() ? group->second : to_text(op.dtypes);
}

std::string section(const OpDef& op) {
  std::string text = cat("\n## ", code(op.name), "\n\n", markdown_escaped(op.help), "\n\n");
  std::vector<std::string> aliases = op.aliases;
  for (std::string& alias : aliases) alias = code(alias);
  if (!aliases.empty()) text += cat("Aliases: ", join(aliases, ", "), ". ");
  text += cat("Outputs: ", markdown_escaped(outputs_text(op)), ". Dtypes: ", dtypes_text(op),
              ". Gradient: ", op.has_gradient() ? "yes" : "no", ".\n", arguments_table(op));
  if (!op.differences.empty()) text += "\nDifferences from MXNet 1.9.1:\n\n";
  for (const std::string& sentence : op.differences)
    text += cat("- ", markdown_escaped(sentence), "\n");
  return text;
}

}  // namespace

int document_command(const std::string& folder) {
  std::map<std::string, std::vector<const OpDef*>> categories;
  for (const OpDef* op : Registry::global().operators()) {
    if (op->forward == nullptr) categories[op->category].push_back(op);
  }
  std::filesystem::create_directories(folder + "/operators");
  std::string index = cat(
      kNotice, "# Operators\n\n",
      "Names and meanings are MXNet 1.9.1's; each entry says where it differs. The floating dtypes "
      "are\nfloat16, bfloat16, float32 and float64. An operator with a gradient also has a "
      "`_backward_` form.\n`opperf describe NAME` adds its input domains, accuracy and cases.\n\n"
      "| Category | Operators |\n|---|---|\n");
  for (const auto& [category, ops] : categories) {
    std::string page = cat(kNotice, "# Operators: ", category, "\n");
    std::vector<std::string> names;
    for (const OpDef* op : ops) {
      page += section(*op);
      names.push_back(code(op->name));
    }
    const std::string path = cat("operators/", category, ".md");
    reports::write_file(cat(folder, "/", path), page);
    index += cat("| [", category, "](", path, ") | ", join(names, ", "), " |\n");
  }
  reports::write_file(folder + "/operators.md", index);
  return kExitDone;
}

}  // namespace opperf::tools
