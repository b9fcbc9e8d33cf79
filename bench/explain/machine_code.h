// What a library's file tells of how it was compiled. These need binutils.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "bench/explain/perf.h"

namespace opperf::bench {

/// The bits of the widest vectors that the function computes with, or 0 if it computes on single
/// floats only. None if that cannot be told.
std::optional<int> vector_bits_of(const Frame& function);
std::optional<int> vector_bits_in(const std::string& disassembly);

/// The options that the compiler noted in the file, as it does with `-g`.
std::set<std::string> compiler_options_of(const std::string& file);

}  // namespace opperf::bench
