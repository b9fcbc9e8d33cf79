// The limits that a container or a batch job sets, under either version of control groups.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opperf::bench {

// `root` stands in front of /proc and /sys.

/// The CPUs' worth of time that the process may use, if that is limited.
std::optional<double> cpu_quota(const std::string& root = "");
/// The bytes that it may still take, if they are limited.
std::optional<int64_t> memory_left(const std::string& root = "");

}  // namespace opperf::bench
