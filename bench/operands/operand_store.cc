#include "bench/operands/operand_store.h"

#include <algorithm>

#include "bench/machine/machine.h"
#include "bench/operands/operands.h"
#include "bench/operands/variation.h"

namespace opperf::bench {

OperandStore::OperandStore(uint64_t seed, Device device)
    : seed_(seed), device_(device), room_(std::min(available_memory() / 8, int64_t{4} << 30)) {}

Layout OperandStore::lay_out(const Case& chosen, SharedMemory& memory) {
  Layout layout = timed_layout(chosen, memory, device_, 2);
  // It never shrinks: a worker keeps what it has mapped.
  if (layout.end() > memory.size() || memory.size() == 0) memory.resize(layout.end());
  if (const auto kept = kept_.find(&chosen); kept != kept_.end()) {
    layout.spec() = kept->second.first;
    std::ranges::copy(kept->second.second, memory.at(0));
    return layout;
  }
  const uint64_t seed = derive_seed(seed_, chosen.id);
  draw_inputs(chosen, layout, Flavour::ordinary, false, seed);
  draw_out_grads(layout, Flavour::ordinary, seed);
  choose_variations(chosen, layout);
  const int64_t bytes = layout.operands_end();
  // One huge case should not take the room of many, nor the memory that its workers need.
  if (bytes > room_ / 8) return layout;
  room_ -= bytes;
  kept_.try_emplace(&chosen, layout.spec(), std::vector(memory.at(0), memory.at(bytes)));
  return layout;
}

}  // namespace opperf::bench
