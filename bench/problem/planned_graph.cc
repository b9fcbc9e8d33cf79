#include "bench/problem/planned_graph.h"

#include <algorithm>

#include "bench/problem/json_reading.h"
#include "bench/problem/known_part.h"
#include "reports/files.h"
#include "runtime/graph/infer.h"
#include "runtime/graph/symbol_file.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

using graph::NodePtr;
using graph::Program;

graph::VariableTypes given_types(const std::vector<NodePtr>& variables,
                                 const ParamStrings& inputs) {
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const NodePtr& variable : variables) names.push_back(variable->name);
  graph::VariableTypes given;
  for (const auto& [name, text] : inputs) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
      const std::string hint = did_you_mean(name, names);
      fail("it has no input named ", in_quotes(name),
           hint.empty() && !names.empty() ? "; its first is " + in_quotes(names[0]) : hint);
    }
    const GivenInput input = parse_input(name, text);
    if (input.sparsity) fail(name, " cannot be sparse in a profile");
    if (!given
             .try_emplace(variables[found - names.begin()].get(),
                          PartialType{input.shape, input.dtype})
             .second)
      fail("the shape of ", name, " is given twice");
  }
  return given;
}

Case case_of(const Program::Step& step) {
  const Plan& plan = *step.plan;
  const OpDef& op = *plan.op;
  CaseRequest request{.op = &op, .params = step.node->spelt};
  for (size_t i = 0; i < plan.in.size(); ++i)
    request.inputs.push_back({plan.input_name(i), plan.in[i].shape, plan.in[i].dtype});
  if (op.inputs.empty() && op.params.find("shape") != nullptr) {
    // The graph may have left sizes open.
    std::erase_if(request.params, [](const auto& given) { return given.first == "shape"; });
    request.params.emplace_back("shape", cat("(", join(plan.out[0].shape, ","), ")"));
  }
  request.lift_dtype_param();
  if (!request.dtype) request.dtype = op.dtype_param.empty() ? plan.dtype() : plan.out[0].dtype;
  Case made = make_case(request);
  if (made.unsupported || made.plan.in != plan.in || made.plan.out != plan.out)
    fail("no case has these operands");
  return made;
}

}  // namespace

graph::Symbol parse_symbol(std::string_view bytes) {
  return graph::symbol_from_json(reports::one_line(parse_json(bytes)));
}

PlannedGraph::PlannedGraph(const std::string& path, ParamStrings inputs) {
  Json file = parse_json(reports::read_file(path, kMostInputMebibytes));
  left_out = cut_unknown_operators(file, inputs);
  const graph::Symbol symbol = graph::symbol_from_json(reports::one_line(file));
  const std::vector<NodePtr> variables = symbol.inputs();
  const graph::VariableTypes given = given_types(variables, inputs);
  const graph::GraphTypes inferred = graph::infer_types(symbol, given);
  std::vector<TensorType> types;
  for (const NodePtr& variable : variables) {
    const PartialType& type = inferred.at(variable.get()).outputs.at(0);
    if (!type.shape)
      fail("the shape of ", variable->name, " is needed; give it as in --set ", variable->name,
           "=1x3x224x224");
    types.push_back({type.shape.value_or(Shape()), type.dtype.value_or(DType::float32)});
  }
  program = std::make_shared<Program>(symbol, variables, types, Device::cpu(), false);

  needs_gradient.resize(program->values.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    needs_gradient[i] = !given.contains(variables[i].get()) && is_floating(types[i].dtype) &&
                        !program->values[i].updated_in_training;
  }
  for (const Program::Step& step : program->steps) {
    bool passes_gradient = false;
    for (size_t i = 0; i < step.inputs().size(); ++i)
      passes_gradient |= step.plan->has_gradient(i) && needs_gradient[step.inputs()[i]];
    for (const size_t output : step.outputs()) needs_gradient[output] = passes_gradient;
  }
}

Model PlannedGraph::model() const {
  Model model{.format = Model::kSymbolFormat};
  for (const Program::Step& step : program->steps) {
    if (!step.node) continue;
    ModelCall& call = model.calls.emplace_back(ModelCall{step.node->name, step.plan->op->name});
    for (size_t i = 0; i < step.inputs().size(); ++i)
      call.skips_gradients |= step.plan->has_gradient(i) && !needs_gradient[step.inputs()[i]];
    call.may_have_backward = call.has_backward =
        !step.outputs().empty() && needs_gradient[step.outputs()[0]];
    try {
      call.cases = {case_of(step)};
    } catch (const Error& error) {
      call.reason = error.what();
    }
  }
  model.calls.insert(model.calls.end(), left_out.begin(), left_out.end());
  return model;
}

}  // namespace opperf::bench
