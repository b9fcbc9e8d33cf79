#pragma once

#include "runtime/packed/value.h"

namespace opperf::packed {

/// A shared library that exports `opperf_<name>` functions, or one that TVM compiled. A call of one
/// of its functions waits for the arrays, and holds them.
Module load_module(const std::string& path);

}  // namespace opperf::packed
