#pragma once

#include <map>
#include <vector>

#include "bench/operands/layout.h"

namespace opperf::bench {

/// Gives each pair of processes the same operands. Drawing takes longer than the turns do, so they
/// are kept, as far as memory allows.
class OperandStore {
 public:
  OperandStore(uint64_t seed, Device device);

  /// Puts the case's inputs and output gradients into the memory, with records for two sides.
  /// Throws `OutOfMemory` or `Fault`.
  Layout lay_out(const Case& chosen, SharedMemory& memory);

 private:
  uint64_t seed_;
  Device device_;
  int64_t room_;
  std::map<const Case*, std::pair<worker::CaseSpec, std::vector<std::byte>>> kept_;
};

}  // namespace opperf::bench
