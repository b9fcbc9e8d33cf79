#include "runtime/plan.h"

#include <algorithm>
#include <atomic>

#include "runtime/parse.h"
#include "runtime/sparse_form.h"

namespace opperf {
namespace {

thread_local bool numpy_shape_here = false;
std::atomic<bool> numpy_shape_everywhere = false;

/// Runs `body`, and starts the message of whatever it throws with the operator's name.
template <class Body>
auto naming(const OpDef& op, const Body& body) {
  try {
    return body();
  } catch (const Unsupported& error) {
    fail<Unsupported>(op.name, ": ", error.what());
  } catch (const Incomplete& error) {
    fail<Incomplete>(op.name, ": ", error.what());
  } catch (const Error& error) {
    fail(op.name, ": ", error.what());
  }
}

const OutputSpec& output_spec(const OpDef& op, size_t output) {
  return op.outputs[std::min(output, op.outputs.size() - 1)];
}

void require_input_count(const Plan& plan, size_t given) {
  const size_t wanted = plan.input_specs.size();
  if (given == wanted && (given > 0 || plan.op->inputs.empty())) return;
  if (plan.op->inputs.empty()) fail("takes no inputs, but got ", given);
  if (wanted == 0) fail("needs at least one input");
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min<size_t>(wanted, 8); ++i) names.push_back(plan.input_name(i));
  fail("takes ", wanted, wanted == 1 ? " input (" : " inputs (", join(names, ", "),
       wanted > names.size() ? " ..." : "", "), but got ", given);
}

void refuse_float8(const Plan& plan) {
  const auto refuse = [](const std::string& name, DType dtype) {
    fail<Unsupported>(name, " would be ", dtype, ", but the operator has no float8; use cast");
  };
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (is_float8(plan.in[i].dtype)) refuse(plan.input_name(i), plan.in[i].dtype);
  }
  for (size_t i = 0; i < plan.out.size(); ++i) {
    if (is_float8(plan.out[i].dtype)) refuse(plan.output_name(i), plan.out[i].dtype);
  }
}

}  // namespace

std::string input_name(const std::vector<const InputSpec*>& specs, size_t input) {
  const InputSpec* spec = specs[input];
  if (!spec->variadic) return spec->name;
  // Alone or in repeated groups, its places are evenly spaced. Counting them would be quadratic.
  const auto place = specs.begin() + static_cast<ptrdiff_t>(input);
  const auto first = std::find(specs.begin(), place, spec);
  if (first == place) return cat(spec->name, 0);
  return cat(spec->name, (place - first) / (std::find(first + 1, place, spec) - first));
}

size_t count_outputs(const OpDef& op, const Params& params, size_t input_count) {
  if (op.output_count) return op.output_count(params);
  return op.output_per_input ? input_count : op.outputs.size();
}

size_t count_visible_outputs(const OpDef& op, const Params& params, size_t output_count) {
  size_t count = 0;
  for (; count < output_count; ++count) {
    const ParamTest& visible = output_spec(op, count).visible;
    if (visible && !visible(params)) break;
  }
  return count;
}

std::string output_name(const OpDef& op, size_t output, size_t output_count) {
  const std::string& name = output_spec(op, output).name;
  return output_count > op.outputs.size() ? cat(name, output) : name;
}

std::string Plan::input_name(size_t input) const { return opperf::input_name(input_specs, input); }

std::string Plan::output_name(size_t output) const {
  return opperf::output_name(*op, output, out.size());
}

Domain Plan::domain(size_t input) const {
  const InputSpec& spec = *input_specs[input];
  return spec.domain_for ? spec.domain_for(*this) : spec.domain;
}

size_t Plan::visible_outputs() const { return count_visible_outputs(*op, params, out.size()); }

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
  const auto bytes_read = [&](size_t input) {
    const auto& part = input_specs[input]->elements_read;
    return part ? std::min(in[input].size(), part(*this)) * size_of(in[input].dtype)
                : in[input].bytes();
  };
  Cost cost;
  if (pass == Pass::forward) {
    for (size_t i = 0; i < in.size(); ++i) {
      if (!input_specs[i]->shape_only) cost.bytes += bytes_read(i);
      if (input_specs[i]->updated) cost.bytes += in[i].bytes();
    }
    for (const TensorType& type : out) cost.bytes += type.bytes();
  } else {
    const Reads reads = backward_reads();
    int64_t written = 0;
    for (size_t i = 0; i < in.size(); ++i) {
      if (reads.inputs.contains(i)) cost.bytes += bytes_read(i);
      if (!has_gradient(i)) continue;
      cost.bytes += in[i].bytes();
      written += in[i].size();
    }
    // A gradient that only moves values reads no more of them than it writes.
    const bool moves = op->gradient.accuracy.kind == Accuracy::Kind::exact;
    const size_t gradients = reads.out_grads ? differentiable_outputs() : 0;
    for (size_t i = 0; i < out.size(); ++i) {
      if (reads.outputs.contains(i)) cost.bytes += out[i].bytes();
      if (i < gradients)
        cost.bytes +=
            (moves ? std::min(written, out[i].size()) : out[i].size()) * size_of(out[i].dtype);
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
    if (op.count_param.empty() || counted || op.input_layout) return op.params.parse(strings);
    ParamStrings completed = strings;
    completed.emplace_back(op.count_param, to_text(input_count));
    return op.params.parse(completed);
  });
}

