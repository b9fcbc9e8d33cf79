#include "runtime/graph/infer.h"

#include <algorithm>

#include "runtime/parse.h"

namespace opperf::graph {
namespace {

bool is_whole(const Shape& shape) {
  return std::none_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; });
}

std::optional<Shape> noted_shape(const Node& variable) {
  const std::string* note = variable.attribute("__shape__");
  if (note == nullptr || is_none(*note)) return std::nullopt;
  return open_shape(parse_tuple(*note));
}

std::optional<DType> noted_dtype(const Node& variable) {
  const std::string* note = variable.attribute("__dtype__");
  for (const DType dtype : kAllDTypes) {
    if (note != nullptr && *note == to_text(static_cast<int>(dtype))) return dtype;
  }
  return std::nullopt;
}

bool keeps_shape(const OpDef& op) {
  const auto* function = op.infer.target<void (*)(Inference&)>();
  return function != nullptr && *function == infer_same;
}

/// Passes over the graph until nothing new is learnt. Operators work out their weights from their
/// data; shapes flow against the edges only through those whose operands all have one shape.
class Solver {
 public:
  Solver(const Symbol& symbol, const VariableTypes& known) : nodes_(symbol.nodes()) {
    for (const NodePtr& node : nodes_) {
      types_[node.get()].outputs.resize(node->outputs);
      if (node->op == nullptr) named(*node, [&] { start(*node, known); });
    }
  }

  GraphTypes solve() && {
    for (bool learnt = true; learnt;) {
      learnt = false;
      for (const NodePtr& node : nodes_) named(*node, [&] { learnt |= plan(*node); });
      for (size_t i = nodes_.size(); i-- > 0;) learnt |= spread(*nodes_[i]);
    }
    for (const auto& [variable, open] : checks_) {
      const std::optional<Shape>& shape = types_[variable].outputs[0].shape;
      if (shape && !fits(open, *shape)) {
        fail("variable ", in_quotes(variable->name), " has shape (", join(open, ","),
             "), but the graph needs ", *shape);
      }
    }
    return std::move(types_);
  }

 private:
  template <class Step>
  static void named(const Node& node, const Step& step) {
    try {
      step();
    } catch (const Error&) {
      rethrow_for_node(node.name);
    }
  }

  PartialType& type_of(const Edge& edge) { return types_[edge.node.get()].outputs[edge.output]; }

  void start(const Node& variable, const VariableTypes& known) {
    PartialType& type = types_[&variable].outputs[0];
    if (const auto given = known.find(&variable); given != known.end()) type = given->second;
    if (!type.shape) type.shape = noted_shape(variable);
    if (!type.shape || is_whole(*type.shape)) return;
    checks_.emplace_back(&variable, *type.shape);
    type.shape.reset();
  }

  /// Says whether the node has just got its plan.
  bool plan(const Node& node) {
    NodeTypes& types = types_[&node];
    if (node.op == nullptr || types.plan) return false;
    std::vector<PartialType> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Node& producer = *node.inputs[i].node;
      // Only variables and sources take what their readers need.
      if (!producer.inputs.empty() && !types_[&producer].plan) return false;
      PartialType& input = inputs.emplace_back(type_of(node.inputs[i]));
      // A loss takes labels of several shapes, and MXNet fills in the usual one.
      input.may_guess = node.input_specs[i]->name == "label";
      if (!input.dtype && i == node.op->leading_input) input.dtype = noted_dtype(producer);
    }
    try {
      types.plan = std::make_shared<Plan>(make_plan(
          *node.op, node.params, inputs, inputs.empty() ? types.outputs[0] : PartialType{}));
    } catch (const Incomplete& error) {
      types.missing = error.what();
      return false;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) learn(node.inputs[i], types.plan->in[i].shape);
    for (size_t i = 0; i < node.outputs; ++i) {
      const TensorType& result = types.plan->out[i];
      if (const std::optional<Shape>& needed = types.outputs[i].shape;
          needed && *needed != result.shape) {
        fail("its result has shape ", result.shape, ", but the graph needs ", *needed);
      }
      types.outputs[i] = {result.shape, result.dtype, result.storage};
    }
    return true;
  }

  /// Says whether the shape is news. One input may be given twice, so the shapes must still agree.
  bool learn(const Edge& edge, const Shape& shape) {
    std::optional<Shape>& known = type_of(edge).shape;
    if (known && *known != shape)
      fail(edge.name(), " has shape ", *known, " where ", shape, " is needed");
    return !std::exchange(known, shape).has_value();
  }

  bool spread(const Node& node) {
    if (node.op == nullptr || types_[&node].plan || !keeps_shape(*node.op)) return false;
    std::optional<Shape> shape = types_[&node].outputs[0].shape;
    for (const Edge& input : node.inputs) {
      if (!shape) shape = type_of(input).shape;
    }
    if (!shape) return false;
    const Shape& common = *shape;
    bool learnt = false;
    for (const Edge& input : node.inputs) named(node, [&] { learnt |= learn(input, common); });
    return learnt;
  }

  std::vector<NodePtr> nodes_;
  GraphTypes types_;
  std::vector<std::pair<const Node*, Shape>> checks_;
};

}  // namespace

GraphTypes infer_types(const Symbol& symbol, const VariableTypes& known) {
  return Solver(symbol, known).solve();
}

bool fits(const Shape& open, const Shape& shape) {
  return std::equal(open.begin(), open.end(), shape.begin(), shape.end(),
                    [](int64_t size, int64_t actual) { return size < 0 || size == actual; });
}

std::optional<Shape> open_shape(std::span<const int64_t> sizes) {
  if (sizes.empty() && !is_numpy_shape()) return std::nullopt;
  Shape shape(sizes);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < -1) fail("shape (", join(sizes, ","), ") has a negative size");
    if (shape[axis] == 0 && !is_numpy_shape()) shape[axis] = -1;
  }
  return shape;
}

}  // namespace opperf::graph
