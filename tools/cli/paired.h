// What `gate` and a `run` with several providers share.
#pragma once

#include <functional>

#include "bench/side/side.h"
#include "bench/verdict/policy.h"
#include "tools/cli/commands.h"

namespace opperf::tools {

/// Checks every side on the selected cases, and compares each with the first in paired turns. Then
/// `conclude` may add to the run, before it is written, and gives the exit code.
int run_paired(const RunArguments& arguments, const std::vector<bench::Side>& sides,
               const bench::Policy& policy, const std::function<int(reports::Run&)>& conclude);

}  // namespace opperf::tools
