// The providers that are built in.
#pragma once

#include <string_view>

#include "bench/worker/provider.h"

namespace opperf::bench {

/// Our runtime, on the CPU or a GPU.
inline constexpr const char* kNativeProvider = "native";
/// The float64 reference, which cannot be timed.
inline constexpr const char* kReferenceProvider = "reference";
/// These start the name of a provider that loads a library, and its absolute path follows.
inline constexpr std::string_view kPluginPrefix = "plugin:";
/// Before either prefix: the library answers problems, whose names no registry knows.
inline constexpr std::string_view kAnswerPrefix = "answer:";
inline constexpr std::string_view kTvmPrefix = "tvm:";

std::unique_ptr<worker::Workload> native_workload(const worker::CaseSpec& spec);
std::unique_ptr<worker::Workload> reference_workload(const worker::CaseSpec& spec);

/// The body of a worker process. Returns its exit code.
int run_worker(std::string_view provider);

}  // namespace opperf::bench
