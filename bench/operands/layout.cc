#include "bench/operands/layout.h"

#include "bench/problem/case_plan.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {

Layout::Layout(const Case& source, const Plan& plan, const SharedMemory& memory, int64_t start,
               bool wide_results)
    : memory_(&memory), spec_{.op = plan.op->name, .params = source.params}, end_(start) {
  for (const ParamSpec& param : plan.op->params.specs())
    spec_.all_params.push_back({param.name, param.type, ParamSchema::spell(param, plan.params)});
  const auto place = [&](Group group, size_t position, std::string name, TensorType type) {
    const bool is_result = group == Group::outputs || group == Group::in_grads;
    if (wide_results && is_result && is_floating(type.dtype)) type.dtype = DType::float64;
    if (group == Group::out_grads || (wide_results && is_result)) type.storage = Storage::dense;
    spec_[group].push_back({std::move(name),
                            {type.shape.begin(), type.shape.end()},
                            to_text(type.dtype),
                            end_,
                            type.bytes(),
                            position,
                            group == Group::inputs && plan.input_specs[position]->updated,
                            to_text(type.storage)});
    // Sizes this large are refused before anything is placed; the cap only keeps the sum from
    // wrapping.
    end_ = std::min(end_ + (type.bytes() + 63) / 64 * 64, int64_t{1} << 60);
  };
  for (size_t i = 0; i < plan.in.size(); ++i) {
    place(Group::inputs, i, plan.input_name(i), plan.in[i]);
    sparsities_.push_back(sparsity_of(plan, source.request, i));
  }
  for (size_t i = 0; i < plan.out.size(); ++i)
    place(Group::outputs, i, plan.output_name(i), plan.out[i]);
  if (!has_backward(plan)) return;
  for (size_t i = 0; i < plan.differentiable_outputs(); ++i) {
    place(Group::out_grads, i, plan.output_name(i) + "_grad", plan.out[i]);
  }
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (!wants_gradient(plan, i)) continue;
    place(Group::in_grads, i, plan.input_name(i) + "_grad", gradient_type(plan, i));
  }
}

int64_t Layout::bytes(Group group) const {
  int64_t total = 0;
  for (const Slot& slot : slots(group)) total = std::min(total + slot.bytes, int64_t{1} << 60);
  return total;
}

Tensor Layout::tensor(const Slot& slot) const {
  return {{Shape(slot.shape), parse_dtype(slot.dtype)}, memory_->at(slot.offset)};
}

bool has_backward(const Plan& plan) {
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (wants_gradient(plan, i)) return true;
  }
  return false;
}

}  // namespace opperf::bench
