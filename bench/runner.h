// Runs one case after another, each in a worker that cannot take the others down.
#pragma once

#include "bench/case_result.h"
#include "bench/trial.h"

namespace opperf::bench {

class Runner {
 public:
  explicit Runner(const RunOptions& options) : options_(options) {}

  /// Whatever goes wrong with the case becomes its status. Throws only `Interrupted`.
  reports::CaseResult run(const Case& chosen, int threads);

 private:
  RunOptions options_;
  TestedWorker worker_;
  ReferenceService reference_{worker_.memory()};
};

}  // namespace opperf::bench
