#pragma once

#include <chrono>

#include "bench/problem/selection.h"
#include "reports/units.h"
#include "runtime/text.h"

namespace opperf::bench {

/// Says now and then how long some like steps will still take, by the pace so far.
class Countdown {
 public:
  /// `what` is such as `pairs timed`.
  Countdown(std::string what, int64_t steps, Notify notify)
      : what_(std::move(what)), steps_(steps), notify_(std::move(notify)) {}

  void step() {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    ++done_;
    const double left = seconds / static_cast<double>(done_) * static_cast<double>(steps_ - done_);
    if (seconds < next_ || left < kPause) return;
    notify_(cat(done_, " of ", steps_, " ", what_, ", ", reports::wait_text(left), " left"));
    next_ = seconds + std::max(kPause, (seconds + left) / 10);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kPause = 5;

  std::string what_;
  int64_t steps_;
  Notify notify_;
  Clock::time_point start_ = Clock::now();
  int64_t done_ = 0;
  double next_ = kPause;
};

}  // namespace opperf::bench
