// `opperf run` and `opperf verify`.
#include "tools/cli/experiment.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {

int run_command(const RunArguments& arguments) {
  const std::vector<bench::Side> sides = providers_of(arguments);
  if (arguments.verify) return conduct(experiment_of("verify", arguments, sides));
  if (sides.size() == 1) return conduct(experiment_of("run", arguments, sides));
  // Nothing hangs on the verdicts here, so they get fewer pairs than a gate's.
  return conduct(experiment_of("run", arguments, sides, bench::Policy{.most_pairs = 16}));
}

}  // namespace opperf::tools
