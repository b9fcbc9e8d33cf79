#pragma once

namespace opperf {

/// While it exists, this thread's parallel regions get just the team that `omp_get_max_threads`
/// names. oneDNN and OpenBLAS cut their work by that number: with fewer threads they leave parts
/// undone, or wait for them for ever.
class ExactTeam {
 public:
  ExactTeam();
  ExactTeam(const ExactTeam&) = delete;
  ExactTeam& operator=(const ExactTeam&) = delete;
  ~ExactTeam();

 private:
  bool was_dynamic_;
  int asked_;
  int granted_;
};

}  // namespace opperf
