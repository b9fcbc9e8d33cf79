// Shapes and dtypes throughout a graph, from those of some of its variables.
#pragma once

#include <unordered_map>

#include "runtime/graph/symbol.h"
#include "runtime/launch.h"

namespace opperf::graph {

struct NodeTypes {
  std::vector<PartialType> outputs;
  PlanPtr plan;         ///< null for a variable, and for a call whose inputs stay unknown
  std::string missing;  ///< for the latter: why, if the cause lies with this node
};

using GraphTypes = std::unordered_map<const Node*, NodeTypes>;
using VariableTypes = std::unordered_map<const Node*, PartialType>;

/// A known shape may have sizes of -1, and then only serves as a check. The `__shape__` of a
/// variable counts where nothing is known of it. Throws an `Error` that names the node where types
/// conflict.
GraphTypes infer_types(const Symbol& symbol, const VariableTypes& known);

/// Reads a shape as this thread does: null if it has no rank, and -1 for each size that is unknown.
std::optional<Shape> open_shape(std::span<const int64_t> sizes);
/// Whether `shape` has the rank of `open`, and the sizes that it knows.
bool fits(const Shape& open, const Shape& shape);

}  // namespace opperf::graph
