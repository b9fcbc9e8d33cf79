// The `opperf/1` result format. Readers throw std::runtime_error for anything else.
#pragma once

#include <string>
#include <string_view>

#include "reports/result.h"

namespace opperf::reports {

/// One document, with a line for each result.
std::string to_json(const Run& run);
Run run_from_json(std::string_view text);

/// Single lines, for a journal: the run without its results, and one result.
std::string header_to_json(const Run& run);
std::string to_json(const CaseResult& result);
CaseResult result_from_json(std::string_view text);

}  // namespace opperf::reports
