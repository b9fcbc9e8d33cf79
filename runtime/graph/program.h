// A graph that is planned for one set of input types: its calls in order, and the life of each
// value.
#pragma once

#include <span>
#include <vector>

#include "runtime/array.h"
#include "runtime/graph/symbol.h"
#include "runtime/launch.h"

namespace opperf::graph {

struct Program {
  struct Value {
    enum class Kind : uint8_t { input, output, constant, temporary };
    TensorType type;
    Kind kind = Kind::temporary;
    size_t position = 0;  ///< among the inputs or the outputs
    int64_t offset = 0;   ///< of a temporary, in a block that all of them share
    Array constant;
    bool updated_in_training = false;
    bool updated_in_inference = false;

    bool is_updated(bool training) const {
      return training ? updated_in_training : updated_in_inference;
    }
  };
  struct Step {
    NodePtr node;  ///< null for a copy into an output
    PlanPtr plan;
    std::vector<size_t> operands;   ///< the values that are its inputs, then its outputs
    std::vector<size_t> last_uses;  ///< the temporaries that no later step needs

    std::span<const size_t> inputs() const { return std::span(operands).first(plan->in.size()); }
    std::span<const size_t> outputs() const { return std::span(operands).last(plan->out.size()); }
  };

  /// `variables` are in the order of `input_types`. With `keeps_constants`, the calls that depend
  /// on no variable run now, and not each time. Errors name the node.
  Program(const Symbol& symbol, const std::vector<NodePtr>& variables,
          std::vector<TensorType> input_types, std::optional<Device> device, bool keeps_constants);

  std::vector<TensorType> input_types;
  Device device;
  std::vector<Value> values;  ///< the inputs come first
  std::vector<Step> steps;
  std::vector<size_t> outputs;  ///< each is a value of its own, which one step writes
  int64_t block_bytes = 0;
  /// Whether it has sparse values or calls outside code, so that each step needs arrays.
  bool needs_arrays = false;
};

}  // namespace opperf::graph
