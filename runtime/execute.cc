#include "runtime/execute.h"

#include <algorithm>

#include "runtime/engine.h"
#include "runtime/gpu.h"
#include "runtime/profiler.h"

namespace opperf {
namespace {

/// One kernel run, with everything that it needs kept alive.
class Launch {
 public:
  Launch(PlanPtr plan, Pass pass, RunMode mode) : plan_(std::move(plan)), pass_(pass), mode_(mode) {
    const size_t operands =
        (plan_->in.size() + plan_->out.size()) * (pass == Pass::forward ? 1 : 2);
    tensors_.reserve(operands);
    arrays_.reserve(operands);
    accesses_.reserve(operands);
  }

  /// Operands are added in the order: inputs, outputs, output gradients, input gradients.
  void add(const Array& array, const TensorType& type, Access::Mode mode) {
    const std::string& name = plan_->op->name;
    if (!array) fail(name, ": an array is missing");
    if (array.type() != type)
      fail(name, ": got an array of ", array.type(), " where ", type, " is needed");
    if (arrays_.empty()) device_ = array.device();
    if (array.device() != device_) {
      fail(name, ": the arrays are on different devices, ", device_, " and ", array.device());
    }
    writes_anything_ |= (mode & Access::write) != 0 && type.size() > 0;
    tensors_.push_back(array.tensor());
    arrays_.push_back(array);
    accesses_.push_back({&array.var(), mode});
  }

  void add_unread(const TensorType& type) { tensors_.push_back({type, nullptr}); }

  void submit() && {
    if (!writes_anything_) return;
    const OpDef& op = *plan_->op;
    if (pass_ == Pass::forward) {
      kernel_ = device_.is_gpu() ? &op.gpu_kernel : &op.kernel;
    } else {
      kernel_ = device_.is_gpu() ? &op.gradient.gpu_kernel : &op.gradient.kernel;
    }
    if (!*kernel_) fail<Unsupported>(name(), ": there is no kernel for ", device_);
    for (size_t i = 0; i < arrays_.size(); ++i) {
      if ((accesses_[i].mode & Access::write) != 0) arrays_[i].note_write();
    }
    if (op.is_random && pass_ == Pass::forward) random_ = next_random_stream();
    Engine& engine = Engine::global();
    if (engine.try_run(accesses_, [this] { run(); })) return;
    const std::vector<Access> accesses = std::move(accesses_);
    engine.push(accesses, [launch = std::move(*this)] { launch.run(); });
  }

 private:
  std::string name() const {
    return (pass_ == Pass::forward ? "" : "_backward_") + plan_->op->name;
  }

  void run() const {
    const Plan& plan = *plan_;
    Call call(plan.params, Pool::of(device_));
    const std::span<const Tensor> tensors = tensors_;
    call.in = tensors.first(plan.in.size());
    call.out = tensors.subspan(plan.in.size(), plan.out.size());
    if (pass_ == Pass::backward) {
      call.is_backward = true;
      call.out_grad =
          tensors.subspan(plan.in.size() + plan.out.size(), plan.differentiable_outputs());
      call.in_grad = tensors.last(plan.in.size());
    } else {
      for (size_t i = 0; i < std::min<size_t>(plan.in.size(), 64); ++i) {
        if (plan.input_specs[i]->updated) call.updated_inputs |= uint64_t{1} << i;
      }
    }
    call.is_training = mode_.training;
    call.is_reference = mode_.reference_for.has_value();
    call.data_dtype = mode_.reference_for.value_or(plan.dtype());
    call.leading_input = plan.op->leading_input;
    call.random = random_;
    if (device_.is_gpu()) call.stream = gpu_backend().activate(device_.index);

    if (!Profiler::active()) return (*kernel_)(call);
    ProfileRecord record{.name = name(), .device = device_, .start_ns = Profiler::now_ns()};
    if (device_.is_gpu()) {
      record.duration_ns = gpu_backend().elapsed_ns(device_.index, [&] { (*kernel_)(call); });
    } else {
      (*kernel_)(call);
      record.duration_ns = static_cast<double>(Profiler::now_ns() - record.start_ns);
    }
    record.impl = call.impl;
    record.inputs = plan.in;
    record.cost = plan.cost(pass_);
    record.workspace_bytes = call.workspace_bytes();
    Profiler::add(std::move(record));
  }

