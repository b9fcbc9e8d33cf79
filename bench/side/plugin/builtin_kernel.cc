#include "bench/side/plugin/builtin_kernel.h"

#include <algorithm>

#include "runtime/launch.h"

namespace opperf::bench {

void BuiltinKernel::add(std::span<const OpperfValue> given, const std::vector<TensorType>& types,
                        size_t count, const Tensors& rest) {
  for (size_t i = 0; i < count; ++i) {
    void* data = i < given.size() ? static_cast<const DLTensor*>(given[i].v.p)->data
                                  : rest.at(i)->tensor().data;
    operands_.push_back({types[i], types[i].size() > 0 ? data : nullptr});
  }
}

void BuiltinKernel::launch(Pass pass) {
  const size_t results = pass == Pass::forward ? plan_.out.size() : plan_.in.size();
  const auto has_values = [](const Tensor& result) { return static_cast<bool>(result); };
  // A kernel does not run if every result is empty.
  if (results > 0 && std::ranges::none_of(std::span(operands_).last(results), has_values)) return;
  opperf::Launch launch{&plan_, pass, {.training = true}, device_};
  launch.prepare();
  launch.run(operands_);
}

void BuiltinKernel::forward(std::span<const OpperfValue> args, const Tensors& outputs) {
  operands_.clear();
  add(args, plan_.in, plan_.in.size());
  add(args.subspan(plan_.in.size()), plan_.out, plan_.out.size(), outputs);
  launch(Pass::forward);
  has_hidden_outputs_ = true;
}

/// For a plug-in that has a forward pass of its own. All else that this writes goes to scratch.
void BuiltinKernel::compute_hidden_outputs(std::span<const OpperfValue> inputs,
                                           const Tensors& outputs) {
  operands_.clear();
  add(inputs, plan_.in, plan_.in.size());
  add({}, plan_.out, plan_.out.size(), outputs);
  std::vector<Buffer> scratch;
  for (size_t i = 0; i < plan_.in.size() + plan_.visible_outputs(); ++i) {
    if (i < plan_.in.size() && !plan_.input_specs[i]->updated) continue;
    Tensor& operand = operands_[i];
    void* copy = scratch.emplace_back(Pool::of(device_), operand.bytes()).data();
    copy_bytes(copy, device_, std::exchange(operand.data, copy), device_, operand.bytes());
  }
  launch(Pass::forward);
  has_hidden_outputs_ = true;
}

void BuiltinKernel::supply_hidden_outputs(std::span<const OpperfValue> inputs,
                                          const Tensors& outputs) {
  if (has_run_backward_ && !has_hidden_outputs_ && plan_.visible_outputs() < plan_.out.size())
    compute_hidden_outputs(inputs.first(plan_.in.size()), outputs);
}

void BuiltinKernel::backward(std::span<const OpperfValue> args, const Tensors& outputs,
                             const Tensors& out_grads) {
  const size_t count = plan_.in.size();
  const size_t visible = plan_.visible_outputs();
  const size_t heads = args.size() - 2 * count - visible;
  const std::span<const OpperfValue> inputs = args.subspan(heads, count);
  has_run_backward_ = true;
  supply_hidden_outputs(inputs, outputs);
  operands_.clear();
  add(inputs, plan_.in, count);
  add(args.subspan(heads + count, visible), plan_.out, plan_.out.size(), outputs);
  add(args.first(heads), plan_.out, plan_.differentiable_outputs(), out_grads);
  add(args.last(count), plan_.in, count);
  for (size_t i = 0; i < count; ++i) {
    if (!plan_.has_gradient(i)) operands_[operands_.size() - count + i].data = nullptr;
  }
  launch(Pass::backward);
}

}  // namespace opperf::bench
