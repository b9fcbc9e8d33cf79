#include "bench/side/plugin/workload.h"

#include <omp.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <mutex>

#include "bench/machine/machine.h"
#include "bench/side/plugin/builtin_kernel.h"
#include "bench/side/plugin/confinement.h"
#include "bench/side/plugin/guarded_tensor.h"
#include "bench/side/worker_support.h"
#include "bench/worker/crew.h"
#include "include/opperf/plugin.h"
#include "runtime/gpu.h"
#include "runtime/registry.h"

namespace opperf::bench {
namespace {

using worker::Group;
using worker::Refusal;
using worker::Slot;
using Status = worker::Reply::Status;

static_assert(offsetof(OpperfPluginContext, set_error) == offsetof(OpperfCallContext, set_error) &&
              offsetof(OpperfPluginContext, set_unsupported) == sizeof(OpperfCallContext));

/// The arguments of one pass, built once.
struct Binding {
  bool backward = false;
  Entry entry;
  std::vector<OpperfValue> args;
  std::vector<const char*> names;
};

std::string one_line(const char* text) {
  std::string line(trim(std::string_view(text != nullptr ? text : "").substr(0, 1000)));
  // A reply must be valid UTF-8.
  for (char& c : line) c = c == '\n' ? ' ' : (c < ' ' || c > '~' ? '?' : c);
  return line;
}

/// The numbers are read here, and not in the timed calls.
OpperfParam param_of(const std::string& name, const std::string& text) {
  OpperfParam param{name.c_str(), text.c_str()};
  const std::string_view number = text == "true" ? "1" : param.text;
  if (std::from_chars(number.begin(), number.end(), param.integer).ptr != number.end())
    param.integer = 0;
  if (std::from_chars(number.begin(), number.end(), param.real).ptr != number.end()) param.real = 0;
  return param;
}

class LibraryWorkload : public worker::Workload {
 public:
  LibraryWorkload(const KernelLibrary& library, const worker::CaseSpec& spec)
      : spec_(spec),
        entries_(library.entries_for(spec.op)),
        tvm_(library.tvm()),
        device_(parse_device(spec.ctx)),
        gpu_timer_(device_) {
    require_compact(spec);
    int64_t bytes = 0;
    for (const Group group : worker::kGroups) {
      for (const Slot& slot : spec[group]) {
        if (slot.storage != "default")
          fail<Unsupported>(slot.name, " is sparse, and a library gets only dense tensors");
        bytes += slot.bytes;
      }
    }
    Pool::of(Device::cpu()).set_limit(available_memory());
    plan_ = spec.problem.empty() ? plan_of(spec) : plan_of_problem(spec);
    for (const Slot& slot : spec[Group::inputs]) loaded(Group::inputs, slot);
    fill_context();
    bound_memory(bytes);
    ++live_sets;
  }
  LibraryWorkload(const LibraryWorkload&) = delete;
  LibraryWorkload& operator=(const LibraryWorkload&) = delete;
  ~LibraryWorkload() override {
    --live_sets;
    owned_.clear();
    Pool::of(device_).trim();
  }

  // The copies use one thread: OpenMP's would go on spinning beside the library's own.
  void load(Group group, const Slot& slot, const void* bytes) override {
    translating([&] { loaded(group, slot).write(0, bytes, slot.bytes); });
  }
  void store(Group group, const Slot& slot, void* bytes) override {
    translating([&] { loaded(group, slot).read(0, bytes, slot.bytes); });
  }

  std::span<std::byte> memory(Group group, const Slot& slot) override {
    if (device_.is_gpu()) return {};
    return {loaded(group, slot).tensor().as<std::byte>(), static_cast<size_t>(slot.bytes)};
  }

  void reseed(uint64_t seed) override {
    context_.seed = seed;
    seed_random(seed);
  }

  worker::Evaluation evaluate(bool backward) override {
    return translating([&] {
      bindings_.at(backward ? 1 : 0) = bind(backward);
      if (!backward) builtin_.forget_hidden_outputs();
      impl_ = tvm_ != nullptr ? "tvm" : "plug-in";
      is_timing_ = false;
      if (!backward) prepare_weights();
      call(backward);
      if (device_.is_gpu()) gpu_timer_.synchronize();
      settle();
      return worker::Evaluation{impl_};
    });
  }

  void begin_timing(bool /*backward*/) override { is_timing_ = true; }

  void arm(bool backward, bool runs_forward) override {
    if (runs_forward || !backward) prepare_weights();
    return_to_first_cpu();
    if (!runs_forward) return;
    builtin_.forget_hidden_outputs();
    call(false);
    if (device_.is_gpu()) gpu_timer_.synchronize();
    builtin_.supply_hidden_outputs(bindings_[0].args, group(Group::outputs));
  }

  void call(bool backward) override {
    run(bindings_.at(backward ? 1 : 0));
    if (spec_.whole_call && device_.is_gpu()) gpu_timer_.synchronize();
  }

  void settle() override {
    for (const GuardedTensor& tensor : owned_) {
      if (const auto complaint = tensor.find_stray_write())
        throw Refusal(Status::wrong, *complaint);
    }
  }

