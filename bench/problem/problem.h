// A case that a user's file defines; docs/problems.md describes the files.
#pragma once

#include "bench/problem/case.h"
#include "bench/side/side_worker.h"

namespace opperf::bench {

/// The process that reads problem files, draws their inputs, and runs their references in float64.
struct ProblemSource {
  ProblemSource(Side started, double limit) : side(std::move(started)), seconds(limit) {}

  Side side;
  SideWorker worker{side};
  double seconds;  ///< for each answer
};

struct Problem {
  std::string path;  ///< as it was typed
  OpDef op;          ///< of this case alone, with its shapes and counts
  /// What the survey found, for the Python sides.
  std::string facts;
  /// The arguments that are no tensors, which a plug-in gets as its parameters.
  ParamStrings numbers;
  /// For each input: whether it may get other values than the problem has drawn.
  std::vector<bool> may_change;
  std::optional<std::string> shrunk_from;
  std::vector<std::string> notes;
  /// The status of a case that has a `Case::unsupported`.
  reports::Status refusal = reports::Status::unsupported;
  int64_t largest_bytes = 0;  ///< of a tensor that the reference makes on its way

  /// The call of a built-in operator that answers it, or else why there is none.
  std::optional<Case> builtin;
  std::string no_builtin;

  std::shared_ptr<ProblemSource> source;
};

}  // namespace opperf::bench
