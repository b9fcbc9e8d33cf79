#pragma once

#include "bench/side/worker_support.h"
#include "runtime/execute.h"

namespace opperf::bench {

/// Benchmarks run as training does, since that is when backward passes happen.
inline constexpr RunMode kTraining{.training = true};

/// A workload whose tensors are the runtime's arrays.
class ArrayWorkload : public worker::Workload {
 public:
  using Group = worker::Group;
  using Slot = worker::Slot;

  /// When it ends, the pool is emptied unless it holds `kept_bytes` or less.
  ArrayWorkload(const worker::CaseSpec& spec, Device device, int64_t kept_bytes);
  ArrayWorkload(const ArrayWorkload&) = delete;
  ArrayWorkload& operator=(const ArrayWorkload&) = delete;
  ~ArrayWorkload() override;

  void load(Group group, const Slot& slot, const void* bytes) override;
  void store(Group group, const Slot& slot, void* bytes) override;
  std::span<std::byte> memory(Group group, const Slot& slot) override;
  int64_t stored_elements(Group group, const Slot& slot) override;
  void reseed(uint64_t seed) override;

 protected:
  std::vector<Array>& arrays(Group group) { return groups_.at(static_cast<size_t>(group)); }
  const PlanPtr& plan() const { return plan_; }
  Device device() const { return device_; }

 private:
  /// Null if there is none.
  const Array* find(Group group, const Slot& slot);
  const Array& allocate(Group group, const Slot& slot);

  Device device_;
  int64_t kept_bytes_;
  PlanPtr plan_;
  std::array<std::vector<Array>, worker::kGroups.size()> groups_;
};

}  // namespace opperf::bench
