#pragma once

#include <string>

namespace opperf::worker {

/// Speaks to a perf that was given `--control fifo:COMMANDS,ANSWERS`.
class PerfControl {
 public:
  /// The names of both pipes start with the stem.
  static std::string create(const std::string& stem);

  /// It does nothing if no program is listening.
  explicit PerfControl(const std::string& stem);
  PerfControl(const PerfControl&) = delete;
  PerfControl& operator=(const PerfControl&) = delete;
  ~PerfControl();

  /// Returns once perf has done it, or false if it does not answer.
  bool turn(bool on) const;

 private:
  int answers_;
  int commands_;
};

}  // namespace opperf::worker
