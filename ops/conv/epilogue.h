#pragma once

#include <functional>

#include "runtime/call.h"

namespace opperf {

/// Further work on `count` elements of the output from `first` on, which are complete. It may run
/// on several threads at once, and must not throw.
using Epilogue = std::function<void(int64_t first, int64_t count)>;

/// Convolution's forward kernel in float32, which gives each slice of the batch to the epilogue
/// while it is still in the cache.
void convolve_then(Call& call, const Epilogue& epilogue);

}  // namespace opperf
