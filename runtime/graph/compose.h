// MXNet's two ways of giving a symbol its inputs.
#pragma once

#include "runtime/graph/symbol.h"

namespace opperf::graph {

/// Symbols of one output each. With keys, one for each value; without, by position.
struct Arguments {
  std::vector<std::string> keys;
  std::vector<Symbol> values;
};

/// A call of `op`. Without a name it gets one such as `relu3`.
Symbol compose(const OpDef& op, const ParamStrings& attributes, std::string name,
               const Arguments& arguments);
/// A copy of `symbol` in which the arguments stand for its variables.
Symbol compose(const Symbol& symbol, const Arguments& arguments);

}  // namespace opperf::graph
