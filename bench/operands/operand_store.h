#pragma once

#include <map>
#include <vector>

#include "bench/operands/layout.h"

namespace opperf::bench {

/// Gives each pair of processes the same operands. Drawing takes longer than the turns do, so they
/// are kept, as far as memory allows.
class OperandStore {
 public:
  explicit OperandStore(uint64_t seed);

  SharedMemory& memory() { return memory_; }
  /// Puts the case's inputs and output gradients into the memory, with records for two sides.
  /// Throws `OutOfMemory`.
  Layout lay_out(const Case& chosen);

 private:
  uint64_t seed_;
  int64_t room_;
  SharedMemory memory_;
  std::map<const Case*, std::pair<Layout, std::vector<std::byte>>> kept_;
};

}  // namespace opperf::bench