  bool may_remember_forward() const override { return true; }
  worker::GpuTimer* gpu_timer() override { return device_.is_gpu() ? &gpu_timer_ : nullptr; }

  /// The worker has OpenMP whether or not the library's threads are its team.
  std::vector<worker::Crew> teams() override {
    if (!worker::has_openmp_team()) return {worker::Crew::helpers};
    return {worker::Crew::helpers, worker::Crew::openmp};
  }

 private:
  void run(const Binding& binding) {
    current = this;
    running_ = &binding;
    context_.arg_names = binding.names.data();
    OpperfValue result{};
    int code = 0;
    try {
      code = binding.entry.function(tvm_ != nullptr ? nullptr : &context_, binding.args.data(),
                                    static_cast<int32_t>(binding.args.size()), &result);
    } catch (const std::bad_alloc&) {
      throw Refusal(Status::error, binding.entry.symbol + " ran out of memory");
    } catch (const std::exception& error) {
      throw Refusal(Status::error, cat(binding.entry.symbol, " threw: ", one_line(error.what())));
    } catch (...) {
      throw Refusal(Status::error, binding.entry.symbol + " threw an exception");
    }
    if (code != 0 || failure_) fail_call(binding.entry.symbol, code);
  }

  /// Lets the library lay out the weights in its own way. The other inputs hold NaN meanwhile, so
  /// that it cannot do the call's work here.
  void prepare_weights() {
    if (entries_.prepare.function == nullptr) return;
    if (std::ranges::all_of(spec_[Group::inputs], &Slot::is_weight))
      fail<Unsupported>(entries_.prepare.symbol, " would see every input");
    std::vector<std::vector<std::byte>> hidden;
    for (const Slot& slot : spec_[Group::inputs]) {
      std::vector<std::byte>& values = hidden.emplace_back(slot.is_weight ? 0 : slot.bytes);
      const GuardedTensor& input = loaded(Group::inputs, slot);
      if (values.empty()) continue;
      input.read(0, values.data(), slot.bytes);
      input.write(0, std::vector(values.size(), std::byte{0xff}).data(), slot.bytes);
    }
    Binding binding = bindings_[0];
    binding.entry = entries_.prepare;
    run(binding);
    if (device_.is_gpu()) gpu_timer_.synchronize();
    running_ = nullptr;
    for (size_t i = 0; i < hidden.size(); ++i) {
      if (!hidden[i].empty())
        loaded(Group::inputs, spec_[Group::inputs][i])
            .write(0, hidden[i].data(), std::ssize(hidden[i]));
    }
  }

  Tensors& group(Group which) { return groups_.at(static_cast<size_t>(which)); }

  GuardedTensor& loaded(Group which, const Slot& slot) {
    Tensors& members = group(which);
    members.resize(std::max(members.size(), slot.position + 1));
    GuardedTensor*& member = members[slot.position];
    if (member == nullptr) member = &owned_.emplace_back(slot.name, type_of(slot), device_);
    return *member;
  }

  /// No registry has its operator, so the slots say all that there is to know.
  Plan plan_of_problem(const worker::CaseSpec& spec) {
    problem_.name = spec.op;
    problem_.outputs.clear();
    Plan plan{&problem_};
    for (const Slot& slot : spec[Group::inputs]) {
      problem_.inputs.push_back({slot.name});
      plan.in.push_back(type_of(slot));
    }
    for (const InputSpec& input : problem_.inputs) plan.input_specs.push_back(&input);
    for (const Slot& slot : spec[Group::outputs]) {
      if (slot.is_optional) break;
      problem_.outputs.push_back({slot.name, slot.position < spec[Group::out_grads].size()});
      plan.out.push_back(type_of(slot));
    }
    return plan;
  }

  void fill_context() {
    for (const ParamSpec& param : plan_.op->params.specs())
      texts_.emplace_back(param.name, ParamSchema::spell(param, plan_.params));
    for (const auto& given : spec_.params) {
      if (plan_.op->params.find(given.first) == nullptr) texts_.push_back(given);
    }
    for (const auto& [name, text] : texts_) params_.push_back(param_of(name, text));
    static uint64_t cases = 0;
    if (live_sets == 0) ++cases;
    const size_t outputs = plan_.visible_outputs();
    context_ = {
        .size = sizeof(OpperfPluginContext),
        .threads = spec_.threads > 0 ? spec_.threads : omp_get_max_threads(),
        .stream = device_.is_gpu() ? gpu_backend().activate(device_.index) : nullptr,
        .set_error = [](const char* text) { note_failure(Status::error, text); },
        .set_unsupported = [](const char* text) { note_failure(Status::unsupported, text); },
        .set_impl = note_impl,
        .run_builtin = run_builtin,
        .params = params_.data(),
        .param_count = static_cast<int32_t>(params_.size()),
        .input_count = static_cast<int32_t>(plan_.in.size()),
        .output_count = static_cast<int32_t>(outputs),
        .out_grad_count = static_cast<int32_t>(std::min(outputs, plan_.differentiable_outputs())),
        .case_number = cases};
    if (tvm_ != nullptr && device_.is_gpu()) tvm_->exchange_stream(device_, context_.stream);
  }

