#include "runtime/graph/compose.h"

#include <algorithm>
#include <atomic>

namespace opperf::graph {
namespace {

/// The argument for each of `names`; null where none is given.
std::vector<Edge> arranged(const Arguments& arguments, const std::vector<std::string>& names) {
  if (arguments.values.size() > names.size() && arguments.keys.empty()) {
    fail("takes ", names.size(), " inputs (", join(names, ", "), "), but got ",
         arguments.values.size());
  }
  std::vector<Edge> edges(names.size());
  for (size_t i = 0; i < arguments.values.size(); ++i) {
    const std::vector<Edge>& heads = arguments.values[i].heads;
    if (heads.size() != 1)
      fail("argument ", i, " has ", heads.size(), " outputs; choose one of them");
    if (arguments.keys.empty()) {
      edges[i] = heads[0];
      continue;
    }
    const std::string& key = arguments.keys[i];
    if (std::count(arguments.keys.begin(), arguments.keys.end(), key) > 1)
      fail(key, " is given twice");
    if (std::find(names.begin(), names.end(), key) == names.end()) {
      const std::string hint = did_you_mean(key, names);
      fail("no input named ", in_quotes(key),
           hint.empty() ? "; it has " + join(names, ", ") : hint);
    }
    for (size_t position = 0; position < names.size(); ++position) {
      if (names[position] == key) edges[position] = heads[0];
    }
  }
  return edges;
}

std::vector<std::string> input_names(const OpDef& op, const ParamStrings& attributes,
                                     size_t given) {
  Node sketch;
  sketch.op = &op;
  sketch.params = parse_params(op, parameters_among(op, attributes), given);
  sketch.input_specs = inputs_of(op, sketch.params, given);
  std::vector<std::string> names;
  names.reserve(sketch.input_specs.size());
  for (size_t i = 0; i < sketch.input_specs.size(); ++i) names.push_back(sketch.input_name(i));
  return names;
}

}  // namespace

Symbol compose(const OpDef& op, const ParamStrings& attributes, std::string name,
               const Arguments& arguments) {
  static std::atomic<int64_t> unnamed = 0;
  if (name.empty()) name = cat(lower(op.name), unnamed++);
  std::vector<Edge> inputs;
  try {
    inputs = arranged(arguments, input_names(op, attributes, arguments.values.size()));
  } catch (const Error&) {
    rethrow_for_node(name);
  }
  return Symbol::of(make_call(std::move(name), op, attributes, std::move(inputs)));
}

Symbol compose(const Symbol& symbol, const Arguments& arguments) {
  const std::vector<NodePtr> variables = symbol.inputs();
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const NodePtr& variable : variables) names.push_back(variable->name);
  const std::vector<Edge> edges = arranged(arguments, names);
  std::vector<std::pair<NodePtr, Edge>> replacements;
  replacements.reserve(edges.size());
  // The variables that stay are shared, so that both symbols can serve in one graph.
  for (size_t i = 0; i < edges.size(); ++i) {
    replacements.emplace_back(variables[i], edges[i].node ? edges[i] : Edge{variables[i]});
  }
  return symbol.substituted(replacements);
}

}  // namespace opperf::graph
