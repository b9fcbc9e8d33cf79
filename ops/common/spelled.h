#pragma once

#include "runtime/params.h"
#include "runtime/text.h"

namespace opperf {

/// `(2,3)`, for messages.
inline std::string spelled(const Tuple& tuple) { return cat("(", join(tuple, ","), ")"); }

}  // namespace opperf
