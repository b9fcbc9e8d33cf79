#pragma once

#include <unordered_set>

#include "runtime/graph/symbol.h"

namespace opperf::graph {

/// A graph with the same variables, in the same order, and the same results: constants are folded,
/// duplicate nodes merged, activations fused, and what no head needs any more is gone.
Symbol optimize(const Symbol& symbol);

/// The calls whose results follow from their inputs alone, and stay as they are. The others draw
/// random numbers, call outside code, or write, read or make something that an operator updates.
std::unordered_set<const Node*> pure_calls(const std::vector<NodePtr>& nodes);

}  // namespace opperf::graph
