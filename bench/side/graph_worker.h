// The worker that trains a whole graph on generated weights.
#pragma once

namespace opperf::bench {

/// Its case has the symbol file as its `op`, and the inputs' shapes as its `params`. Each
/// `evaluate` makes one plain training step and one under the profiler, and answers with their
/// spans.
inline constexpr const char* kGraphProvider = "graph";

/// The body of that process. Returns its exit code.
int serve_graphs();

}  // namespace opperf::bench
