// `opperf run` and `opperf verify`.
#include <algorithm>

#include "tools/cli/experiment.h"

namespace opperf::tools {
namespace {

std::vector<bench::Side> open_sides(const std::vector<std::string>& names) {
  std::vector<bench::Side> sides;
  for (const std::string& name : names.empty() ? std::vector<std::string>{"native"} : names) {
    const auto is_same = [&](const bench::Side& side) { return side.name == name; };
    if (std::none_of(sides.begin(), sides.end(), is_same)) sides.push_back(bench::open_side(name));
  }
  return sides;
}

}  // namespace

int run_command(const RunArguments& arguments) {
  const std::vector<bench::Side> sides = open_sides(arguments.providers);
  if (arguments.verify) return conduct(experiment_of("verify", arguments, sides));
  if (sides.size() == 1) return conduct(experiment_of("run", arguments, sides));
  // Nothing hangs on the verdicts here, so they get fewer pairs than a gate's.
  return conduct(experiment_of("run", arguments, sides, bench::Policy{.most_pairs = 16}));
}

}  // namespace opperf::tools
