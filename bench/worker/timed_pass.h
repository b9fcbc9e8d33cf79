// The one timed loop. docs/timing.md explains it.
#pragma once

#include <optional>
#include <random>

#include "bench/worker/observer.h"
#include "bench/worker/operand_set.h"

namespace opperf::worker {

/// The most calls that may come between two readings of the clock.
int most_calls(const CaseSpec& spec);

/// Times a pass on ever new values, and keeps the results of some calls for the harness to check.
class TimedPass {
 public:
  /// Gives the set of that number, which has run the pass before.
  using Sets = std::function<OperandSet&(size_t)>;

  TimedPass(const CaseSpec& spec, bool backward, Sets sets);

  /// Tries what suits the kernel, and adopts it.
  Pace find_pace();
  void adopt(Pace pace);
  /// No call is kept before this.
  void start_keeping(const Keeping& keeping);

  /// Makes a call on each set. Returns the time per call.
  double sample();
  /// Likewise, but no call is kept.
  double sample(Observer& observer) { return time_calls({}, &observer); }
  int calls_per_sample() const { return static_cast<int>(sets_.size() - lead_in_); }
  /// The time on the wall for each unit of time that the last samples measured.
  double stretch() const { return stretch_; }
  GpuNotes gpu_notes(size_t samples) const;

  /// Examines the operands once more, and adds the calls that were kept to the reply.
  void finish(Reply& reply);

 private:
  void renew(std::optional<uint64_t> key);
  double time_calls(std::optional<uint64_t> key = {}, Observer* observer = nullptr);
  double typical_ns(int samples);
  double repeated_ns();
  void run(std::vector<OperandSet::Chore>& chores) const;
  bool sets_share_results();
  void repeat_a_witness();

  const CaseSpec& spec_;
  bool backward_;
  Sets set_at_;
  std::vector<OperandSet*> sets_;
  size_t lead_in_ = 0;     ///< calls that come before the clock starts
  bool is_armed_ = false;  ///< the first set is ready for a call
  Pace pace_;
  std::optional<GpuClock> gpu_clock_;
  /// Its seed is its own, so that nothing which a kernel is given tells which calls are kept.
  std::mt19937_64 random_{std::random_device()()};
  double stretch_ = 1;

  Keeping keeping_;
  uint64_t samples_ = 0;
  std::vector<Witness> fastest_;
  std::optional<Witness> other_;
  double fastest_ns_ = 0;
};

}  // namespace opperf::worker
