// Two workers on the same CPUs, which take short turns while the other is suspended.
#pragma once

#include <random>

#include "bench/measure/schedule.h"
#include "bench/side/side_worker.h"

namespace opperf::bench {

/// A fault that one side is to blame for.
class SideFault : public Fault {
 public:
  SideFault(size_t side, const Fault& fault) : Fault(fault), side_(side) {}
  size_t side() const { return side_; }

 private:
  size_t side_;
};

/// The mean time per call of one side's turns. It counts all of the work, whichever calls it falls
/// on, but not what other processes and interrupts took from short calls.
double mean_ns(const std::vector<worker::Reply>& turns);

/// Its methods throw `SideFault`. A worker that died is replaced at the next `prepare`.
class ProcessPair {
 public:
  ProcessPair(const Both<SideWorker*>& workers, int threads, std::vector<int> cpus,
              std::mt19937_64& random)
      : workers_(workers), threads_(threads), cpus_(std::move(cpus)), random_(random) {}

  SideWorker& worker(size_t side) const { return *workers_.at(side); }

  /// Sets up a case whose operands are in the workers' memory.
  void prepare(const Both<worker::CaseSpec>& specs, double timeout_seconds);

  /// The median time per call of one side's turn at that pace. No call of it is kept.
  double try_pace(size_t side, bool backward, const worker::Pace& pace, const Schedule& schedule);

  /// Readies a pass, times it, and gives each side's answer to `finish` too.
  std::pair<reports::Bout, Both<worker::Reply>> take_turns(const Both<worker::Request>& readying,
                                                           const Schedule& schedule);

 private:
  worker::Reply ask(size_t side, const worker::Request& request);
  /// Who goes first could matter, as in who gets which memory, so it is left to chance.
  Both<worker::Reply> ask_both(const Both<worker::Request>& requests);
  std::optional<int64_t> waited_ns() const;

  Both<SideWorker*> workers_;
  int threads_;
  std::vector<int> cpus_;
  std::mt19937_64& random_;
  Both<TimeLimit> limits_{};
};

}  // namespace opperf::bench
