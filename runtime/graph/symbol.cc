#include "runtime/graph/symbol.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/foreign_error.h"

namespace opperf::graph {
namespace {

const std::string* find(const ParamStrings& pairs, std::string_view key) {
  for (const auto& [name, value] : pairs) {
    if (name == key) return &value;
  }
  return nullptr;
}

void complete_inputs(Node& node) {
  const OpDef& op = *node.op;
  node.params = parse_params(op, node.spelt, node.inputs.size());
  node.input_specs = inputs_of(op, node.params, node.inputs.size());
  if (node.inputs.size() > node.input_specs.size()) {
    fail(op.name, ": takes ", node.input_specs.size(), " inputs, but got ", node.inputs.size());
  }
  if (!op.count_param.empty() && !op.input_layout && find(node.spelt, op.count_param) == nullptr) {
    node.spelt.emplace_back(op.count_param, to_text(node.inputs.size()));
  }
  node.inputs.resize(node.input_specs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Edge& input = node.inputs[i];
    if (!input.node) input = {make_variable(cat(node.name, "_", node.input_name(i)))};
    if (input.output >= input.node->outputs) {
      fail("input ", i, " is output ", input.output, " of ", in_quotes(input.producer()),
           ", which has ", input.node->outputs);
    }
  }
}

}  // namespace

const std::string& Edge::producer() const { return node->name; }

std::string Edge::name() const {
  if (node->op == nullptr) return node->name;
  return cat(node->name, "_", node->output_name(output));
}

// Unlinks in a loop: a long chain of destructors would overflow the stack.
Node::~Node() {
  std::vector<Edge> pending = std::move(inputs);
  while (!pending.empty()) {
    const NodePtr node = std::move(pending.back().node);
    pending.pop_back();
    if (node.use_count() != 1) continue;
    for (Edge& input : node->inputs) pending.push_back(std::move(input));
    node->inputs.clear();
  }
}

std::string Node::input_name(size_t input) const {
  return op->name_input ? op->name_input(params, input) : opperf::input_name(input_specs, input);
}

std::string Node::output_name(size_t output) const {
  return op->name_output ? op->name_output(params, output)
                         : opperf::output_name(*op, output, outputs);
}

const std::string* Node::attribute(std::string_view key) const {
  const std::string* value = find(spelt, key);
  if (value == nullptr) value = find(notes, key);
  return value != nullptr ? value : find(notes, cat("__", key, "__"));
}

void Node::set_note(const std::string& key, const std::string& value) {
  if (op != nullptr && !is_note(*op, key)) {
    fail("node ", in_quotes(name), ": ", in_quotes(key),
         " would be a parameter, and those are fixed; write it as __", key, "__");
  }
  std::erase_if(notes, [&](const auto& note) { return note.first == key; });
  notes.emplace_back(key, value);
}

bool is_note(const OpDef& op, std::string_view key) {
  if (key.size() > 4 && key.starts_with("__") && key.ends_with("__")) return true;
  if (op.params.is_open()) return false;
  // MXNet also takes these bare, or after the name of an input.
  constexpr std::array<std::string_view, 6> kBare = {
      "ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope"};
  return std::any_of(kBare.begin(), kBare.end(), [&](std::string_view bare) {
    return key == bare || key.ends_with(cat("_", bare));
  });
}

ParamStrings parameters_among(const OpDef& op, ParamStrings attributes) {
  std::erase_if(attributes, [&](const auto& pair) { return is_note(op, pair.first); });
  return attributes;
}

void rethrow_for_node(const std::string& name) {
  ErrorReport report = ErrorReport::of_current_exception();
  report.message = cat("node ", in_quotes(name), ": ", report.message);
  report.raise();
}

NodePtr make_variable(std::string name, ParamStrings notes) {
  auto node = std::make_shared<Node>();
  node->name = std::move(name);
  node->notes = std::move(notes);
  return node;
}

NodePtr make_call(std::string name, const OpDef& op, const ParamStrings& attributes,
                  std::vector<Edge> inputs) {
  NodePtr node = make_variable(std::move(name));
  node->op = &op;
  node->inputs = std::move(inputs);
  for (const auto& pair : attributes)
    (is_note(op, pair.first) ? node->notes : node->spelt).push_back(pair);
  try {
    complete_inputs(*node);
    node->outputs = count_outputs(op, node->params, node->inputs.size());
    node->visible_outputs = count_visible_outputs(op, node->params, node->outputs);
  } catch (const Error&) {
    rethrow_for_node(node->name);
  }
  return node;
}

NodePtr with_inputs(const Node& node, std::vector<Edge> inputs) {
  NodePtr copy = make_variable(node.name, node.notes);
  copy->op = node.op;
  copy->spelt = node.spelt;
  copy->params = node.params;
  copy->inputs = std::move(inputs);
  copy->input_specs = node.input_specs;
  copy->outputs = node.outputs;
  copy->visible_outputs = node.visible_outputs;
  return copy;
}

std::unordered_set<const Node*> updated_nodes(const std::vector<NodePtr>& nodes) {
  std::unordered_set<const Node*> updated;
  for (const NodePtr& node : nodes) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->input_specs[i]->updated) updated.insert(node->inputs[i].node.get());
    }
  }
  return updated;
}

Symbol Symbol::of(const NodePtr& node) {
  Symbol symbol;
  for (size_t i = 0; i < node->visible_outputs; ++i) symbol.heads.push_back({node, i});
  return symbol;
}

std::vector<NodePtr> Symbol::nodes() const {
  std::vector<NodePtr> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<const NodePtr*, size_t>> path;  // each with its next input
  const auto visit = [&](const Edge& edge) {
    if (seen.insert(edge.node.get()).second) path.emplace_back(&edge.node, 0);
  };
  for (const Edge& head : heads) {
    visit(head);
    while (!path.empty()) {
      const NodePtr& node = *path.back().first;
      if (const size_t next = path.back().second++; next < node->inputs.size()) {
        visit(node->inputs[next]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

std::vector<NodePtr> Symbol::inputs(Inputs which) const {
  std::vector<NodePtr> found = nodes();
  const std::unordered_set<const Node*> updated = updated_nodes(found);
  std::erase_if(found, [&](const NodePtr& node) {
    const Inputs kind = updated.contains(node.get()) ? Inputs::auxiliary_states : Inputs::arguments;
    return node->op != nullptr || (which != Inputs::all && which != kind);
  });
  return found;
}

Symbol Symbol::internals() const {
  Symbol all;
  for (const NodePtr& node : nodes()) {
    for (Edge& edge : of(node).heads) all.heads.push_back(std::move(edge));
  }
  return all;
}

Symbol Symbol::substituted(const std::vector<std::pair<NodePtr, Edge>>& replacements) const {
  std::unordered_map<const Node*, Edge> copies;
  for (const auto& [variable, edge] : replacements) copies[variable.get()] = edge;
  const auto copied = [&](std::vector<Edge> edges) {
    for (Edge& edge : edges) {
      const Edge& copy = copies.at(edge.node.get());
      // A variable has only output 0, and the copy of a call is noted with output 0.
      edge = {copy.node, copy.output + edge.output};
    }
    return edges;
  };
  for (const NodePtr& node : nodes()) {
    if (!copies.contains(node.get()))
      copies[node.get()] = {with_inputs(*node, copied(node->inputs))};
  }
  return {copied(heads)};
}

}  // namespace opperf::graph
