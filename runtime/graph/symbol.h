// Graphs of operator calls, as MXNet's symbols.
#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/plan.h"

namespace opperf::graph {

struct Node;
using NodePtr = std::shared_ptr<Node>;

/// One output of a node.
struct Edge {
  NodePtr node;
  size_t output = 0;

  const std::string& producer() const;
  /// `<node>_<output>`, or the name of a variable.
  std::string name() const;
  bool operator==(const Edge&) const = default;
};

/// A variable, or a call. Once made, only its notes change.
struct Node {
  std::string name;
  const OpDef* op = nullptr;  ///< null for a variable
  ParamStrings spelt;         ///< the parameters, as they were given
  ParamStrings notes;         ///< other attributes, such as `__shape__`
  Params params;
  std::vector<Edge> inputs;
  std::vector<const InputSpec*> input_specs;
  size_t outputs = 1;  ///< hidden ones included
  size_t visible_outputs = 1;

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::string input_name(size_t input) const;
  std::string output_name(size_t output) const;
  /// A parameter or a note; null if there is none.
  const std::string* attribute(std::string_view key) const;
  /// Throws for a key that would be a parameter.
  void set_note(const std::string& key, const std::string& value);
};

/// Whether an attribute of a call is for front ends, as `__lr_mult__` is, and is no parameter.
bool is_note(const OpDef& op, std::string_view key);
/// The attributes that are not notes.
ParamStrings parameters_among(const OpDef& op, ParamStrings attributes);

NodePtr make_variable(std::string name, ParamStrings notes = {});
/// Sorts `attributes` into parameters and notes. Inputs that are null or left off the end become
/// variables named `<name>_<input>`. Errors name the node.
NodePtr make_call(std::string name, const OpDef& op, const ParamStrings& attributes,
                  std::vector<Edge> inputs);
/// The same call on other inputs.
NodePtr with_inputs(const Node& node, std::vector<Edge> inputs);

/// Throws the exception that is being handled again, with the node's name before its message.
[[noreturn]] void rethrow_for_node(const std::string& name);

/// The nodes whose value one of `nodes` updates.
std::unordered_set<const Node*> updated_nodes(const std::vector<NodePtr>& nodes);

/// Some outputs, and all that they are computed from. Copies share their nodes.
struct Symbol {
  std::vector<Edge> heads;

  /// The visible outputs of a node.
  static Symbol of(const NodePtr& node);

  /// Each node once, after its inputs, in MXNet's depth-first order.
  std::vector<NodePtr> nodes() const;

  enum class Inputs : uint8_t { all, arguments, auxiliary_states };
  /// The variables. An auxiliary state is one that some operator updates.
  std::vector<NodePtr> inputs(Inputs which = Inputs::all) const;
  /// Every variable, and the visible outputs of every call.
  Symbol internals() const;
  /// A copy with nodes of its own, in which some variables are replaced.
  Symbol substituted(const std::vector<std::pair<NodePtr, Edge>>& replacements = {}) const;
};

}  // namespace opperf::graph
