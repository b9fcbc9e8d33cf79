#include "runtime/plan.h"

#include <algorithm>

#include "runtime/parse.h"

namespace opperf {
namespace {

/// Runs `body`, and starts the message of whatever it throws with the operator's name.
template <class Body>
auto naming(const OpDef& op, const Body& body) {
  try {
    return body();
  } catch (const Unsupported& error) {
    fail<Unsupported>(op.name, ": ", error.what());
  } catch (const Error& error) {
    fail(op.name, ": ", error.what());
  }
}

const OutputSpec& output_spec(const OpDef& op, size_t output) {
  return op.outputs[std::min(output, op.outputs.size() - 1)];
}

void require_input_count(const Plan& plan, size_t given) {
  const size_t wanted = plan.input_specs.size();
  if (given == wanted && given > 0) return;
  if (wanted == 0) fail("needs at least one input");
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min<size_t>(wanted, 8); ++i) names.push_back(plan.input_name(i));
  fail("takes ", wanted, wanted == 1 ? " input (" : " inputs (", join(names, ", "),
       wanted > names.size() ? " ..." : "", "), but got ", given);
}

}  // namespace

std::string input_name(const std::vector<const InputSpec*>& specs, size_t input) {
  const InputSpec* spec = specs[input];
  if (!spec->variadic) return spec->name;
  const auto first =
      static_cast<size_t>(std::find(specs.begin(), specs.end(), spec) - specs.begin());
  return cat(spec->name, input - first);
}

std::string Plan::input_name(size_t input) const { return opperf::input_name(input_specs, input); }

std::string Plan::output_name(size_t output) const {
  const std::string& name = output_spec(*op, output).name;
  return out.size() > op->outputs.size() ? cat(name, output) : name;
}

Domain Plan::domain(size_t input) const {
  const InputSpec& spec = *input_specs[input];
  return spec.domain_for ? spec.domain_for(*this) : spec.domain;
}

size_t Plan::visible_outputs() const {
  size_t count = 0;
  for (; count < out.size(); ++count) {
    const ParamTest& visible = output_spec(*op, count).visible;
    if (visible && !visible(params)) break;
  }
  return count;
}

size_t Plan::differentiable_outputs() const {
  size_t count = 0;
  while (count < out.size() && output_spec(*op, count).differentiable) ++count;
  return count;
}

bool Plan::has_gradient(size_t input) const {
  return op->has_gradient() && input_specs[input]->differentiable && is_floating(in[input].dtype);
}

Reads Plan::backward_reads() const {
  return op->gradient.reads_for ? op->gradient.reads_for(params) : op->gradient.reads;
}

Cost Plan::cost(Pass pass) const {
  Cost cost;
  if (pass == Pass::forward) {
    for (size_t i = 0; i < in.size(); ++i) {
      if (!input_specs[i]->shape_only) cost.bytes += in[i].bytes();
      if (input_specs[i]->updated) cost.bytes += in[i].bytes();
    }
    for (const TensorType& type : out) cost.bytes += type.bytes();
  } else {
    const Reads reads = backward_reads();
    for (size_t i = 0; i < in.size(); ++i) {
      if (reads.inputs.contains(i)) cost.bytes += in[i].bytes();
      if (has_gradient(i)) cost.bytes += in[i].bytes();
    }
    const size_t gradients = reads.out_grads ? differentiable_outputs() : 0;
    for (size_t i = 0; i < out.size(); ++i) {
      if (reads.outputs.contains(i)) cost.bytes += out[i].bytes();
      if (i < gradients) cost.bytes += out[i].bytes();
    }
  }
  const FlopCount& flops = pass == Pass::forward ? op->flops : op->gradient.flops;
  if (flops) cost.flops = flops(*this);
  return cost;
}

