// Outside functions as work of the engine.
#pragma once

#include "runtime/packed/value.h"

namespace opperf::packed {

/// A function that queues a call of `function`, and returns None at once. The arrays at `const_loc`
/// are read, and all others written. An error stays with those that are written.
Function wrap_async(Function function, std::vector<int64_t> const_loc);

/// A function that waits for its arrays and holds them while `function` runs on the calling thread,
/// which may so touch their memory. All but read-only arrays count as written.
Function wrap_held(Function function);

/// Inside a wrapped function, the stream for its GPU. Otherwise null.
void* current_stream(Device device);

}  // namespace opperf::packed
