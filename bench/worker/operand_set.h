#pragma once

#include <memory>
#include <vector>

#include "bench/worker/provider.h"
#include "bench/worker/values.h"

namespace opperf::worker {

/// A workload, and what the worker does to its tensors: it fills, renews, guards and stores them.
class OperandSet {
 public:
  /// The slots lie in `shared`. The spec must outlive it.
  OperandSet(std::unique_ptr<Workload> workload, const CaseSpec& spec, std::byte* shared);

  Workload& workload() { return *workload_; }
  /// Of the pass's latest operands.
  uint64_t key(bool backward) const { return backward ? out_grad_key_ : key_; }

  /// Runs the pass once, on the operands as they were drawn.
  Reply evaluate(bool backward, uint64_t seed);

  /// Gives the operands the values of `key`, and poisons the results. What the crew can do is
  /// left in `chores`, which must be done before the next step.
  using Chore = std::function<void(Part)>;
  void renew(bool backward, uint64_t key, std::vector<Chore>& chores);
  void begin_timing(bool backward);
  /// Follows the chores of `renew`.
  void arm(bool backward);
  /// Adds chores that bring the tensors of the pass into the caches.
  void warm(bool backward, bool reads_all, std::vector<Chore>& chores);

  /// Copies the results of the latest call into a record. With `is_prompt` that call has only just
  /// returned, and results that are still being written are refused.
  void store(bool backward, int record, bool is_prompt = false);
  /// Whether the results are, bit for bit, those in the record.
  bool matches(bool backward, int record);

  /// These throw `Refusal` if a call has changed what it should only read.
  void require_intact_operands(bool backward);
  void require_outputs_as_recorded();

 private:
  using Place = std::pair<Group, const Slot*>;

  bool involves_forward(bool backward) const { return !backward || spec_.gradient_needs_forward; }
  std::vector<Place> operands(bool backward) const;
  std::vector<Place> results(bool backward) const;
  std::byte* in_record(const Slot& slot, int record) const;
  /// Empty unless it is laid out as the slot is.
  std::span<std::byte> dense_memory(const Place& place);
  bool holds(const Place& place, const std::byte* bytes);
  void require_unchanged(const Place& place, const std::byte* bytes);
  std::span<std::byte> scratch(int64_t bytes);

  std::unique_ptr<Workload> workload_;
  const CaseSpec& spec_;
  std::byte* shared_;
  bool has_run_forward_ = false;  ///< since the timing began
  uint64_t key_ = 0;
  uint64_t out_grad_key_ = 0;
  std::vector<std::byte> scratch_;
};

}  // namespace opperf::worker
