#pragma once

#include <string>

#include "reports/result.h"

namespace opperf::reports {

/// Keeps text as text, on one line.
std::string markdown_escaped(const std::string& text);

/// The summary is HTML, so must be words of our own.
std::string folded(const std::string& summary, const std::string& body);

/// GitHub-flavoured Markdown, with a table for each category or, given a decision, each verdict. A
/// run that is lined up opens on its lineup.
std::string to_markdown(const Run& run);

}  // namespace opperf::reports
