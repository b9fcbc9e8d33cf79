#include "runtime/graph/optimize.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "runtime/invoke.h"
#include "runtime/registry.h"

namespace opperf::graph {
namespace {

/// Larger constants would bloat the graph's text. A plan still computes them only once.
constexpr int64_t kMostFoldedBytes = int64_t{1} << 20;

/// Copies the graph. `rewrite` gets each call with its new inputs, and gives the edges that stand
/// for its outputs.
template <class Rewrite>
Symbol rewritten(const Symbol& symbol, const Rewrite& rewrite) {
  std::unordered_map<const Node*, std::vector<Edge>> results;
  const auto mapped = [&](std::vector<Edge> edges) {
    for (Edge& edge : edges) edge = results.at(edge.node.get()).at(edge.output);
    return edges;
  };
  for (const NodePtr& node : symbol.nodes()) {
    results[node.get()] =
        node->op == nullptr ? Symbol::of(node).heads : rewrite(*node, mapped(node->inputs));
  }
  return {mapped(symbol.heads)};
}

std::vector<Edge> outputs_of(const NodePtr& node) {
  std::vector<Edge> edges;
  for (size_t i = 0; i < node->outputs; ++i) edges.push_back({node, i});
  return edges;
}

using Constants = std::unordered_map<const Node*, std::vector<Array>>;

/// Empty if the call is not a small constant. A call that fails is left to fail when the graph
/// runs.
std::vector<Array> evaluate(const Node& node, const Constants& constants) {
  std::vector<Array> inputs;
  for (const Edge& input : node.inputs) {
    const auto found = constants.find(input.node.get());
    if (found == constants.end()) return {};
    inputs.push_back(found->second[input.output]);
  }
  try {
    const PlanPtr plan = plan_call(*node.op, inputs, node.spelt);
    const auto suits = [](const TensorType& type) {
      return type.storage == Storage::dense && type.shape.rank() > 0 && type.size() > 0 &&
             type.bytes() <= kMostFoldedBytes;
    };
    if (plan->device.value_or(Device::cpu()).is_gpu()) return {};
    if (!std::all_of(plan->out.begin(), plan->out.end(), suits)) return {};
    std::vector<Array> results = execute(plan, inputs);
    for (const Array& result : results) result.wait();
    return results;
  } catch (const Error&) {
    return {};
  }
}

NodePtr constant_node(std::string name, const Array& value) {
  std::vector<uint8_t> bytes(value.type().bytes());
  value.copy_to_host(bytes.data(), std::ssize(bytes));
  // The operator repeats what it is given, so one element serves where all are the same.
  const int64_t word = size_of(value.dtype());
  if (std::equal(bytes.begin() + word, bytes.end(), bytes.begin())) bytes.resize(word);
  std::string hex;
  for (const uint8_t byte : bytes) {
    for (const int digit : {byte >> 4, byte & 15}) hex += "0123456789abcdef"[digit];
  }
  return make_call(std::move(name), Registry::global().at(Role::constant),
                   {{"shape", cat("(", join(value.shape(), ","), ")")},
                    {"dtype", to_text(value.dtype())},
                    {"hex", std::move(hex)}},
                   {});
}

Symbol fold_constants(const Symbol& symbol) {
  const std::unordered_set<const Node*> pure = pure_calls(symbol.nodes());
  Constants constants;
  return rewritten(symbol, [&](const Node& node, std::vector<Edge> inputs) {
    std::vector<Array> values =
        pure.contains(&node) ? evaluate(node, constants) : std::vector<Array>();
    if (!values.empty()) constants[&node] = values;
    if (values.empty() || inputs.empty()) return outputs_of(with_inputs(node, std::move(inputs)));
    std::vector<Edge> edges;
    edges.reserve(values.size());
    for (const Array& value : values) {
      edges.push_back(
          {constant_node(values.size() > 1 ? cat(node.name, edges.size()) : node.name, value)});
    }
    return edges;
  });
}

/// Equal for calls that differ only in their names, or in how parameters are spelt.
std::string signature(const Node& node, const std::vector<Edge>& inputs) {
  std::string text = node.op->name;
  for (const ParamSpec& spec : node.op->params.specs()) {
    text += cat("\n", ParamSchema::spell(spec, node.params));
  }
  for (const Edge& input : inputs) {
    text += cat("\n", reinterpret_cast<uintptr_t>(input.node.get()), ":", input.output);
  }
  return text;
}

/// A source whose shape is left open takes it from its reader, so two that look alike may differ.
bool depends_on_reader(const Node& node) {
  if (!node.inputs.empty()) return false;
  try {
    make_plan(*node.op, node.params, std::span<const PartialType>());
    return false;
  } catch (const Error&) {
    return true;
  }
}

Symbol merge_duplicates(const Symbol& symbol) {
  const std::unordered_set<const Node*> pure = pure_calls(symbol.nodes());
  std::unordered_map<std::string, NodePtr> seen;
  return rewritten(symbol, [&](const Node& node, std::vector<Edge> inputs) {
    NodePtr alone;
    const bool mergeable = pure.contains(&node) && !depends_on_reader(node);
    NodePtr& first = mergeable ? seen[signature(node, inputs)] : alone;
    if (!first) first = with_inputs(node, std::move(inputs));
    return outputs_of(first);
  });
}

Symbol fuse(const Symbol& symbol) {
  std::multimap<std::string, const OpDef*> fusions;
  for (const OpDef* op : Registry::global().operators()) {
    if (op->fusion.absorbs) fusions.emplace(op->fusion.producer, op);
  }
  std::unordered_map<const Node*, int> readers;
  for (const Edge& head : symbol.heads) ++readers[head.node.get()];
  for (const NodePtr& node : symbol.nodes()) {
    for (const Edge& input : node->inputs) ++readers[input.node.get()];
  }
  return rewritten(symbol, [&](const Node& node, std::vector<Edge> inputs) {
    if (inputs.size() == 1 && inputs[0].node->op != nullptr &&
        readers[node.inputs[0].node.get()] == 1) {
      const Node& producer = *inputs[0].node;
      for (auto [at, end] = fusions.equal_range(producer.op->name); at != end; ++at) {
        const OpDef& fused = *at->second;
        std::optional<ParamStrings> params = fused.fusion.absorbs(*node.op, node.params);
        if (!params) continue;
        params->insert(params->end(), producer.spelt.begin(), producer.spelt.end());
        return outputs_of(make_call(producer.name, fused, *params, producer.inputs));
      }
    }
    return outputs_of(with_inputs(node, std::move(inputs)));
  });
}

}  // namespace

Symbol optimize(const Symbol& symbol) { return fuse(merge_duplicates(fold_constants(symbol))); }

std::unordered_set<const Node*> pure_calls(const std::vector<NodePtr>& nodes) {
  const std::unordered_set<const Node*> updated = updated_nodes(nodes);
  const auto changes = [&](const Edge& input) { return updated.contains(input.node.get()); };
  std::unordered_set<const Node*> pure;
  for (const NodePtr& node : nodes) {
    if (node->op == nullptr || node->op->is_random || node->op->is_foreign) continue;
    if (updated.contains(node.get())) continue;
    if (std::none_of(node->inputs.begin(), node->inputs.end(), changes)) pure.insert(node.get());
  }
  return pure;
}

}  // namespace opperf::graph
