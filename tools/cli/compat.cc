// `opperf compat`: a run with the defaults, shapes and file layouts of MXNet's opperf.py.
#include "reports/mxnet_layout.h"
#include "runtime/error.h"
#include "runtime/registry.h"
#include "tools/cli/console.h"

namespace opperf::tools {
namespace {

std::string layout_for(const OutputArguments& output) {
  std::string name = lower(output.format);
  if (name.empty()) return lower(output.path).ends_with(".md") ? "mxnet-md" : "mxnet-json";
  if (name == "json" || name == "md") return "mxnet-" + name;
  if (name == "mxnet-json" || name == "mxnet-md") return name;
  fail("compat writes json or md, not ", in_quotes(output.format),
       "; opperf run --suite mxnet has the other formats");
}

std::map<std::string, std::vector<std::string>> public_aliases() {
  std::map<std::string, std::vector<std::string>> aliases;
  for (const OpDef* op : Registry::global().operators()) {
    for (const std::string& alias : op->aliases) {
      if (!alias.starts_with('_')) aliases[op->name].push_back(alias);
    }
  }
  return aliases;
}

}  // namespace

int compat_command(RunArguments arguments) {
  if (arguments.providers.size() > 1 || arguments.threads.size() > 1 || arguments.dtypes.size() > 1)
    fail(
        "MXNet's files hold one provider, one dtype and one number of threads; run compat for "
        "each");
  arguments.output.format = layout_for(arguments.output);
  arguments.suite = lower(arguments.int64_tensor) == "on" ? "large" : "mxnet";
  arguments.shard = "off";  // MXNet's layouts cannot be merged
  // Stating their default must change nothing, but --dtype overrides the cases' own dtypes.
  std::erase(arguments.dtypes, "float32");
  arguments.warmup = arguments.warmup.value_or("25");
  arguments.runs = arguments.runs.value_or("100");
  // Theirs has no limit, and a hundred runs of a slow kernel outlast the usual one.
  arguments.timeout = arguments.timeout.value_or("3600");
  reports::set_mxnet_aliases(public_aliases());

  const std::string provider = arguments.providers.empty() ? "native" : arguments.providers[0];
  say(provider == "native"
          ? "timing opperf's own kernels, not MXNet's; --provider mxnet times those"
          : "timing the kernels of " + provider + ", not opperf's own");
  return run_command(arguments);
}

}  // namespace opperf::tools
