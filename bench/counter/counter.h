// A library that `opperf explain` preloads into a side, to count its allocations and copies.
#pragma once

#include <atomic>
#include <cstdint>

namespace opperf::counter {

struct Counts {
  std::atomic<bool> is_on;
  std::atomic<int64_t> allocations;
  std::atomic<int64_t> allocated_bytes;
  std::atomic<int64_t> copied_bytes;
};

inline constexpr const char* kLibrary = "libopperf_counter.so";
inline constexpr const char* kSymbol = "opperf_counts";

}  // namespace opperf::counter
