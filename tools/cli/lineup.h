// The cases of a command, and the sides that run them.
#pragma once

#include "bench/problem/suite.h"
#include "bench/side/side.h"
#include "tools/cli/commands.h"

namespace opperf::tools {

struct Lineup {
  bench::Suite suite;
  std::vector<bench::Side> sides;
  std::vector<bench::Case> cases;
  /// What identifies the files that they come from. A run is resumed only with the same.
  reports::TextMap settings;
};

/// Without requests, the sides are the runtime, or those of the problems with their reference.
Lineup line_up(const RunArguments& arguments, const std::vector<bench::SideRequest>& requests);
/// A baseline and a candidate, which are built first if they come from git.
Lineup line_up_two(const GateArguments& arguments);

}  // namespace opperf::tools
