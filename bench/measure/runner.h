// Runs one case after another, each in a worker that cannot take the others down.
#pragma once

#include "bench/measure/case_result.h"
#include "bench/measure/trial.h"

namespace opperf::bench {

/// Sides must outlive it.
class Runner {
 public:
  /// Operators that a plug-in declares have no reference, so `first` stands in for one.
  Runner(const RunOptions& options, const Side& first) : options_(options), first_(first) {}

  const RunOptions& options() const { return options_; }

  /// Whatever goes wrong with the case becomes its status. It is checked against `instead`, if
  /// that is given. Throws only `Interrupted` and `SideChanged`.
  reports::CaseResult run(const Case& chosen, int threads, const Side& side,
                          const Side* instead = nullptr);

  /// Who gives the right results; null if nobody can.
  SideWorker* reference_for(const Case& chosen, const Side& side, const Side* instead = nullptr);

  /// The one that runs the side's cases with that many threads.
  SideWorker& worker_for(const Side& side, int threads);

  /// Ends the processes that time kernels, and frees their memory, unless they start slowly and
  /// are to be kept.
  void rest(bool keeps);

 private:
  void note_degeneracy(const Case& chosen, reports::CaseResult& result);

  RunOptions options_;
  const Side& first_;
  std::map<std::pair<const Side*, int>, SideWorker> tested_;
  std::map<const Side*, SideWorker> references_;
  std::map<std::string, bool> degenerate_;  ///< by id
};

}  // namespace opperf::bench
