// The one line that `run`, `verify`, `gate` and `profile` all go along:
//   cases x sides -> measure alone -> measure in pairs -> journal -> conclusion -> report
#pragma once

#include <functional>

#include "bench/problem/case_list.h"
#include "bench/verdict/policy.h"
#include "tools/cli/jobs.h"
#include "tools/cli/lineup.h"

namespace opperf::tools {

struct Experiment {
  std::string command;
  const RunArguments& arguments;
  const std::vector<bench::Side>& sides;
  bench::RunOptions options;
  std::vector<bench::Case> cases;
  std::optional<reports::Shard> shard;
  /// With one, each side is also compared with the first, in turns.
  std::optional<bench::Policy> policy;
  /// Beyond those of the options. A run is resumed only with the same.
  reports::TextMap settings;
  /// Adds what follows from the measurements, and gives the exit code.
  std::function<int(reports::Run&)> conclude = [](const reports::Run& run) {
    return exit_code_of(run.results);
  };

  bool decides() const { return command == "gate"; }
};

/// With the options that the arguments choose. The lineup's cases move into it.
Experiment experiment_of(std::string command, const RunArguments& arguments, Lineup& lineup,
                         std::optional<bench::Policy> policy = {});

/// Runs it, or the rest of it, and writes its report. Returns the exit code.
int conduct(const Experiment& experiment);

}  // namespace opperf::tools
