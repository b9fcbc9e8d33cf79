// Short ways to write graphs in tests.
#pragma once

#include "runtime/graph/compose.h"
#include "runtime/registry.h"

namespace opperf::test {

inline graph::Symbol variable(const std::string& name) {
  return graph::Symbol::of(graph::make_variable(name));
}

inline graph::Symbol node(const std::string& op, const std::vector<graph::Symbol>& inputs,
                          const ParamStrings& params = {}, const std::string& name = "") {
  return graph::compose(Registry::global().at(op), params, name, {{}, inputs});
}

inline graph::Symbol group(const std::vector<graph::Symbol>& members) {
  graph::Symbol all;
  for (const graph::Symbol& member : members) {
    all.heads.insert(all.heads.end(), member.heads.begin(), member.heads.end());
  }
  return all;
}

/// The operators, in the order that they run in.
inline std::string calls_in(const graph::Symbol& symbol) {
  std::vector<std::string> names;
  for (const graph::NodePtr& each : symbol.nodes()) {
    if (each->op != nullptr) names.push_back(each->op->name);
  }
  return join(names, " ");
}

}  // namespace opperf::test
