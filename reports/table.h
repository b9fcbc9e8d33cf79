#pragma once

#include <string>

#include "reports/result.h"

namespace opperf::reports {

/// Aligned plain text for a terminal.
std::string to_table(const Run& run);

}  // namespace opperf::reports
