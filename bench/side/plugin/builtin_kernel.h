#pragma once

#include <span>

#include "bench/side/plugin/guarded_tensor.h"
#include "include/opperf/c_api.h"
#include "runtime/plan.h"

namespace opperf::bench {

/// Runs our own kernel for a plug-in that asks for it. The plug-in's arguments have no hidden
/// outputs, so those come from the worker's `outputs` and `out_grads`.
class BuiltinKernel {
 public:
  BuiltinKernel(const Plan& plan, Device device) : plan_(plan), device_(device) {}

  void forward(std::span<const OpperfValue> args, const Tensors& outputs);
  void backward(std::span<const OpperfValue> args, const Tensors& outputs,
                const Tensors& out_grads);
  /// After a forward pass of the plug-in's own, if its backward pass has called ours before, so
  /// that the timed call need not compute them.
  void supply_hidden_outputs(std::span<const OpperfValue> inputs, const Tensors& outputs);
  void forget_hidden_outputs() { has_hidden_outputs_ = false; }

 private:
  void add(std::span<const OpperfValue> given, const std::vector<TensorType>& types, size_t count,
           const Tensors& rest = {});
  void launch(Pass pass);
  void compute_hidden_outputs(std::span<const OpperfValue> inputs, const Tensors& outputs);

  const Plan& plan_;
  Device device_;
  bool has_hidden_outputs_ = false;
  bool has_run_backward_ = false;
  std::vector<Tensor> operands_;
};

}  // namespace opperf::bench
