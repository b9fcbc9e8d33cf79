// `opperf run` and `opperf verify`.
#include "tools/cli/experiment.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {

int run_command(const RunArguments& arguments) {
  Lineup lineup = line_up(arguments, providers_of(arguments));
  if (arguments.verify) return conduct(experiment_of("verify", arguments, lineup));
  if (lineup.sides.size() == 1) return conduct(experiment_of("run", arguments, lineup));
  // Nothing hangs on the verdicts here, so they get fewer pairs than a gate's.
  return conduct(experiment_of("run", arguments, lineup, bench::Policy{.most_pairs = 8}));
}

}  // namespace opperf::tools
