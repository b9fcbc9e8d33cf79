// The providers that are built in.
#pragma once

#include <string_view>

#include "bench/worker/provider.h"

namespace opperf::bench {

/// Our runtime, on the CPU or a GPU.
inline constexpr const char* kNativeProvider = "native";
/// The float64 reference. Its floating results have float64 slots, and it cannot be timed.
inline constexpr const char* kReferenceProvider = "reference";
/// As the reference, but it gives the size of the terms behind each result.
inline constexpr const char* kTermsProvider = "terms";
/// Runs the operator's `Judge` on the results that another provider left in the shared memory.
inline constexpr const char* kJudgeProvider = "judge";

/// These start the name of a provider that loads a library, and its absolute path follows.
inline constexpr std::string_view kPluginPrefix = "plugin:";
inline constexpr std::string_view kTvmPrefix = "tvm:";

/// The body of a worker process. Returns its exit code.
int run_worker(std::string_view provider);

}  // namespace opperf::bench
