#pragma once

#include <list>

#include "runtime/graph/replay.h"

namespace opperf::graph {

/// A graph that is optimised once, planned once for each set of input types, and replayed. Any
/// number of threads may use it at once. docs/graphs.md has the flags.
class CachedOp {
 public:
  /// It will read shapes as this thread does now.
  explicit CachedOp(const Symbol& symbol, const ParamStrings& flags = {});

  /// As `invoke`. The inputs are in the order of `Symbol::inputs`, and a null output is allocated.
  std::vector<Array> invoke(std::span<const Array> inputs, std::span<const Array> outputs = {});

  /// The graph that runs: the optimised one or, with a hook, the one that was given.
  Symbol running_symbol() const;
  /// An empty hook removes the one before.
  void set_hook(Hook hook, bool sees_inputs);
  /// How many times the graph has been planned.
  int64_t plans_made() const;

 private:
  struct Entry {
    std::shared_ptr<const Program> program;
    std::shared_ptr<Frames> frames;
    std::optional<Device> device;  ///< of the caller's arrays
    std::shared_ptr<const Monitor> monitor;
  };

  Entry entry_for(std::span<const Array> inputs, std::optional<Device> device);
  std::optional<Device> check_inputs(std::span<const Array> inputs) const;
  void check_outputs(const Program& program, std::span<const Array> outputs) const;

  Symbol written_;
  Symbol optimized_;
  std::vector<NodePtr> variables_;
  bool is_numpy_;
  bool static_shape_ = false;
  std::shared_ptr<Frames> frames_;  ///< with `static_alloc`

  mutable std::mutex mutex_;
  std::list<Entry> entries_;  ///< the last one used is first
  std::shared_ptr<const Monitor> monitor_;
  int64_t plans_made_ = 0;
};

}  // namespace opperf::graph
