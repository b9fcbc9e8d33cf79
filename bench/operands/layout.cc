#include "bench/operands/layout.h"

#include <algorithm>

#include <utility>

#include "bench/problem/case_plan.h"
#include "bench/problem/problem.h"
#include "runtime/judge.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {

namespace {

/// Sizes this large are refused before anything is placed; the cap only keeps sums from wrapping.
constexpr int64_t kMostBytes = int64_t{1} << 56;
/// Of an input with a structure, which no flipping of bits would keep.
constexpr int kDraws = 3;

bool gradient_needs_forward(const Plan& plan) {
  if (!has_backward(plan)) return false;
  const Reads reads = plan.backward_reads();
  for (size_t i = 0; i < std::max(plan.in.size(), plan.out.size()); ++i) {
    if (reads.inputs.contains(i) || reads.outputs.contains(i)) return true;
  }
  return judge_of(plan, Pass::backward) != nullptr;
}

}  // namespace

Layout::Layout(const Case& source, const Plan& plan, const SharedMemory& memory,
               const LayoutOptions& options)
    : memory_(&memory),
      spec_{.is_random = plan.op->is_random,
            .gradient_needs_forward = gradient_needs_forward(plan)},
      visible_outputs_(plan.visible_outputs()),
      operands_end_(options.start) {
  name_call(source, spec_);

  const auto place = [&](Group group, size_t position, std::string name, TensorType type) {
    const bool is_result = worker::is_result(group);
    if ((is_result ? options.wide_results : options.wide_operands) && is_floating(type.dtype))
      type.dtype = DType::float64;
    if (group == Group::out_grads || (options.wide_results && is_result))
      type.storage = Storage::dense;
    const InputSpec* input = group == Group::inputs ? plan.input_specs[position] : nullptr;
    Slot slot{.name = std::move(name),
              .shape = {type.shape.begin(), type.shape.end()},
              .dtype = to_text(type.dtype),
              .bytes = type.bytes(),
              .position = position,
              .updated = input != nullptr && input->updated,
              .storage = to_text(type.storage)};
    slot.is_weight = input != nullptr && is_weight(plan, position);
    if (options.is_timed && input != nullptr && input->shaping.apply && !sparsities_[position])
      slot.variation.draws = kDraws;
    const auto take = [&](int64_t& end, int count) {
      return std::exchange(end,
                           std::min(end + count * std::min(slot.pitch(), kMostBytes), kMostBytes));
    };
    if (!is_result) slot.offset = take(operands_end_, slot.variation.draws);
    if (worker::is_recorded(group, slot)) slot.record_offset = take(spec_.record_bytes, 1);
    spec_[group].push_back(std::move(slot));
  };
  for (size_t i = 0; i < plan.in.size(); ++i) {
    sparsities_.push_back(sparsity_of(plan, source.request, i));
    strides_.push_back(strides_of(plan, source.request, i));
    place(Group::inputs, i, plan.input_name(i), plan.in[i]);
    if (options.wide_operands) spec_.case_dtypes.push_back(to_text(plan.in[i].dtype));
  }
  for (size_t i = 0; i < plan.out.size(); ++i)
    place(Group::outputs, i, plan.output_name(i), plan.out[i]);
  const bool runs_backward = source.passes != Passes::forward && bench::has_backward(plan);
  for (size_t i = 0; runs_backward && i < plan.differentiable_outputs(); ++i)
    place(Group::out_grads, i, plan.output_name(i) + "_grad", plan.out[i]);
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (runs_backward && wants_gradient(plan, i))
      place(Group::in_grads, i, plan.input_name(i) + "_grad", gradient_type(plan, i));
  }
  for (std::vector<Slot>& group : spec_.slots) {
    for (Slot& slot : group) slot.record_offset += operands_end_;
  }
  if (source.problem) waive_hidden_outputs();
}

void name_call(const Case& source, worker::CaseSpec& spec) {
  const OpDef& op = *source.plan.op;
  spec.op = op.name;
  spec.params = source.problem ? source.problem->numbers : source.params;
  spec.aliases = op.aliases;
  spec.aliases.insert(spec.aliases.end(), op.familiar_names.begin(), op.familiar_names.end());
  spec.problem = source.problem ? source.problem->facts : "";
  spec.all_params.clear();
  for (const ParamSpec& param : op.params.specs())
    spec.all_params.push_back(
        {param.name, param.type, ParamSchema::spell(param, source.plan.params)});
}

void Layout::waive_hidden_outputs() {
  for (const Group group : {Group::outputs, Group::out_grads}) {
    for (Slot& slot : spec_[group]) slot.is_optional = slot.position >= visible_outputs_;
  }
}

void Layout::follow_strides() {
  for (Slot& slot : spec_[Group::inputs]) slot.strides = strides_.at(slot.position);
}

int64_t Layout::end() const { return operands_end_ + spec_.records * spec_.record_bytes; }

int64_t Layout::bytes(Group group) const {
  int64_t total = 0;
  for (const Slot& slot : slots(group)) total = std::min(total + slot.bytes, kMostBytes);
  return total;
}

Tensor Layout::operand(const Slot& slot, int draw) const {
  return {{Shape(slot.shape), parse_dtype(slot.dtype)},
          memory_->at(slot.offset + draw * slot.pitch())};
}

Tensor Layout::result(const Slot& slot, int record) const {
  return {{Shape(slot.shape), parse_dtype(slot.dtype)},
          memory_->at(slot.record_offset + record * spec_.record_bytes)};
}

bool is_weight(const Plan& plan, size_t input) {
  const std::string& name = plan.input_specs[input]->name;
  constexpr std::array kNames = {"weight", "parameters", "mat_b", "scale_b", "scales", "zeros"};
  return std::ranges::count(kNames, name) > 0 || name.ends_with(".weight");
}

bool has_backward(const Plan& plan) {
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (wants_gradient(plan, i)) return true;
  }
  return false;
}

}  // namespace opperf::bench
