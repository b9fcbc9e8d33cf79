// Times a symbol file as a whole, and its calls where they stand in it.
#pragma once

#include <array>

#include "bench/measure/trial.h"
#include "bench/problem/model.h"

namespace opperf::bench {

/// Forward, then backward. A pass that did not run has no time.
using PassTimes = std::array<std::optional<double>, 2>;

/// Medians over several training steps.
struct GraphTimes {
  PassTimes whole;               ///< without the profiler
  std::vector<PassTimes> calls;  ///< as the model's
  PassTimes between;             ///< kernels of no call, such as the sums of gradients
  int64_t peak_bytes = 0;
  int64_t steps = 0;
  bool is_finite = true;
  std::vector<worker::Span> last_step;
};

/// Throws `Fault`, or `Interrupted`.
GraphTimes time_graph(const std::string& path, const ParamStrings& inputs, const Model& model,
                      const RunOptions& options, int threads);

/// The last step in the Trace Event Format, which Perfetto and chrome://tracing open.
std::string chrome_trace(const Model& model, const GraphTimes& times);

}  // namespace opperf::bench
