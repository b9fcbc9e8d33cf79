#pragma once

#include <string>

#include "reports/result.h"

namespace opperf::reports {

/// GitHub-flavoured Markdown, with a table for each category.
/// Keeps text as text, on one line.
std::string markdown_escaped(const std::string& text);

std::string to_markdown(const Run& run);

}  // namespace opperf::reports
