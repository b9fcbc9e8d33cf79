#pragma once

#include "bench/side/side.h"

namespace opperf::bench {

/// The side, if `name` is `torch[:PYTHON]`, `mxnet[:PYTHON]` or `FILE.py:FUNCTION[:PYTHON]`.
std::optional<Side> parse_python_side(const std::string& name);

/// The path of the `__main__.py` of one of our Python packages. Throws if it is not found.
std::string python_entry(const std::string& package);

}  // namespace opperf::bench
