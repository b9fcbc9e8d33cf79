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
  Progress(int64_t cases, double estimated_seconds);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void begin(const std::string& id) const;
  void end(const reports::CaseResult& result, double estimated_seconds);

 private:
  double seconds_left() const;

  bool on_terminal_;
  int64_t cases_;
  int64_t cases_done_ = 0;
  double work_;
  double work_done_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace opperf::tools
