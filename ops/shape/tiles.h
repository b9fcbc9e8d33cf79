// The tuned loops behind view.h. Each works on views that are not empty, in parallel, and returns
// the name of the implementation.
#pragma once

#include "ops/shape/view.h"

namespace opperf {

const char* copy_tiles(const View& from, const View& to);

/// Writes the sum of the float32 views that lie at `offsets` from `from`.
const char* sum_tiles(const View& from, std::span<const int64_t> offsets, const View& to);

}  // namespace opperf
