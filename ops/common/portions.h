// Runs a batched call as several small ones, so that what they convert stays in a core's cache.
#pragma once

#include "runtime/call.h"

namespace opperf {

/// Calls `kernel` for a few of the rows that the operator declares independent at a time, each time
/// on one thread. The other floating inputs and their gradients reach it as float32. Returns false
/// if the call does not lend itself to that, or if `kernel` returns false or throws. The results
/// must then be written again.
bool run_in_portions(Call& call, const std::function<bool(Call&)>& kernel);

}  // namespace opperf
