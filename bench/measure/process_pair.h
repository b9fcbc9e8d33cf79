// Two workers on the same CPUs, which take short turns while the other is suspended.
#pragma once

#include <memory>
#include <random>

#include "bench/measure/schedule.h"
#include "bench/side/side.h"

namespace opperf::bench {

/// A fault that one side is to blame for.
class SideFault : public Fault {
 public:
  SideFault(size_t side, const Fault& fault) : Fault(fault), side_(side) {}
  size_t side() const { return side_; }

 private:
  size_t side_;
};

/// What one pair of processes says about one pass.
struct Bout {
  double log_ratio = 0;  ///< of the candidate's time to the baseline's
  Both<double> median_ns{};
  Both<int64_t> calls_per_sample{};
  /// Of the turns' time, that which threads waited for a CPU; -1 if the system does not tell.
  double waiting_share = -1;
};

/// Its methods throw `SideFault`. A worker that died is replaced at the next `prepare`.
class ProcessPair {
 public:
  ProcessPair(const Both<const Side*>& sides, int threads, const SharedMemory& memory,
              std::mt19937_64& random);

  /// Sets up a case whose operands are in the memory.
  void prepare(const worker::CaseSpec& spec, double timeout_seconds);
  /// The forward pass comes first, even if only the backward one is to be timed.
  void ready(bool backward);
  /// Times the pass that is ready, whose calls take about `call_ns`.
  Bout take_turns(const Both<double>& call_ns);

 private:
  /// Leaves out a turn's first `settling` samples.
  worker::Reply ask(size_t side, const worker::Request& request, int64_t settling = 0);
  /// Who goes first could matter, as in who gets which memory, so it is left to chance.
  void ask_both(const worker::Request& request);
  std::optional<int64_t> waited_ns() const;

  Both<Launch> launches_;
  const SharedMemory& memory_;
  std::mt19937_64& random_;
  Both<std::unique_ptr<WorkerProcess>> processes_;
  Both<TimeLimit> limits_{};
  bool is_cold_ = false;
  bool is_on_gpu_ = false;
};

}  // namespace opperf::bench
