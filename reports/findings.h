#pragma once

#include "reports/result.h"

namespace opperf::reports {

/// The sentences that lead a profile: whose kernels were timed, where the time goes, what there is
/// to gain, and how far that can be trusted.
std::vector<std::string> findings_of(const Run& run, const Profile& profile);

}  // namespace opperf::reports