  Binding bind(bool backward) {
    Tensors& results = group(backward ? Group::in_grads : Group::outputs);
    Binding binding{backward, backward ? entries_.backward : entries_.forward};
    if (binding.entry.function == nullptr)
      fail<Unsupported>("the library has no ", binding.entry.symbol);
    const auto add = [&](const Tensors& tensors, size_t count) {
      for (size_t i = 0; i < count; ++i) {
        binding.args.push_back({OPPERF_TENSOR_VIEW, 0, {.p = tensors.at(i)->description()}});
        binding.names.push_back(tensors[i]->name().c_str());
      }
    };
    if (backward) add(group(Group::out_grads), context_.out_grad_count);
    add(group(Group::inputs), context_.input_count);
    add(group(Group::outputs), context_.output_count);
    if (backward) {
      // An input without a gradient keeps its place, with memory that nobody reads.
      results.resize(plan_.in.size());
      for (size_t i = 0; i < results.size(); ++i) {
        if (results[i] == nullptr)
          results[i] = &owned_.emplace_back(plan_.input_name(i) + "_grad", plan_.in[i], device_);
      }
      add(results, results.size());
    }
    binding.names.push_back(nullptr);
    return binding;
  }

  [[noreturn]] void fail_call(const std::string& symbol, int code) {
    if (tvm_ != nullptr) take_tvm_error();
    const auto [status, text] =
        std::exchange(failure_, std::nullopt).value_or(std::pair(Status::error, ""));
    // Giving up on a case that it had taken is a fault.
    if (status == Status::unsupported && !is_timing_)
      throw Refusal(status, text.empty() ? symbol + " does not take this case" : text);
    throw Refusal(Status::error,
                  text.empty() ? cat(symbol, " returned ", code) : cat(symbol, " failed: ", text));
  }

  void take_tvm_error() {
    void* error = nullptr;
    tvm_->take_error(&error);
    if (error == nullptr) return;
    const auto* texts = reinterpret_cast<const packed::tvm::ByteArray*>(
        static_cast<const packed::tvm::ObjectHeader*>(error) + 1);
    const std::string kind(texts[0].data, texts[0].size);
    const std::string message(texts[1].data, texts[1].size);
    tvm_->release(error);
    // These are what a compiled function's checks of its arguments raise.
    const bool refuses = kind == "TypeError" || kind == "ValueError";
    note_failure(refuses ? Status::unsupported : Status::error,
                 cat(refuses ? "the TVM function refuses the case" : kind, ": ", message).c_str());
  }

  void call_builtin(std::span<const OpperfValue> args) {
    if (!spec_.problem.empty()) fail("a problem has no built-in kernel");
    if (args.size() != running_->args.size())
      fail("the built-in kernel takes ", running_->args.size(), " arguments, not ", args.size());
    if (running_->backward) {
      builtin_.backward(args, group(Group::outputs), group(Group::out_grads));
    } else {
      builtin_.forward(args, group(Group::outputs));
    }
    if (!is_timing_) impl_ = "opperf's built-in kernel";
  }

  // The context's functions. The library may call the first two from any thread.
  static void note_failure(Status status, const char* text) {
    const std::lock_guard lock(current->mutex_);
    if (!current->failure_) current->failure_.emplace(status, one_line(text));
  }
  static void note_impl(const char* name) {
    if (current->is_timing_) return;
    const std::lock_guard lock(current->mutex_);
    current->impl_ = one_line(name);
  }
  static int run_builtin(const OpperfValue* args, int32_t count) {
    try {
      current->call_builtin({args, static_cast<size_t>(count)});
      return 0;
    } catch (const Unsupported& error) {
      note_failure(Status::unsupported, error.what());
    } catch (const std::exception& error) {
      note_failure(Status::error, error.what());
    }
    return -1;
  }

  static inline LibraryWorkload* current = nullptr;  ///< the one that was called last
  static inline int live_sets = 0;

  worker::CaseSpec spec_;
  const Entries& entries_;
  const packed::tvm::Runtime* tvm_;
  Device device_;
  RuntimeGpuTimer gpu_timer_;
  OpDef problem_;
  Plan plan_;
  ParamStrings texts_;
  std::vector<OpperfParam> params_;
  OpperfPluginContext context_{};

  std::deque<GuardedTensor> owned_;
  std::array<Tensors, worker::kGroups.size()> groups_;
  std::array<Binding, 2> bindings_;
  const Binding* running_ = nullptr;
  bool is_timing_ = false;
  BuiltinKernel builtin_{plan_, device_};

  std::mutex mutex_;
  std::optional<std::pair<Status, std::string>> failure_;
  std::string impl_;
};

}  // namespace

std::unique_ptr<worker::Workload> library_workload(const KernelLibrary& library,
                                                   const worker::CaseSpec& spec) {
  return std::make_unique<LibraryWorkload>(library, spec);
}

}  // namespace opperf::bench
