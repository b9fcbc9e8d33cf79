// The `opperf/1` result format. Readers throw std::runtime_error for anything else.
#pragma once

#include <string>
#include <string_view>

#include "reports/result.h"

namespace opperf::reports {

/// The category of a stored result that names none.
inline constexpr const char* kNoCategory = "uncategorised";

/// Whether a stored time is one that a call could take. Ratios of such times are finite.
inline bool is_possible_time(double ns) { return ns >= 1e-3 && ns <= 1e18; }

/// One document, with a line for each result.
std::string to_json(const Run& run);
/// Only `schema`, `results`, and each one's `id` and `forward.status` are essential.
Run run_from_json(std::string_view text);

/// Single lines: the run without its results, one result, and one bout.
std::string header_to_json(const Run& run);
std::string to_json(const CaseResult& result);
CaseResult result_from_json(std::string_view text);
std::string to_json(const Bout& bout);
Bout bout_from_json(std::string_view text);

}  // namespace opperf::reports
