// Times calls on a GPU, whoever's they are. docs/gpu.md has the rules.
#pragma once

#include <functional>
#include <vector>

#include "bench/worker/protocol.h"
#include "runtime/gpu.h"  // for its plain structs alone

namespace opperf::worker {

/// What the clock needs of a provider's GPU.
class GpuTimer {
 public:
  virtual ~GpuTimer() = default;

  /// Puts the calls between two events on the provider's stream, and waits for that stream. If
  /// `hold_ns` is positive, a kernel keeps it busy while they are queued, for that long at most.
  virtual GpuSpan time(const std::function<void()>& calls, double hold_ns) = 0;
  /// Waits for every stream.
  virtual void synchronize() = 0;
  virtual void empty_cache() = 0;
  virtual GpuCondition condition() { return {}; }
};

/// One serves one pass of one case.
class GpuClock {
 public:
  using Step = std::function<void()>;

  GpuClock(GpuTimer& timer, const CaseSpec& spec)
      : timer_(timer), is_cold_(spec.cold), on_the_wall_(spec.whole_call) {}

  /// It may go through both steps again, if a sample has to be discarded.
  double elapsed_ns(const Step& prepare, const Step& calls);
  /// Another stream is not held, so its work may be over before the first event. If there is such
  /// work, the samples after this are taken on the wall. It needs one sample before it.
  void look_for_other_streams(const Step& prepare, const Step& calls);
  size_t sample_count() const { return spans_.size(); }
  /// What the events add to a sample.
  double cost_ns();
  /// About the last `count` samples. The launch time is that of a whole sample.
  GpuNotes notes(size_t count) const;

 private:
  void make_ready(const Step& prepare);
  GpuSpan measure(const Step& prepare, const Step& calls, double hold_ns);
  GpuSpan without_launches(const Step& prepare, const Step& calls);

  GpuTimer& timer_;
  bool is_cold_;
  bool on_the_wall_;
  bool holds_ = true;
  double best_mhz_ = 0;
  double events_ns_ = -1;
  int64_t discarded_ = 0;
  int samples_with_stray_work_ = 0;  ///< in a row
  std::vector<GpuSpan> spans_;
};

}  // namespace opperf::worker