  PlanPtr plan_;
  Pass pass_;
  RunMode mode_;
  Device device_;
  RandomStream random_;
  const Kernel* kernel_ = nullptr;
  bool writes_anything_ = false;
  std::vector<Tensor> tensors_;
  std::vector<Array> arrays_;
  std::vector<Access> accesses_;
};

void require_count(const Plan& plan, const char* what, size_t given, size_t wanted) {
  if (given != wanted) fail(plan.op->name, ": needs ", wanted, " ", what, ", but got ", given);
}

bool overlaps(const Array& array, std::span<const Array> others) {
  return std::any_of(others.begin(), others.end(),
                     [&](const Array& other) { return array.shares_memory_with(other); });
}

}  // namespace

std::vector<Array> execute(const PlanPtr& plan, std::span<const Array> inputs,
                           std::span<const Array> outputs, RunMode mode) {
  const OpDef& op = *plan->op;
  require_count(*plan, "inputs", inputs.size(), plan->in.size());
  if (outputs.size() > plan->out.size())
    require_count(*plan, "outputs", outputs.size(), plan->out.size());

  Launch launch(plan, Pass::forward, mode);
  for (size_t i = 0; i < inputs.size(); ++i) {
    launch.add(inputs[i], plan->in[i],
               plan->input_specs[i]->updated ? Access::update : Access::read);
  }
  std::vector<Array> results;
  results.reserve(plan->out.size());
  for (size_t i = 0; i < plan->out.size(); ++i) {
    const Array given = i < outputs.size() ? outputs[i] : Array();
    if (given && given.type() != plan->out[i]) {
      fail(op.name, ": the array given for ", plan->output_name(i), " is ", given.type(),
           ", but the result is ", plan->out[i]);
    }
    if (given && overlaps(given, outputs.first(i)))
      fail(op.name, ": two outputs are the same array");
    const bool direct = given && (op.in_place || !overlaps(given, inputs));
    results.push_back(direct ? given
                             : Array(plan->out[i], inputs.empty()
                                                       ? plan->device.value_or(Device::cpu())
                                                       : inputs[0].device()));
    launch.add(results[i], plan->out[i], Access::write);
  }
  std::move(launch).submit();

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] || outputs[i].shares_memory_with(results[i])) continue;
    results[i].copy_into(outputs[i]);
    results[i] = outputs[i];
  }
  return results;
}

void execute_backward(const PlanPtr& plan, std::span<const Array> out_grads,
                      std::span<const Array> inputs, std::span<const Array> outputs,
                      std::span<const Array> in_grads, RunMode mode) {
  require_count(*plan, "output gradients", out_grads.size(), plan->differentiable_outputs());
  require_count(*plan, "inputs", inputs.size(), plan->in.size());
  require_count(*plan, "outputs", outputs.size(), plan->out.size());
  require_count(*plan, "input gradients", in_grads.size(), plan->in.size());

  const Reads reads = plan->backward_reads();
  Launch launch(plan, Pass::backward, mode);
  const auto add = [&](bool used, const Array& array, const TensorType& type, Access::Mode access) {
    used ? launch.add(array, type, access) : launch.add_unread(type);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    add(reads.inputs.contains(i), inputs[i], plan->in[i], Access::read);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    add(reads.outputs.contains(i), outputs[i], plan->out[i], Access::read);
  }
  for (size_t i = 0; i < out_grads.size(); ++i) {
    add(reads.out_grads, out_grads[i], plan->out[i], Access::read);
  }
  for (size_t i = 0; i < in_grads.size(); ++i) {
    if (in_grads[i] && !plan->has_gradient(i)) {
      fail(plan->op->name, ": ", plan->input_name(i), " has no gradient");
    }
    add(static_cast<bool>(in_grads[i]), in_grads[i], plan->in[i], Access::write);
  }
  std::move(launch).submit();
}

std::vector<Array> allocate_gradients(const Plan& plan, Device device) {
  std::vector<Array> gradients(plan.in.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (plan.has_gradient(i)) gradients[i] = Array(plan.in[i], device);
  }
  return gradients;
}

}  // namespace opperf
