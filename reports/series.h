// Runs as flat lists with unique names, for the tools that know a benchmark by its name alone.
//
// A name is the case's id and the pass, such as `relu(data=8)/float32/forward`. The provider,
// context, threads and cache mode follow only where the runs hold more than one: `.../threads:2`.
#pragma once

#include <span>

#include "reports/result.h"

namespace opperf::reports {

using Runs = std::span<const Run>;

/// These refer into the runs that they were made from.
struct NamedPass {
  std::string name;
  const Run& run;
  const CaseResult& result;
  std::string_view pass_name;
  const PassResult& pass;
};

struct NamedComparison {
  std::string name;
  const Run& run;
  const Comparison& comparison;
};

/// Every pass but those that are not differentiable. A name occurs at most once in each run.
std::vector<NamedPass> named_passes(Runs runs);
std::vector<NamedComparison> named_comparisons(Runs runs);

/// Whether the run is a gate or a comparison, whose findings are its ratios.
bool is_judged(const Run& run);

/// MXNet's native profiler gives only a mean, which then stands in for the median.
bool has_only_a_mean(const Timing& timing);

/// A point of a trend.
struct Figure {
  std::string name;
  const Run& run;
  bool is_ratio = false;  ///< to the baseline; otherwise the median, in nanoseconds
  double value = 0;
  std::optional<std::array<double, 2>> interval;
  std::string remark;
  bool is_weakly_checked = false;
};

/// The ratios of the runs that are judged, and the times of the others. Failed cases have neither.
std::vector<Figure> figures_of(Runs runs);

/// Such as `avx2 -> sse4`, or the one implementation that is known, or nothing.
std::string implementations_of(const Comparison& comparison);

/// Whether a check, as `check_text` gives it, was off or sampled.
bool is_weak(const std::optional<std::string>& check);

/// Such as `the check was off`, if a ratio rests on less than a full check of the candidate.
std::optional<std::string> weak_check_of(const Comparison& comparison);

}  // namespace opperf::reports
