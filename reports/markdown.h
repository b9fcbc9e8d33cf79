#pragma once

#include <string>

#include "reports/result.h"

namespace opperf::reports {

/// GitHub-flavoured Markdown, with a table for each category.
std::string to_markdown(const Run& run);

}  // namespace opperf::reports
