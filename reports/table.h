#pragma once

#include <string>

#include "reports/result.h"

namespace opperf::reports {

/// Aligned plain text for a terminal.
std::string to_table(const Run& run);
/// Wraps the cases harder and leaves out the lesser columns, as far as needed to fit `width`.
std::string to_table_within(const Run& run, size_t width);

}  // namespace opperf::reports
