// `opperf list`.
#include <fmt/format.h>

#include <algorithm>

#include "runtime/text.h"
#include "tools/cli/console.h"

namespace opperf::tools {
namespace {

std::vector<std::string> devices_of(const OpDef& op) {
  std::vector<std::string> devices = {"cpu"};
  if (op.on_gpu) devices.emplace_back("gpu");
  return devices;
}

/// Names are identifiers, so quotes are all that they need.
std::string json_list(std::vector<std::string> names) {
  for (std::string& name : names) name = in_quotes(name);
  return "[" + join(names, ", ") + "]";
}

}  // namespace

int list_command(const ListArguments& arguments) {
  bench::Selection selection = selection_of(arguments.selection);
  if (arguments.all) selection.skip_prefixes.clear();
  const std::vector<bench::Selected> selected = bench::select(selection, say);
  size_t width = 4;
  for (const bench::Selected& entry : selected) width = std::max(width, entry.op->name.size());

  std::vector<std::string> lines;
  const auto add_row = [&](const auto&... cells) {
    lines.emplace_back(
        trim(fmt::format(fmt::runtime(cat("{:", width, "}  {:10}  {:8}  {:8}  {}")), cells...)));
  };
  if (!arguments.json) add_row("name", "category", "backward", "devices", "aliases");
  for (const bench::Selected& entry : selected) {
    const OpDef& op = *entry.op;
    std::vector<std::string> aliases = op.aliases;
    std::erase_if(aliases, [&](const std::string& alias) {
      return !entry.by_name && bench::is_skipped(selection, alias);
    });
    if (arguments.json) {
      lines.push_back(fmt::format(
          R"({{"name": "{}", "aliases": {}, "category": "{}", "has_backward": {}, "devices": {}}})",
          op.name, json_list(aliases), op.category, op.has_gradient(), json_list(devices_of(op))));
    } else {
      add_row(op.name, op.category, op.has_gradient() ? "yes" : "no", join(devices_of(op), ", "),
              join(aliases, ", "));
    }
  }
  print(arguments.json ? "[\n" + join(lines, ",\n") + "\n]\n" : join(lines, "\n") + "\n");
  return kExitDone;
}

}  // namespace opperf::tools
