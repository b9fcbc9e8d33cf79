// What the page shows in common with the table and Markdown, so that its script need not work it
// out.
#pragma once

#include "reports/result.h"

namespace opperf::reports {

/// A JSON object: `caveats`, `remarks`, `sides`, `scores` and `lineup`. The last is null unless the
/// run is lined up, and refers to results and comparisons by their positions.
std::string views_to_json(const Run& run);

}  // namespace opperf::reports
