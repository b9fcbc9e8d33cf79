#include "bench/operands/operand_store.h"

#include <algorithm>

#include "bench/machine/machine.h"
#include "bench/operands/operands.h"

namespace opperf::bench {

OperandStore::OperandStore(uint64_t seed)
    : seed_(seed), room_(std::min(available_memory() / 8, int64_t{4} << 30)) {}

Layout OperandStore::lay_out(const Case& chosen) {
  Layout layout(chosen, chosen.plan, memory_);
  // It never shrinks: a worker keeps what it has mapped.
  if (layout.end() > memory_.size() || memory_.size() == 0) memory_.resize(layout.end());
  std::vector<Slot> slots = layout.slots(Group::inputs);
  slots.insert(slots.end(), layout.slots(Group::out_grads).begin(),
               layout.slots(Group::out_grads).end());
  if (const auto kept = kept_.find(&chosen); kept != kept_.end()) {
    for (size_t i = 0; i < slots.size(); ++i)
      std::copy(kept->second[i].begin(), kept->second[i].end(), memory_.at(slots[i].offset));
    return layout;
  }
  const uint64_t seed = derive_seed(seed_, chosen.id);
  draw_inputs(chosen.plan, layout, Flavour::ordinary, false, seed);
  draw_out_grads(layout, Flavour::ordinary, seed);
  const int64_t bytes = layout.bytes(Group::inputs) + layout.bytes(Group::out_grads);
  // One huge case should not take the room of many, nor the memory that its workers need.
  if (bytes > room_ / 8) return layout;
  room_ -= bytes;
  for (const Slot& slot : slots)
    kept_[&chosen].emplace_back(memory_.at(slot.offset), memory_.at(slot.offset + slot.bytes));
  return layout;
}

}  // namespace opperf::bench
