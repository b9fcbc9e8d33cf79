#pragma once

#include "bench/problem/json_reading.h"
#include "bench/problem/model.h"

namespace opperf::bench {

/// Takes from a symbol file the operators that we lack, and all that follows from them, and returns
/// those calls. What they read becomes outputs. Inputs that only they read leave `inputs` too. A
/// malformed file stays as it is, for its reader to name the fault.
std::vector<ModelCall> cut_unknown_operators(Json& file, ParamStrings& inputs);

}  // namespace opperf::bench
