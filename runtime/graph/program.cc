#include "runtime/graph/program.h"

#include <algorithm>
#include <map>

#include "runtime/execute.h"
#include "runtime/graph/infer.h"
#include "runtime/graph/optimize.h"
#include "runtime/registry.h"

namespace opperf::graph {
namespace {

using Kind = Program::Value::Kind;

/// Hands out stretches of one block: the first gap that is large enough, or else the end.
class BlockPlanner {
 public:
  int64_t take(int64_t bytes) {
    bytes = padded(bytes);
    if (bytes == 0) return 0;
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const auto [offset, size] = *gap;
      if (size < bytes && offset + size < end_) continue;
      gaps_.erase(gap);
      if (size > bytes) gaps_[offset + bytes] = size - bytes;
      end_ = std::max(end_, offset + bytes);
      return offset;
    }
    if (end_ > (int64_t{1} << 60)) fail<OutOfMemory>("the graph needs more than 2^60 bytes");
    return std::exchange(end_, end_ + bytes);
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    auto gap = gaps_.emplace(offset, padded(bytes)).first;
    if (gap != gaps_.begin() && touches(std::prev(gap))) gap = joined(std::prev(gap));
    if (touches(gap)) joined(gap);
  }

  int64_t end() const { return end_; }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  static int64_t padded(int64_t bytes) { return (bytes + 63) / 64 * 64; }
  bool touches(Gaps::iterator gap) const {
    return std::next(gap) != gaps_.end() && gap->first + gap->second == std::next(gap)->first;
  }
  Gaps::iterator joined(Gaps::iterator gap) {
    gap->second += std::next(gap)->second;
    gaps_.erase(std::next(gap));
    return gap;
  }

  Gaps gaps_;
  int64_t end_ = 0;
};

void place_temporaries(Program& program) {
  std::vector<size_t> last_step(program.values.size());
  for (size_t i = 0; i < program.steps.size(); ++i) {
    for (const size_t value : program.steps[i].operands) last_step[value] = i;
  }
  for (size_t value = 0; value < last_step.size(); ++value) {
    if (program.values[value].kind != Kind::temporary) continue;
    program.steps[last_step[value]].last_uses.push_back(value);
  }
  BlockPlanner block;
  for (const Program::Step& step : program.steps) {
    for (const size_t output : step.outputs()) {
      Program::Value& value = program.values[output];
      if (value.kind == Kind::temporary) value.offset = block.take(value.type.bytes());
    }
    for (const size_t ended : step.last_uses) {
      block.give_back(program.values[ended].offset, program.values[ended].type.bytes());
    }
  }
  program.block_bytes = block.end();
}

/// Runs the step now if all that it reads is constant, and says whether it did.
bool settle(Program& program, const Program::Step& step) {
  std::vector<Array> inputs;
  for (const size_t input : step.inputs()) {
    if (program.values[input].kind != Kind::constant) return false;
    inputs.push_back(program.values[input].constant);
  }
  std::vector<Array> results;
  if (inputs.empty()) results.emplace_back(step.plan->out[0], program.device);
  results = execute(step.plan, inputs, results);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].wait();
    program.values[step.outputs()[i]].kind = Kind::constant;
    program.values[step.outputs()[i]].constant = results[i];
  }
  return true;
}

void add_output(Program& program, size_t value) {
  if (program.values[value].kind != Kind::temporary || program.values[value].updated_in_training) {
    const OpDef& copy = Registry::global().at(Role::copy);
    const TensorType type = program.values[value].type;
    const PartialType input{type.shape, type.dtype, type.storage};
    const auto plan =
        std::make_shared<Plan>(make_plan(copy, parse_params(copy, {}, 1), {&input, 1}));
    program.steps.push_back({nullptr, plan, {value, program.values.size()}});
    value = program.values.size();
    program.values.push_back({plan->out[0]});
  }
  program.values[value].kind = Kind::output;
  program.values[value].position = program.outputs.size();
  program.outputs.push_back(value);
}

Device device_for(const std::vector<NodePtr>& nodes, const GraphTypes& types,
                  std::optional<Device> device) {
  for (const NodePtr& node : nodes) {
    const NodeTypes& found = types.at(node.get());
    if (node->op == nullptr) continue;
    if (!found.plan) fail("node ", in_quotes(node->name), ": ", found.missing);
    const std::optional<Device> wanted = found.plan->device;
    if (wanted && device && *wanted != *device) {
      fail("node ", in_quotes(node->name), ": ctx is ", *wanted, ", but the graph runs on ",
           *device);
    }
    if (wanted) device = wanted;
  }
  return device.value_or(Device::cpu());
}

}  // namespace

Program::Program(const Symbol& symbol, const std::vector<NodePtr>& variables,
                 std::vector<TensorType> types, std::optional<Device> place, bool keeps_constants)
    : input_types(std::move(types)) {
  VariableTypes known;
  std::unordered_map<const Node*, size_t> first_value;
  for (size_t i = 0; i < variables.size(); ++i) {
    const TensorType& type = input_types[i];
    known[variables[i].get()] = {type.shape, type.dtype, type.storage};
    first_value[variables[i].get()] = i;
    values.push_back({type, Kind::input, i});
  }
  const auto value_of = [&](const Edge& edge) {
    return first_value.at(edge.node.get()) + edge.output;
  };
  const std::vector<NodePtr> nodes = symbol.nodes();
  const GraphTypes inferred = infer_types(symbol, known);
  device = device_for(nodes, inferred, place);

  const std::unordered_set<const Node*> pure = pure_calls(nodes);
  for (const NodePtr& node : nodes) {
    if (node->op == nullptr) continue;
    Step step{node, inferred.at(node.get()).plan};
    first_value[node.get()] = values.size();
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const size_t value = step.operands.emplace_back(value_of(node->inputs[i]));
      // A source is planned on its own, and may have another dtype than its reader took it for.
      if (values[value].type != step.plan->in[i]) {
        fail("node ", in_quotes(node->name), ": ", node->inputs[i].name(), " is ",
             values[value].type, " where ", step.plan->in[i], " is needed");
      }
      values[value].updated_in_training |= node->input_specs[i]->is_written(true);
      values[value].updated_in_inference |= node->input_specs[i]->is_written(false);
    }
    for (const TensorType& type : step.plan->out) {
      step.operands.push_back(values.size());
      values.push_back({type});
    }
    needs_arrays |= node->op->is_foreign;
    try {
      if (keeps_constants && pure.contains(node.get()) && settle(*this, step)) continue;
    } catch (const Error&) {
      rethrow_for_node(node->name);
    }
    steps.push_back(std::move(step));
  }
  for (const Edge& head : symbol.heads) add_output(*this, value_of(head));
  for (const Value& value : values) needs_arrays |= value.type.storage != Storage::dense;
  place_temporaries(*this);
}

}  // namespace opperf::graph
