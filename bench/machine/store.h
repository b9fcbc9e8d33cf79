// Keeps measured ceilings in the user's cache folder, a file for each machine and thread count.
#pragma once

#include <optional>
#include <string>

#include "reports/result.h"
#include "runtime/device.h"

namespace opperf::bench {

/// Its name follows from all that the ceilings depend on. None without a home or a cache folder.
std::optional<std::string> ceilings_file(Device device, int threads);
/// None if the file is missing or makes no sense.
std::optional<reports::Ceilings> cached_ceilings(Device device, int threads);
/// Returns why they could not be kept, if so.
std::optional<std::string> cache_ceilings(const reports::Ceilings& ceilings);

}  // namespace opperf::bench