Params parse_params(const OpDef& op, const ParamStrings& strings, size_t input_count) {
  return naming(op, [&] {
    const bool counted = std::any_of(strings.begin(), strings.end(), [&](const auto& given) {
      return given.first == op.count_param;
    });
    if (op.count_param.empty() || counted) return op.params.parse(strings);
    ParamStrings completed = strings;
    completed.emplace_back(op.count_param, to_text(input_count));
    return op.params.parse(completed);
  });
}

std::vector<const InputSpec*> inputs_of(const OpDef& op, const Params& params, size_t given) {
  std::vector<const InputSpec*> specs;
  specs.reserve(op.inputs.size());
  for (const InputSpec& input : op.inputs) {
    if (input.present && !input.present(params)) continue;
    size_t count = input.variadic ? given : 1;
    if (input.variadic && !op.count_param.empty()) {
      count = parse_integer(ParamSchema::spell(*op.params.find(op.count_param), params));
    }
    specs.insert(specs.end(), count, &input);
  }
  return specs;
}

Plan make_plan(const OpDef& op, const Params& params, std::span<const PartialType> inputs) {
  return naming(op, [&] {
    Plan plan{&op, params, {}, {}, inputs_of(op, params, inputs.size())};
    require_input_count(plan, inputs.size());
    Inference inference(plan, inputs);
    if (!op.dtypes.contains(inference.dtype())) {
      fail<Unsupported>("does not take ", inference.dtype(), "; it takes ", op.dtypes);
    }
    op.infer(inference);
    plan.in.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inference.shape(i).validate();
      plan.in.push_back({inference.shape(i), inference.dtype(i)});
    }
    return plan;
  });
}

Plan make_plan(const OpDef& op, const Params& params, std::span<const TensorType> inputs) {
  std::vector<PartialType> known;
  known.reserve(inputs.size());
  for (const TensorType& type : inputs) known.push_back({type.shape, type.dtype});
  return make_plan(op, params, known);
}

const Shape& Inference::shape(size_t input) const {
  const std::optional<Shape>& shape = inputs_.at(input).shape;
  if (!shape) fail("the shape of ", name(input), " is needed");
  return *shape;
}

DType Inference::dtype(size_t input) const {
  return inputs_.at(input).dtype.value_or(inputs_[0].dtype.value_or(DType::float32));
}

void Inference::expect(size_t input, const Shape& shape, std::string_view given) {
  expect_shape(input, shape, given);
  expect_dtype(input, dtype());
}

void Inference::expect_shape(size_t input, const Shape& shape, std::string_view given) {
  suggest(input, shape);
  if (this->shape(input) != shape) {
    fail(name(input), " has shape ", this->shape(input), ", but ", name(0), " ", this->shape(0),
         given.empty() ? "" : " with ", given, " needs ", shape);
  }
}

void Inference::expect_dtype(size_t input, DType dtype) {
  suggest(input, dtype);
  if (this->dtype(input) != dtype) {
    fail(name(input), " is ", this->dtype(input), ", but ", name(0), " in ", this->dtype(0),
         " needs ", dtype);
  }
}

void Inference::suggest(size_t input, const Shape& shape) {
  if (!inputs_.at(input).shape) inputs_[input].shape = shape;
}

void Inference::suggest(size_t input, DType dtype) {
  if (!inputs_.at(input).dtype) inputs_[input].dtype = dtype;
}

void Inference::require_rank(size_t input, int least, int most) const {
  const int rank = shape(input).rank();
  if (rank >= least && rank <= most) return;
  std::string wanted = cat(least, " to ", most);
  if (least == most) wanted = to_text(least);
  if (most == Shape::kMaxRank) wanted = cat(least, " or more");
  fail(name(input), " has shape ", shape(input), ", but needs ", wanted, " axes");
}

void Inference::output(const Shape& shape, DType dtype) {
  shape.validate();
  plan_.out.push_back({shape, dtype});
}

void infer_same(Inference& inference) {
  for (size_t i = 1; i < inference.input_count(); ++i) inference.expect(i, inference.shape(0));
  inference.output(inference.shape(0));
}

}  // namespace opperf
