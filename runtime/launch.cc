#include "runtime/launch.h"

#include <algorithm>

#include "runtime/gpu.h"
#include "runtime/profiler.h"
#include "runtime/sparse_form.h"
#include "runtime/team.h"

namespace opperf {
namespace {

std::string name_of(const Launch& launch) {
  return (launch.pass == Pass::forward ? "" : "_backward_") + launch.plan->op->name;
}

const Kernel& kernel_of(const Launch& launch) {
  const OpDef& op = *launch.plan->op;
  if (launch.pass == Pass::forward) return launch.device.is_gpu() ? op.gpu_kernel : op.kernel;
  return launch.device.is_gpu() ? op.gradient.gpu_kernel : op.gradient.kernel;
}

bool involves_sparse(const Launch& launch, std::span<const Tensor> operands) {
  return launch.plan->sparse_form != nullptr ||
         std::any_of(operands.begin(), operands.end(),
                     [](const Tensor& operand) { return operand.storage != Storage::dense; });
}

void run_kernel(const Launch& launch, Call& call, bool is_sparse) {
  if (is_sparse) return run_sparse(*launch.plan, call, launch.device);
  const Kernel& kernel = kernel_of(launch);
  kernel(call);
}

void run_profiled(const Launch& launch, Call& call, bool is_sparse) {
  const auto kernel = [&] { run_kernel(launch, call, is_sparse); };
  ProfileRecord record{
      .name = name_of(launch), .device = launch.device, .start_ns = Profiler::now_ns()};
  if (launch.device.is_gpu()) {
    record.duration_ns = gpu_backend().time(launch.device.index, kernel, {}).device_ns;
  } else {
    kernel();
    record.duration_ns = static_cast<double>(Profiler::now_ns() - record.start_ns);
  }
  record.impl = call.impl;
  record.plan = launch.plan;
  record.inputs = launch.plan->in;
  record.cost = is_sparse ? stored_cost(*launch.plan, launch.pass, holdings_of(call))
                          : launch.plan->cost(launch.pass);
  record.workspace_bytes = call.workspace_bytes();
  Profiler::add(std::move(record));
}

}  // namespace

void Launch::prepare() {
  if (!kernel_of(*this)) fail<Unsupported>(name_of(*this), ": there is no kernel for ", device);
  if (plan->op->is_random && pass == Pass::forward) random = next_random_stream();
}

void Launch::run(std::span<const Tensor> operands) const {
  const size_t inputs = plan->in.size();
  Call call(plan->params, Pool::of(device));
  call.in = operands.first(inputs);
  call.out = operands.subspan(inputs, plan->out.size());
  if (pass == Pass::backward) {
    call.is_backward = true;
    call.out_grad = operands.subspan(inputs + plan->out.size(), plan->differentiable_outputs());
    call.in_grad = operands.last(inputs);
  } else {
    for (size_t i = 0; i < std::min<size_t>(inputs, 64); ++i) {
      if (plan->input_specs[i]->is_written(mode.training)) call.updated_inputs |= uint64_t{1} << i;
    }
  }
  call.plan = &*plan;
  call.is_training = mode.training;
  call.is_reference = mode.reference_for.has_value();
  call.data_dtype = mode.reference_for.value_or(plan->dtype());
  call.leading_input = plan->op->leading_input;
  call.random = random;
  std::optional<GpuRange> range;
  if (device.is_gpu()) {
    call.stream = gpu_backend().activate(device.index);
    range.emplace(name_of(*this));
  }
  const ExactTeam team;
  const bool is_sparse = involves_sparse(*this, operands);
  Profiler::active() ? run_profiled(*this, call, is_sparse) : run_kernel(*this, call, is_sparse);
}

}  // namespace opperf
