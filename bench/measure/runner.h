// Runs one case after another, each in a worker that cannot take the others down.
#pragma once

#include "bench/measure/case_result.h"
#include "bench/measure/trial.h"

namespace opperf::bench {

class Runner {
 public:
  /// The side must outlive it.
  Runner(const RunOptions& options, const Side& side) : options_(options), worker_(side) {}

  /// Whatever goes wrong with the case becomes its status. Throws only `Interrupted`.
  reports::CaseResult run(const Case& chosen, int threads);

 private:
  RunOptions options_;
  TestedWorker worker_;
  ReferenceService reference_{worker_.memory()};
};

}  // namespace opperf::bench