std::vector<const InputSpec*> inputs_of(const OpDef& op, const Params& params, size_t given) {
  std::vector<const InputSpec*> specs;
  if (op.input_layout) {
    for (const size_t input : op.input_layout(params)) specs.push_back(&op.inputs.at(input));
    return specs;
  }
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

Plan make_plan(const OpDef& op, const Params& params, std::span<const PartialType> inputs,
               const PartialType& result) {
  return naming(op, [&] {
    Plan plan{&op, params, {}, {}, inputs_of(op, params, inputs.size())};
    require_input_count(plan, inputs.size());
    Inference inference(plan, inputs, result);
    const auto require_taken = [&](DType dtype) {
      if (!op.dtypes.contains(dtype)) {
        fail<Unsupported>("does not take ", dtype, "; it takes ", op.dtypes);
      }
    };
    if (!inputs.empty()) require_taken(inference.dtype());
    op.infer(inference);
    if (inputs.empty()) require_taken(plan.out.at(0).dtype);
    if (const size_t declared = count_outputs(op, params, inputs.size());
        plan.out.size() != declared) {
      fail("declares ", declared, " outputs, but infers ", plan.out.size());
    }
    plan.in.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      inference.shape(i).validate();
      plan.in.push_back({inference.shape(i), inference.dtype(i), inputs[i].storage});
      require_storable(plan.in[i]);
    }
    if (!op.holds_float8) refuse_float8(plan);
    choose_sparse_form(plan);
    return plan;
  });
}

Plan make_plan(const OpDef& op, const Params& params, std::span<const TensorType> inputs) {
  std::vector<PartialType> known;
  known.reserve(inputs.size());
  for (const TensorType& type : inputs) known.push_back({type.shape, type.dtype, type.storage});
  return make_plan(op, params, known);
}

const Shape& Inference::shape(size_t input) const {
  const std::optional<Shape>& shape = inputs_.at(input).shape;
  if (!shape) fail<Incomplete>("the shape of ", name(input), " is needed");
  return *shape;
}

DType Inference::dtype(size_t input) const {
  return inputs_.at(input).dtype.value_or(
      inputs_.at(plan_.op->leading_input).dtype.value_or(DType::float32));
}

void Inference::expect(size_t input, const Shape& shape, std::string_view given) {
  expect_shape(input, shape, given);
  expect_dtype(input, dtype());
}

void Inference::expect_shape(size_t input, const Shape& shape, std::string_view given) {
  if (!knows_shape(input)) inputs_[input].shape = shape;
  if (this->shape(input) != shape) {
    fail(name(input), " has shape ", this->shape(input), ", but ", name(0), " ", this->shape(0),
         given.empty() ? "" : " with ", given, " needs ", shape);
  }
}

void Inference::expect_dtype(size_t input, DType dtype) {
  suggest(input, dtype);
  if (this->dtype(input) != dtype) {
    fail(name(input), " is ", this->dtype(input), ", but ", name(plan_.op->leading_input), " in ",
         this->dtype(), " needs ", dtype);
  }
}

void Inference::suggest(size_t input, const Shape& shape) {
  if (!knows_shape(input) && inputs_[input].may_guess) inputs_[input].shape = shape;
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

void Inference::generate(const std::optional<Tuple>& shape, std::optional<DType> dtype,
                         std::string_view ctx, DType fallback) {
  if (!ctx.empty()) plan_.device = parse_device(ctx);
  const auto is_open = [](int64_t size) { return size == -1 || (size == 0 && !is_numpy_shape()); };
  const bool has_rank = shape && (!shape->empty() || is_numpy_shape());
  Shape result = has_rank ? Shape(*shape) : result_.shape.value_or(Shape{1});
  for (int axis = 0; has_rank && axis < result.rank(); ++axis) {
    if (!is_open(result[axis])) continue;
    if (!result_.shape || result_.shape->rank() != result.rank()) {
      fail<Incomplete>("shape (", join(*shape, ","), ") leaves the size of axis ", axis, " open");
    }
    result[axis] = (*result_.shape)[axis];
  }
  output(result, dtype.value_or(result_.dtype.value_or(fallback)));
}

bool is_numpy_shape() { return numpy_shape() != NumpyShape::off; }

NumpyShape numpy_shape() {
  if (numpy_shape_everywhere.load(std::memory_order_relaxed)) return NumpyShape::everywhere;
  return numpy_shape_here ? NumpyShape::on_this_thread : NumpyShape::off;
}

NumpyShape set_numpy_shape(NumpyShape setting) {
  const NumpyShape earlier = numpy_shape();
  numpy_shape_here = setting != NumpyShape::off;
  if (setting != NumpyShape::on_this_thread) numpy_shape_everywhere = numpy_shape_here;
  return earlier;
}

void infer_same(Inference& inference) {
  for (size_t i = 1; i < inference.input_count(); ++i) inference.expect(i, inference.shape(0));
  inference.output(inference.shape(0));
}

}  // namespace opperf
