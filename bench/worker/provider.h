// The boundary between the harness and whoever supplies kernels. A provider holds tensors and makes
// calls; new values, poisoning, checking, the clocks and the timed loop are done for it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "bench/worker/gpu_clock.h"
#include "bench/worker/protocol.h"

namespace opperf::worker {

/// Thrown by a provider to give a case a status other than `error`, which any other exception
/// gives.
class Refusal : public std::runtime_error {
 public:
  Refusal(Reply::Status status, const std::string& reason)
      : std::runtime_error(reason), status_(status) {}
  Reply::Status status() const { return status_; }

 private:
  Reply::Status status_;
};

struct Evaluation {
  std::string impl;
  int64_t workspace_bytes = -1;
  double tuning_ns = 0;
  double amount = 0;
  double compile_ns = 0;
  std::string note;
};

/// One set of a case's tensors, and the calls on it. Short calls are timed over several sets.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Copy a slot's bytes into the provider's own tensor, and out of it. `store` leaves the bytes
  /// alone if there is no such tensor.
  virtual void load(Group /*group*/, const Slot& /*slot*/, const void* /*bytes*/) {}
  virtual void store(Group /*group*/, const Slot& /*slot*/, void* /*bytes*/) {}
  /// The host memory of that tensor, if it is compact and may be changed there. Of a sparse one,
  /// the values that it stores. Without it, new values go through `load`, which is slower and
  /// leaves the caches colder.
  virtual std::span<std::byte> memory(Group /*group*/, const Slot& /*slot*/) { return {}; }
  /// For a sparse slot: how many elements that tensor stores now, or 0 if there is none yet.
  virtual int64_t stored_elements(Group /*group*/, const Slot& /*slot*/) { return 0; }
  /// Restarts the provider's random numbers, for the next forward pass.
  virtual void reseed(uint64_t /*seed*/) {}

  /// Runs the pass once into the loaded result tensors, and waits for it.
  virtual Evaluation evaluate(bool backward) = 0;

  /// Comes once between the pass's `evaluate` and its timed calls.
  virtual void begin_timing(bool /*backward*/) {}
  /// Comes before each timed call, once the operands are new, and is not timed. With
  /// `runs_forward`, which is for the backward pass, it runs the forward one.
  virtual void arm(bool /*backward*/, bool /*runs_forward*/) {}
  /// The call that is timed. Its results take the place of the earlier ones.
  virtual void call(bool /*backward*/) { throw std::logic_error("this provider is not timed"); }
  /// Comes after the clock has stopped, and throws what went wrong in the call.
  virtual void settle() {}

  /// Whether a backward call may rely on what the provider's last forward call, on any set of
  /// tensors, left behind.
  virtual bool may_remember_forward() const { return false; }
  /// Null on the CPU.
  virtual GpuTimer* gpu_timer() { return nullptr; }
  /// The crews that may reach the CPUs on which the kernels run, the safest first.
  virtual std::vector<Crew> teams();
};

struct Provider {
  std::function<Description()> describe;
  std::function<std::unique_ptr<Workload>(const CaseSpec&)> prepare;
  // These may be empty:
  std::function<GraphStep(const GraphSpec&)> step;
  std::function<std::string(const std::string&)> survey;
};

/// Answers the harness's requests until it closes the socket. Returns the process's exit code.
int serve(const Provider& provider);

}  // namespace opperf::worker
