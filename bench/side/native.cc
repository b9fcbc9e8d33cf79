// Our runtime as a provider.
#include "bench/problem/sparsity.h"
#include "bench/side/array_workload.h"
#include "bench/side/providers.h"
#include "runtime/autograd.h"
#include "runtime/invoke.h"
#include "runtime/profiler.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {
namespace {

class NativeWorkload : public ArrayWorkload {
 public:
  /// The next case starts with an empty pool, as it would in a new process.
  explicit NativeWorkload(const worker::CaseSpec& spec)
      : ArrayWorkload(spec, parse_device(spec.ctx), 0), spec_(spec), gpu_timer_(device()) {}

  worker::Evaluation evaluate(bool backward) override {
    return translating([&] {
      take_inputs();
      Pool& pool = Pool::of(device());
      pool.reset_peak();
      const int64_t before = pool.stats().live_bytes;
      Profiler profiler;
      if (backward) {
        run_backward();
      } else {
        execute(plan(), inputs_, arrays(Group::outputs), kTraining);
      }
      const std::vector<ProfileRecord> records = profiler.take();
      // Sparse results take their memory during the call, but are not workspace.
      const int64_t operands =
          has_sparse_operand(*plan()) ? std::max(before, pool.stats().live_bytes) : before;
      // No kernel runs when the results are empty.
      return worker::Evaluation{
          .impl = records.empty() ? "none" : records.back().impl,
          .workspace_bytes = pool.stats().peak_bytes - operands,
          .tuning_ns = device().is_gpu() ? gpu_backend().take_tuning_ns() : 0};
    });
  }

  void begin_timing(bool /*backward*/) override {
    if (spec_.whole_call) autograd::set_training(true);
  }

  void arm(bool backward, bool runs_forward) override {
    if (backward && !runs_forward) return;
    translating([&] {
      take_inputs();
      if (backward && spec_.whole_call) return record_forward();
      if (backward) execute(plan(), inputs_, arrays(Group::outputs), kTraining);
      wait_all();
    });
  }

  // A call allocates its results, and gets back the memory that it has just let go.
  void call(bool backward) override {
    translating([&] {
      if (spec_.whole_call) return backward ? whole_backward() : whole_forward();
      if (backward) {
        std::vector<Array>& gradients = arrays(Group::in_grads);
        for (const Slot& slot : spec_[Group::in_grads]) {
          gradients[slot.position] = Array();
          gradients[slot.position] = Array(gradient_type(*plan(), slot.position), device());
        }
        run_backward();
      } else {
        std::vector<Array>& outputs = arrays(Group::outputs);
        if (!is_in_place_) outputs.clear();
        outputs = execute(plan(), inputs_, outputs, kTraining);
      }
      if (plan()->op->is_foreign) wait_all();  // such a call only queues its work
    });
  }

  void settle() override { translating(wait_all); }

  worker::GpuTimer* gpu_timer() override { return device().is_gpu() ? &gpu_timer_ : nullptr; }

 private:
  /// A call that works in place gets a copy of its first input.
  void take_inputs() {
    inputs_ = arrays(Group::inputs);
    if (!is_in_place_) return;
    inputs_[0].copy_into(arrays(Group::outputs)[0]);
    inputs_[0] = arrays(Group::outputs)[0];
  }

  void run_backward() {
    execute_backward(plan(), arrays(Group::out_grads), arrays(Group::inputs),
                     arrays(Group::outputs), arrays(Group::in_grads), kTraining);
  }

  void whole_forward() {
    std::vector<Array>& outputs = arrays(Group::outputs);
    outputs.resize(is_in_place_ ? 1 : 0);
    outputs = invoke(spec_.op, inputs_, spec_.params, outputs);
    (outputs.empty() ? inputs_ : outputs)[0].wait();
  }

  void record_forward() {
    heads_.clear();
    arrays(Group::outputs).clear();
    for (Array& input : inputs_) input = input.detached();
    for (const Slot& slot : spec_[Group::in_grads])
      autograd::mark_variable(inputs_[slot.position], arrays(Group::in_grads)[slot.position]);
    const autograd::Record record;
    heads_ = invoke(spec_.op, inputs_, spec_.params);
    for (const Array& head : heads_) arrays(Group::outputs).push_back(head.detached());
    heads_.resize(std::min(heads_.size(), plan()->differentiable_outputs()));
    head_gradients_ = arrays(Group::out_grads);
    head_gradients_.resize(heads_.size());
    wait_all();
  }

  void whole_backward() {
    autograd::backward(heads_, head_gradients_, true);
    wait_all();
  }

  worker::CaseSpec spec_;
  RuntimeGpuTimer gpu_timer_;
  bool is_in_place_ = runs_in_place(*plan());
  std::vector<Array> inputs_;
  std::vector<Array> heads_;
  std::vector<Array> head_gradients_;
};

}  // namespace

std::unique_ptr<worker::Workload> native_workload(const worker::CaseSpec& spec) {
  return std::make_unique<NativeWorkload>(spec);
}

}  // namespace opperf::bench
