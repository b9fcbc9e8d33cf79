#include "runtime/backward_operator.h"

#include <algorithm>

#include "runtime/plan.h"
#include "runtime/sparse.h"

namespace opperf {
namespace {

struct Counts {
  size_t gradients;
  size_t inputs;
  size_t outputs;
};

Counts operand_counts(const OpDef& forward, const Params& params) {
  const size_t inputs = inputs_of(forward, params).size();
  const size_t outputs = count_outputs(forward, params, inputs);
  size_t gradients = 0;
  while (gradients < outputs &&
         forward.outputs[std::min(gradients, forward.outputs.size() - 1)].differentiable) {
    ++gradients;
  }
  return {gradients, inputs, outputs};
}

void infer(const OpDef& forward, Inference& inference) {
  const Counts counts = operand_counts(forward, inference.params());
  if (inference.input_count() != counts.gradients + counts.inputs + counts.outputs) {
    fail("takes the output gradients (", counts.gradients, "), inputs (", counts.inputs,
         ") and outputs (", counts.outputs, ") of ", forward.name, ", but got ",
         inference.input_count(), " arrays");
  }
  const auto type_at = [&](size_t i) { return TensorType{inference.shape(i), inference.dtype(i)}; };
  std::vector<TensorType> inputs;
  for (size_t i = 0; i < counts.inputs; ++i) inputs.push_back(type_at(counts.gradients + i));
  const Plan plan = make_plan(forward, inference.params(), inputs);
  const auto require = [&](size_t i, const TensorType& type) {
    if (!same_elements(type_at(i), type))
      fail(inference.name(i), " is ", type_at(i), ", but must be ", type);
  };
  for (size_t i = 0; i < counts.gradients; ++i) require(i, plan.out[i]);
  for (size_t i = 0; i < counts.outputs; ++i) {
    require(counts.gradients + counts.inputs + i, plan.out[i]);
  }
  for (size_t i = 0; i < counts.inputs; ++i) {
    if (!plan.input_specs[i]->differentiable) continue;
    if (!plan.has_gradient(i)) fail<Unsupported>(inputs[i].dtype, " inputs have no gradient");
    inference.output(inputs[i].shape, inputs[i].dtype);
  }
}

/// Sorts the flat operands into the groups that a gradient kernel expects.
void run(const OpDef& forward, const Kernel& kernel, Call& call) {
  const Counts counts = operand_counts(forward, call.params());
  const std::span<const Tensor> operands = call.in;
  const std::vector<const InputSpec*> specs = inputs_of(forward, call.params());
  std::vector<Tensor> in_grad;
  for (size_t i = 0, next = 0; i < counts.inputs; ++i) {
    in_grad.push_back(specs[i]->differentiable
                          ? call.out[next++]
                          : Tensor{TensorType(operands[counts.gradients + i])});
  }
  call.out_grad = operands.first(counts.gradients);
  call.in = operands.subspan(counts.gradients, counts.inputs);
  call.out = operands.last(counts.outputs);
  call.in_grad = in_grad;
  call.is_backward = true;
  call.leading_input = forward.leading_input;
  call.data_dtype = call.is_reference ? call.data_dtype : call.dtype();
  kernel(call);
}

}  // namespace

OpDef backward_operator(const OpDef& forward) {
  OpDef def;
  def.name = "_backward_" + forward.name;
  for (const std::string& alias : forward.aliases) {
    if (!alias.starts_with('_')) def.aliases.push_back("_backward_" + alias);
  }
  def.category = forward.category;
  def.help = "The gradient of " + forward.name + ".";
  def.forward = &forward;
  def.params = forward.params;
  def.inputs = {{.name = "operand",
                 .help = "The output gradients, then the inputs, then the outputs.",
                 .variadic = true}};
  def.outputs = {{.name = "gradient"}};
  def.output_count = [&forward](const Params& params) {
    const std::vector<const InputSpec*> specs = inputs_of(forward, params);
    return static_cast<size_t>(std::count_if(
        specs.begin(), specs.end(), [](const InputSpec* spec) { return spec->differentiable; }));
  };
  def.is_foreign = forward.is_foreign;
  def.dtypes = kStorable;
  def.holds_float8 = forward.holds_float8;
  def.infer = [&forward](Inference& inference) { infer(forward, inference); };
  def.kernel = [&forward](Call& call) { run(forward, forward.gradient.kernel, call); };
  def.on_gpu = forward.on_gpu;
  if (def.on_gpu) {
    def.gpu_kernel = [&forward](Call& call) { run(forward, forward.gradient.gpu_kernel, call); };
  }
  return def;
}

}  // namespace opperf
