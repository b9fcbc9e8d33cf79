// The worker that trains a whole graph on generated weights.
#pragma once

namespace opperf::bench {

/// It serves one graph. Each `step` makes one plain training step and one under the profiler, and
/// answers with their spans.
inline constexpr const char* kGraphProvider = "graph";

/// The body of that process. Returns its exit code.
int serve_graphs();

}  // namespace opperf::bench
