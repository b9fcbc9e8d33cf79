// What a reader should know about a run's cases beside their figures, with nothing said twice.
#pragma once

#include "reports/result.h"

namespace opperf::reports {

/// A sentence names so many items of a list at most.
inline constexpr size_t kMostNamed = 3;
/// Such as `a, b, c and 2 more`.
std::string first_few(std::vector<std::string> names);

/// A line that counts the cases that were shrunk, and one that names the degenerate problems.
std::vector<std::string> caveats_of(const Run& run);
/// The same for one case: `shrunk`, `degenerate`, both or nothing.
std::string caveat_words(const CaseResult& result);

/// The cases' notes. One that many cases have is given once, with all of their names.
std::vector<std::string> notes_of(const Run& run);

/// The cases' `remarks`, after the sides that they are about if there are several. One that many
/// cases have is given once, with their number and the first few names.
std::vector<std::string> reasons_of(const Run& run);

}  // namespace opperf::reports
