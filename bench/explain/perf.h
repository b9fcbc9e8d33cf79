// Has perf sample a process, and keeps the samples that fell in its timed calls.
#pragma once

#include <map>

#include "bench/machine/folders.h"
#include "bench/machine/program.h"
#include "bench/worker/protocol.h"

namespace opperf::bench {

struct Frame {
  std::string symbol;  ///< as the linker has it; empty if the file has none there
  std::string file;
};

struct PerfSample {
  int thread = 0;
  double weight = 0;  ///< the events that it stands for, or the nanoseconds
  std::string event;
  std::vector<Frame> frames;  ///< the innermost first
};

/// Whether this machine can count the event. Throws if perf cannot be run.
bool can_count(const std::string& event);

class PerfRecording {
 public:
  /// Without events it samples the time, with stacks. Throws if perf cannot do it.
  PerfRecording(int process, const std::vector<std::string>& events);

  std::vector<PerfSample> finish(const worker::Observation& observation);

 private:
  TemporaryFolder folder_;
  bool has_stacks_;
  Child perf_;
};

/// Reads what `perf script` prints: `samples` with a line for each, and `stacks` with their frames.
std::vector<PerfSample> parse_samples(const std::string& samples, const std::string& stacks,
                                      const worker::Observation& observation);

}  // namespace opperf::bench
