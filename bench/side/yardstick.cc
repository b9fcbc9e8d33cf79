#include "bench/side/yardstick.h"

#include <algorithm>

#include "bench/check/compare.h"
#include "bench/operands/guards.h"

namespace opperf::bench {
namespace {

std::vector<uint64_t> fingerprints_of_operands(const Layout& layout) {
  std::vector<uint64_t> prints;
  for (const Group group : {Group::inputs, Group::out_grads}) {
    for (const Slot& slot : layout.slots(group)) {
      if (!slot.updated) prints.push_back(fingerprint(layout.tensor(slot)));
    }
  }
  return prints;
}

}  // namespace

size_t Yardstick::compute(const Layout& layout, const SharedMemory& memory, uint64_t seed,
                          bool with_backward, bool refuses_nan) const {
  using Kind = worker::Request::Kind;
  worker::CaseSpec spec = layout.spec();
  spec.ctx = ctx;
  spec.threads = threads;
  const std::vector<uint64_t> operands = fingerprints_of_operands(layout);
  TimeLimit limit{timeout_seconds};
  size_t sound = 0;
  try {
    WorkerProcess process(launch, memory);
    process.ask({.kind = Kind::prepare, .spec = spec}, limit);
    for (; sound < (with_backward ? 2 : 1); ++sound) {
      const std::vector<Slot>& results =
          layout.slots(sound == 0 ? Group::outputs : Group::in_grads);
      // Any bits are a valid integer, so an unwritten one shows only by differing between two runs.
      std::array<std::vector<uint64_t>, 2> integers;
      const bool has_integers = std::any_of(results.begin(), results.end(), [&](const Slot& slot) {
        return !is_floating(layout.tensor(slot).dtype);
      });
      const bool updates =
          operands.size() < spec[Group::inputs].size() + spec[Group::out_grads].size();
      const int rounds = has_integers && !updates ? 2 : 1;
      for (int round = 0; round < rounds; ++round) {
        for (const Slot& slot : results) poison(layout.tensor(slot), round);
        process.ask({.kind = Kind::evaluate, .backward = sound == 1, .seed = seed}, limit);
        for (const Slot& slot : results) {
          const Tensor result = layout.tensor(slot);
          if (refuses_nan ? find_nan(result) : find_poison(result)) return sound;
          if (!is_floating(result.dtype)) integers.at(round).push_back(fingerprint(result));
        }
      }
      if (rounds == 2 && integers[0] != integers[1]) return sound;
      if (fingerprints_of_operands(layout) != operands) return sound;
    }
  } catch (const Fault&) {
    // The yardstick's own run reports the fault.
    return sound;
  }
  return sound;
}

}  // namespace opperf::bench
