#pragma once

#include "bench/side/side.h"

namespace opperf::bench {

/// The side, if `name` is a framework, a Python file, or something in Python that answers problems.
std::optional<Side> parse_python_side(const std::string& name,
                                      const std::optional<ProblemSetting>& problems);

/// The path of the `__main__.py` of one of our Python packages. Throws if it is not found.
std::string python_entry(const std::string& package);

/// One of the sides that a problem's file brings.
Side named_side(const std::string& name, const ProblemSetting& problems);
/// That of a `ProblemSource`.
Side exact_side(const ProblemSetting& problems);

/// Turns the names of a file's functions into the operators that they stand for, if any.
void keep_operators(std::vector<std::string>& names);

}  // namespace opperf::bench
