#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "reports/result.h"

namespace opperf::tools {

/// Shows on standard error how far a run is: a bar on a terminal, and otherwise a line per case.
/// Work is counted in estimated seconds, which are corrected by the pace so far.
class Progress {
 public:
  /// Without `shows_times`, there is a line only for each tenth of the cases, and for faults.
  Progress(int64_t cases, double estimated_seconds, bool shows_times);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void begin(const std::string& id) const;
  /// `whose` starts what is said about the result.
  void end(const reports::CaseResult& result, double estimated_seconds, const std::string& whose);

 private:
  double seconds_left() const;

  bool on_terminal_;
  bool shows_times_;
  int64_t cases_;
  int64_t cases_done_ = 0;
  double work_;
  double work_done_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace opperf::tools
