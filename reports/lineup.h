// A run's results arranged side by side: a row for each case and pass, a lane for each side and
// cache mode. Everything here refers into the run that it was made from.
#pragma once

#include "reports/result.h"

namespace opperf::reports {

struct Lane {
  std::string provider;
  std::string cache;
  std::string title;  ///< whichever of the two vary
};

/// What one lane has of one row. Either may be null.
struct Slot {
  const CaseResult* result = nullptr;
  const Comparison* comparison = nullptr;  ///< with the first side
};

struct LineupRow {
  const CaseResult* result = nullptr;  ///< of any lane, for what they all share
  bool backward = false;
  std::vector<Slot> slots;  ///< one for each lane
};

struct Lineup {
  std::vector<Lane> lanes;  ///< a side's cache modes are neighbours
  std::vector<LineupRow> rows;
};

inline const PassResult& pass_of(const CaseResult& result, bool backward) {
  return backward ? result.backward : result.forward;
}

/// The sides' labels, the first side first.
std::vector<std::string> providers_of(const Run& run);

/// Whether the run has several sides or cache modes, and is neither judged nor a profile.
bool is_lined_up(const Run& run);

/// With a row for both passes of every case, even if no side has them.
Lineup whole_lineup_of(const Run& run);
/// Without the passes that no side has.
Lineup lineup_of(const Run& run);

/// The run as people are shown it: if it is lined up, a pass that no side has counts as not asked
/// for. A case that would have no pass left, or that a model's total needs, stays as it is.
Run without_idle_passes(Run run);

}  // namespace opperf::reports
