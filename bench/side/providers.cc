#include "bench/side/providers.h"

#include <cstring>

#include "bench/machine/machine.h"
#include "bench/problem/sparsity.h"
#include "bench/side/gpu_clock.h"
#include "bench/side/plugin/provider.h"
#include "bench/side/worker_support.h"
#include "ops/common/parallel.h"
#include "runtime/autograd.h"
#include "runtime/convert.h"
#include "runtime/gpu.h"
#include "runtime/invoke.h"
#include "runtime/judge.h"
#include "runtime/profiler.h"
#include "runtime/reference.h"
#include "runtime/registry.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {
namespace {

using worker::Group;
using worker::Slot;

/// Benchmarks run as training does, since that is when backward passes happen.
constexpr RunMode kTraining{.training = true};

Storage storage_of(const Slot& slot) {
  for (const Storage storage : {Storage::row_sparse, Storage::csr}) {
    if (slot.storage == to_text(storage)) return storage;
  }
  return Storage::dense;
}

void copy_in_parallel(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  parallel_for(bytes, int64_t{256} << 10, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                end - begin);
  });
}

/// A workload whose tensors are the runtime's arrays.
class ArrayWorkload : public worker::Workload {
 public:
  /// When it ends, the pool is emptied unless it holds `kept_bytes` or less.
  ArrayWorkload(const worker::CaseSpec& spec, Device device, int64_t kept_bytes)
      : device_(device), kept_bytes_(kept_bytes) {
    // The harness cannot foresee a kernel's workspace.
    Pool::of(Device::cpu()).set_limit(available_memory());
    for (const Slot& slot : spec[Group::inputs]) allocate(Group::inputs, slot);
    plan_ = plan_call(Registry::global().at(spec.op), arrays(Group::inputs), spec.params);
    arrays(Group::in_grads).resize(plan_->in.size());
  }
  ArrayWorkload(const ArrayWorkload&) = delete;
  ArrayWorkload& operator=(const ArrayWorkload&) = delete;
  ~ArrayWorkload() override {
    groups_ = {};
    if (Pool& pool = Pool::of(device_); pool.stats().cached_bytes > kept_bytes_) pool.trim();
  }

  void load(Group group, const Slot& slot, const void* bytes) override {
    translating([&] {
      const Array& array = allocate(group, slot);
      const bool is_sparse = array.type().storage != Storage::dense;
      if (is_sparse && group != Group::inputs) {
        // A sparse result starts without entries, and not full of poison.
        return Array(array.type()).copy_into(array);
      }
      if (device_.is_gpu() || is_sparse) return array.copy_from_host(bytes, slot.bytes);
      copy_in_parallel(host_data(array, slot), bytes, slot.bytes);
    });
  }

  void store(Group group, const Slot& slot, void* bytes) override {
    translating([&] {
      const Array& array = arrays(group).at(slot.position);
      if (device_.is_gpu() || array.type().storage != Storage::dense)
        return array.copy_to_host(bytes, slot.bytes);
      copy_in_parallel(bytes, host_data(array, slot), slot.bytes);
    });
  }

  int64_t stored_elements(Group group, const Slot& slot) override {
    const std::vector<Array>& members = arrays(group);
    if (slot.position >= members.size() || !members[slot.position]) return 0;
    return members[slot.position].tensor().sparse->values().size();
  }

  void reseed(uint64_t seed) override { seed_random(seed); }

  void on_each_thread(const std::function<void()>& work) override {
#pragma omp parallel
    work();
  }

 protected:
  std::vector<Array>& arrays(Group group) { return groups_.at(static_cast<size_t>(group)); }
  const PlanPtr& plan() const { return plan_; }
  Device device() const { return device_; }

 private:
  static void* host_data(const Array& array, const Slot& slot) {
    if (array.type() != type_of(slot))
      fail(slot.name, " is ", array.type(), ", but its slot is ", type_of(slot));
    array.wait();
    return array.tensor().data;
  }

  const Array& allocate(Group group, const Slot& slot) {
    std::vector<Array>& members = arrays(group);
    members.resize(std::max(members.size(), slot.position + 1));
    Array& array = members[slot.position];
    if (!array) array = Array(with_storage(type_of(slot), storage_of(slot)), device_);
    return array;
  }

  Device device_;
  int64_t kept_bytes_;
  PlanPtr plan_;
  std::array<std::vector<Array>, worker::kGroups.size()> groups_;
};

class NativeWorkload : public ArrayWorkload {
 public:
  /// The next case starts with an empty pool, as it would in a new process.
  explicit NativeWorkload(const worker::CaseSpec& spec)
      : ArrayWorkload(spec, parse_device(spec.ctx), 0), spec_(spec) {}

