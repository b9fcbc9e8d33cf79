// Whether two sides that chose different paces can be timed at one.
#pragma once

#include <functional>
#include <optional>

#include "bench/measure/schedule.h"

namespace opperf::bench {

/// Two equal kernels often choose different paces by chance, and a ratio across paces is noisy and
/// tilted. But kernels that differ may each need their own, so that is tried out.
class SharedPace {
 public:
  /// The time per call of a side at a pace.
  using Timer = std::function<double(size_t side, const worker::Pace&)>;

  /// The pace of one side, if the other loses nothing by it. Each of the first few calls adds a
  /// trial to the evidence. Unless `sets_are_free`, a side gets no more sets than it chose.
  std::optional<worker::Pace> find(const Both<worker::Pace>& own, bool sets_are_free,
                                   const Timer& timer);

 private:
  /// For each side and trial, the logarithm of its time at the other's pace over that at its own.
  Both<std::vector<double>> losses_;
};

}  // namespace opperf::bench