  worker::Evaluation evaluate(bool backward) override {
    return translating([&] {
      std::vector<Array> inputs = arrays(Group::inputs);
      if (runs_in_place(*plan())) {
        inputs[0].copy_into(arrays(Group::outputs)[0]);
        inputs[0] = arrays(Group::outputs)[0];
      }
      Pool& pool = Pool::of(device());
      pool.reset_peak();
      const int64_t before = pool.stats().live_bytes;
      Profiler profiler;
      if (backward) {
        run_backward(arrays(Group::in_grads));
      } else {
        execute(plan(), inputs, arrays(Group::outputs), kTraining);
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

  std::function<void()> timed_call(bool backward) override {
    if (device().is_gpu()) gpu_clock_.emplace(gpu_backend(), spec_);
    if (runs_in_place(*plan())) return call_in_place();
    if (spec_.whole_call) return backward ? whole_backward() : whole_forward();
    std::function<void()> call = [this] { execute(plan(), arrays(Group::inputs), {}, kTraining); };
    if (backward) call = [this] { run_backward(new_gradients()); };
    if (!plan()->op->is_foreign) return call;
    // Such a call only queues its work.
    return [call] {
      call();
      wait_all();
    };
  }

  double elapsed_ns(const std::function<void()>& calls) override {
    return translating([&] {
      const double elapsed =
          gpu_clock_ ? gpu_clock_->elapsed_ns(calls) : Workload::elapsed_ns(calls);
      wait_all();  // raises what any of the calls threw
      return elapsed;
    });
  }

  worker::GpuNotes gpu_notes(size_t batches) override {
    return gpu_clock_ ? gpu_clock_->notes(batches) : worker::GpuNotes();
  }

 private:
  void run_backward(const std::vector<Array>& in_grads) {
    execute_backward(plan(), arrays(Group::out_grads), arrays(Group::inputs),
                     arrays(Group::outputs), in_grads, kTraining);
  }

  std::vector<Array> new_gradients() const {
    std::vector<Array> gradients(plan()->in.size());
    for (const Slot& slot : spec_[Group::in_grads])
      gradients[slot.position] = Array(gradient_type(*plan(), slot.position), device());
    return gradients;
  }

  std::function<void()> call_in_place() {
    std::vector<Array> inputs = arrays(Group::inputs);
    inputs[0] = inputs[0].copy_to(device());
    if (!spec_.whole_call)
      return [this, inputs] { execute(plan(), inputs, std::span(inputs).first(1), kTraining); };
    return [this, inputs] { invoke(spec_.op, inputs, spec_.params, {inputs[0]})[0].wait(); };
  }

  std::function<void()> whole_forward() {
    autograd::set_training(true);
    return [this] {
      const std::vector<Array> outputs = invoke(spec_.op, arrays(Group::inputs), spec_.params);
      (outputs.empty() ? arrays(Group::inputs) : outputs)[0].wait();
    };
  }

  std::function<void()> whole_backward() {
    const std::vector<Array> gradients = new_gradients();
    std::vector<Array> variables;
    for (size_t i = 0; i < plan()->in.size(); ++i) {
      const Array& input = arrays(Group::inputs)[i];
      variables.push_back(plan()->input_specs[i]->updated ? input.copy_to(device())
                                                          : input.detached());
      if (gradients[i]) autograd::mark_variable(variables.back(), gradients[i]);
    }
    const autograd::Record record;
    std::vector<Array> heads =
        translating([&] { return invoke(spec_.op, variables, spec_.params); });
    heads.resize(std::min(heads.size(), plan()->differentiable_outputs()));
    std::vector<Array> head_gradients = arrays(Group::out_grads);
    head_gradients.resize(heads.size());
    return [heads, head_gradients] {
      autograd::backward(heads, head_gradients, true);
      wait_all();
    };
  }

  worker::CaseSpec spec_;
  std::optional<GpuClock> gpu_clock_;
};

class ReferenceWorkload : public ArrayWorkload {
 public:
  ReferenceWorkload(const worker::CaseSpec& spec, Reference::Quantity quantity)
      : ArrayWorkload(spec, Device::cpu(), kKeptBytes),
        reference_(*plan(), kTraining.training, quantity) {}

  void load(Group group, const Slot& slot, const void* bytes) override {
    if (group == Group::inputs || group == Group::out_grads)
      ArrayWorkload::load(group, slot, bytes);
  }

  /// It works on copies, so only results need storing.
  void store(Group group, const Slot& slot, void* bytes) override {
    const bool is_result =
        was_backward_ ? group == Group::in_grads : group == Group::outputs || slot.updated;
    if (is_result) ArrayWorkload::store(group, slot, bytes);
  }

  worker::Evaluation evaluate(bool backward) override {
    was_backward_ = backward;
    translating([&] {
      if (backward) {
        arrays(Group::in_grads) = reference_.backward(arrays(Group::out_grads));
      } else {
        arrays(Group::outputs) = reference_.forward(arrays(Group::inputs));
      }
      wait_all();
    });
    for (size_t i = 0; i < plan()->in.size() && !backward; ++i) {
      if (!plan()->input_specs[i]->updated) continue;
      const Tensor from = reference_.inputs()[i].tensor();
      const Array& input = arrays(Group::inputs)[i];
      const Array dense = input.type().storage == Storage::dense
                              ? input
                              : Array(with_storage(input.type(), Storage::dense));
      const Tensor to = dense.tensor();
      convert(from.data, from.dtype, to.data, to.dtype, to.size());
      if (!dense.shares_memory_with(input)) dense.copy_into(input);
    }
    return {"plain"};
  }

  std::function<void()> timed_call(bool /*backward*/) override {
    throw worker::Refusal(worker::Reply::Status::unsupported, "the reference is not timed");
  }

 private:
  /// New pages cost more than most references do.
  static constexpr int64_t kKeptBytes = int64_t{512} << 20;

  Reference reference_;
  bool was_backward_ = false;
};

class JudgeWorkload : public worker::Workload {
 public:
  explicit JudgeWorkload(const worker::CaseSpec& spec) : plan_(plan_of(spec)) {
    for (const TensorType& type : plan_.in) operands_.in_grad.push_back({type});
  }

  void load(Group group, const Slot& slot, const void* bytes) override {
    const std::array groups = {&operands_.in, &operands_.out, &operands_.out_grad,
                               &operands_.in_grad};
    std::vector<Tensor>& tensors = *groups.at(static_cast<size_t>(group));
    tensors.resize(std::max(tensors.size(), slot.position + 1));
    tensors[slot.position] = {type_of(slot), slot.bytes > 0 ? const_cast<void*>(bytes) : nullptr};
  }
  void store(Group /*group*/, const Slot& /*slot*/, void* /*bytes*/) override {}
  void reseed(uint64_t seed) override { random_ = {seed, 0}; }

  worker::Evaluation evaluate(bool backward) override {
    const std::optional<std::string> objection = translating([&] {
      return find_objection(plan_, backward ? Pass::backward : Pass::forward, operands_, random_);
    });
    Pool::of(Device::cpu()).trim();
    if (objection) throw worker::Refusal(worker::Reply::Status::wrong, *objection);
    return {};
  }

  std::function<void()> timed_call(bool /*backward*/) override {
    throw worker::Refusal(worker::Reply::Status::unsupported, "a judge is not timed");
  }

 private:
  Plan plan_;
  Operands operands_;
  RandomStream random_;
};

worker::Description describe_runtime() {
  const reports::Environment environment = describe_environment(Device::cpu(), 1);
  worker::Description description{.libraries = environment.libraries};
  description.libraries["opperf"] = environment.opperf;
  description.libraries["compiler"] = environment.compiler;
  for (const OpDef* op : Registry::global().operators()) description.operators.push_back(op->name);
  return description;
}

}  // namespace

int run_worker(std::string_view provider) {
  for (const std::string_view prefix : {kPluginPrefix, kTvmPrefix}) {
    if (provider.starts_with(prefix))
      return serve_library(std::string(provider.substr(prefix.size())), prefix == kTvmPrefix);
  }
  const auto prepare = [provider](const worker::CaseSpec& spec) {
    return translating([&]() -> std::unique_ptr<worker::Workload> {
      if (Registry::global().find(spec.op) == nullptr)
        fail<Unsupported>("this build has no operator named ", in_quotes(spec.op));
      if (provider == kNativeProvider) return std::make_unique<NativeWorkload>(spec);
      if (provider == kReferenceProvider)
        return std::make_unique<ReferenceWorkload>(spec, Reference::Quantity::values);
      if (provider == kTermsProvider)
        return std::make_unique<ReferenceWorkload>(spec, Reference::Quantity::terms);
      if (provider == kJudgeProvider) return std::make_unique<JudgeWorkload>(spec);
      fail("no provider named ", in_quotes(provider));
    });
  };
  return worker::serve({describe_runtime, prepare});
}

}  // namespace opperf::bench
