// Throws hostile calls at every operator. Each must end in an `Error`, or agree with the reference.
//
// OPPERF_HOSTILE holds globs of operators, the calls for each and a seed: `take,pick*:5000:3`.
#include <fnmatch.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "bench/check/compare.h"
#include "bench/operands/guards.h"
#include "bench/operands/operands.h"
#include "bench/problem/suite.h"
#include "bench/worker/values.h"
#include "runtime/judge.h"
#include "runtime/reference.h"
#include "runtime/registry.h"
#include "tests/support/arrays.h"
#include "tests/support/hostile_calls.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace opperf::test {
namespace {

using bench::CaseRequest;

struct Effort {
  std::string globs = "*";
  int64_t calls = tests_gpu() ? 40 : 200;
  int64_t seed = 0;

  Effort() {
    const char* text = std::getenv("OPPERF_HOSTILE");
    const std::vector<std::string_view> parts = split(text != nullptr ? text : "", ':');
    if (!parts[0].empty()) globs = parts[0];
    if (parts.size() > 1) calls = parse_integer(parts[1]);
    if (parts.size() > 2) seed = parse_integer(parts[2]);
  }

  bool selects(const OpDef& op) const {
    const std::vector<std::string_view> all = split(globs, ',');
    return std::any_of(all.begin(), all.end(), [&](std::string_view glob) {
      return fnmatch(std::string(glob).c_str(), op.name.c_str(), 0) == 0;
    });
  }
};

std::string current_call;

void name_current_call() {
  for (const std::string_view part :
       {std::string_view("\ncrashed or hung in "), std::string_view(current_call), {"\n"}}) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, part.data(), part.size());
  }
}

/// While it exists, a giant allocation fails, a hang ends the process, and a crash names its call.
class Watchdog {
 public:
  Watchdog() {
    getrlimit(RLIMIT_DATA, &data_limit_);
    set_pool_limits(int64_t{256} << 20);
    for (const int signal : kSignals) {
      std::signal(signal, [](int received) {
        name_current_call();
        _exit(128 + received);
      });
    }
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_set_death_callback(name_current_call);
#endif
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    set_timer(0);
    for (const int signal : kSignals) std::signal(signal, SIG_DFL);
    set_pool_limits(INT64_MAX);
    setrlimit(RLIMIT_DATA, &data_limit_);
  }

  /// The room is counted from what the process holds now, which grows with the libraries' threads.
  void limit_memory() const {
    if (tests_gpu()) return;  // CUDA reserves far more than it uses
    std::ifstream statm("/proc/self/statm");
    rlim_t pages = 0;
    statm >> pages;
    const rlim_t room = (rlim_t{1} << 30) + (rlim_t{256} << 20) * sysconf(_SC_NPROCESSORS_ONLN);
    const rlimit limit{std::min(data_limit_.rlim_cur, pages * sysconf(_SC_PAGESIZE) + room),
                       data_limit_.rlim_max};
    setrlimit(RLIMIT_DATA, &limit);
  }

  static void watch(std::string call) {
    current_call = std::move(call);
    set_timer(20);
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr std::array kSignals = {SIGABRT, SIGPROF};
#else
  static constexpr std::array kSignals = {SIGABRT, SIGPROF, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
#endif

  static void set_pool_limits(int64_t bytes) {
    Pool::of(Device::cpu()).set_limit(bytes);
    if (tests_gpu()) Pool::of(Device::gpu()).set_limit(bytes);
  }

  /// Of CPU time, so that a busy machine does not matter.
  static void set_timer(int seconds) {
    const itimerval timer{{0, 0}, {seconds, 0}};
    setitimer(ITIMER_PROF, &timer, nullptr);
  }

  rlimit data_limit_{};
};

std::string describe(const CaseRequest& call) {
  std::vector<std::string> arguments;
  for (bench::GivenInput input : call.inputs) {
    if (input.name.empty()) input.name = call.op->inputs.at(0).name;
    arguments.push_back(to_text(input));
  }
  for (const auto& [name, text] : call.params) arguments.push_back(cat(name, "=", text));
  return cat(call.op->name, "(", join(arguments, ","), ")/", call.dtype.value_or(DType::float32));
}

std::optional<Plan> plan_of(const CaseRequest& call) {
  Watchdog::watch(describe(call));
  try {
    return bench::plan_in(call.dtype.value_or(DType::float32), call);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_smaller(const Plan& plan, double elements) {
  double total = 0;
  for (const auto* types : {&plan.in, &plan.out}) {
    for (const TensorType& type : *types) total += static_cast<double>(type.size());
  }
  return total <= elements && plan.cost(Pass::forward).flops <= 200 * elements;
}

/// Whether float32 and float64 may rightly part ways, by overflow or by lost digits.
bool has_extreme_reals(const Plan& plan) {
  for (const ParamSpec& spec : plan.op->params.specs()) {
    if (spec.type.find("float") == std::string::npos) continue;
    const std::string text = ParamSchema::spell(spec, plan.params);
    if (text == plan.op->params.spell_default(spec)) continue;
    // Nothing then keeps the rounding of a variance near 0 from being magnified.
    if (spec.name.starts_with("eps") && text == "0") return true;
    if (plan.op->name == "rmspropalex_update" && spec.name == "gamma1" && text == "0") return true;
    for (const char* extreme : {"e+30", "e-30", "inf", "nan"}) {
      if (text.find(extreme) != std::string::npos) return true;
    }
  }
  return false;
}

Array stored_as(const Array& array, Storage storage) {
  if (!array || array.type().storage == storage) return array;
  Array copy({array.shape(), array.dtype(), storage});
  array.copy_into(copy);
  copy.wait();
  return copy;
}

/// Dense tensors of the arrays, which are left in `keeper`.
std::vector<Tensor> tensors_of(const std::vector<Array>& arrays, std::vector<Array>& keeper) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const Array& member : arrays) {
    const Array& dense = keeper.emplace_back(stored_as(member, Storage::dense));
    tensors.push_back(dense ? dense.tensor() : Tensor());
  }
  return tensors;
}

void poison_dense(const std::vector<Array>& arrays) {
  for (const Array& member : arrays) {
    if (!member || member.type().storage != Storage::dense) continue;
    const Tensor tensor = member.tensor();
    worker::poison(to_text(tensor.dtype), 0,
                   {tensor.as<std::byte>(), static_cast<size_t>(tensor.bytes())});
  }
}

/// The same call with some inputs sparse, if that is valid.
Plan with_sparse_inputs(const Plan& plan, HostileCalls& random) {
  std::vector<PartialType> inputs;
  inputs.reserve(plan.in.size());
  for (const TensorType& type : plan.in) {
    auto storage = random.any_of<Storage>({Storage::dense, Storage::row_sparse, Storage::csr});
    if (storage == Storage::csr && type.shape.rank() != 2) storage = Storage::row_sparse;
    const bool is_usual = type.shape.rank() > 0 && type.shape[0] < 1000 && type.shape.back() < 1000;
    inputs.push_back({type.shape, type.dtype, is_usual ? storage : Storage::dense});
    current_call += cat(", ", inputs.back().storage);
  }
  try {
    return make_plan(*plan.op, plan.params, inputs);
  } catch (const Error&) {
    return plan;
  }
}

/// One planned call, run by the tuned kernels and by the reference.
class Attempt {
 public:
  Attempt(const Plan& plan, HostileCalls& random)
      : plan_(std::make_shared<Plan>(plan)),
        mode_{.training = !random.one_in(4)},
        seed_(random.below(1U << 30)),
        is_comparable_(!has_extreme_reals(plan)) {
    for (size_t i = 0; i < plan.in.size(); ++i) {
      const Tensor drawn =
          inputs_.emplace_back(TensorType{plan.in[i].shape, plan.in[i].dtype}).tensor();
      bench::draw_input(plan, i, drawn, seed_);
      if (plan.in[i].size() > 0 && random.one_in(plan.domain(i).strict ? 3 : 12)) spoil(i, random);
      if (plan.in[i].storage != Storage::dense) make_sparse(i, random);
    }
    for (size_t i = 0; i < plan.differentiable_outputs(); ++i) {
      const Array& gradient =
          out_grads_.emplace_back(TensorType{plan.out[i].shape, plan.out[i].dtype});
      bench::fill(gradient.tensor(), Domain::nonzero(), seed_ + i);
    }
    if (!mode_.training) current_call += ", not training";
  }

  /// What is wrong, if anything.
  std::optional<std::string> run(HostileCalls& random) {
    Reference reference(*plan_, mode_.training);
    std::vector<Array> expected;
    const auto refusal = error_of([&] { expected = reference.forward(inputs_); });
    std::vector<Array> outputs;
    outputs.reserve(plan_->out.size());
    for (const TensorType& type : plan_->out) outputs.emplace_back(type);
    poison_dense(outputs);
    if (const auto error = error_of([&] { run_forward(outputs); })) return unless_refusal(*error);
    if (refusal) return is_comparable_ ? cat("only the reference refuses: ", *refusal) : kFine;
    std::vector<Array> dense;
    Operands operands{tensors_of(inputs_, dense), tensors_of(outputs, dense),
                      tensors_of(out_grads_, dense)};
    if (auto fault = check(Pass::forward, operands, expected)) return fault;
    for (size_t i = 0; i < inputs_.size() && is_compared(Pass::forward); ++i) {
      if (auto fault = compare(plan_->input_name(i), operands.in[i], reference.inputs()[i]))
        return fault;
    }
    if (!bench::has_backward(*plan_)) return std::nullopt;

    std::vector<Array> in_grads = allocate_gradients(*plan_, Device::cpu());
    poison_dense(in_grads);
    const bool refused = error_of([&] { expected = reference.backward(out_grads_); }).has_value();
    if (const auto error = error_of([&] { run_backward(outputs, in_grads); }))
      return unless_refusal(*error);
    operands.in_grad = tensors_of(in_grads, dense);
    const auto by_name = error_of([&] { call_gradient_by_name(outputs, random); });
    if (auto fault = unless_refusal(by_name.value_or(""))) return fault;
    return refused ? std::nullopt : check(Pass::backward, operands, expected);
  }

 private:
  static inline const std::optional<std::string> kFine;

  /// An error from CUDA or one of its libraries is a bad access or a bad argument of ours.
  static std::optional<std::string> unless_refusal(const std::string& error) {
    const bool is_nvidias = (error.starts_with("CUDA ") || error.starts_with("cu")) &&
                            error.find(" could not ") != std::string::npos;
    return is_nvidias ? error : kFine;
  }

  void run_forward(std::vector<Array>& outputs) {
    const std::vector<Array> inputs = placed(inputs_, device_);
    const std::vector<Array> results = execute(plan_, inputs, placed(outputs, device_), mode_);
    outputs = placed(results, Device::cpu());
    inputs_ = placed(inputs, Device::cpu());
  }

  void run_backward(const std::vector<Array>& outputs, std::vector<Array>& in_grads) const {
    const std::vector<Array> results = placed(in_grads, device_);
    execute_backward(plan_, placed(out_grads_, device_), placed(inputs_, device_),
                     placed(outputs, device_), results, mode_);
    in_grads = placed(results, Device::cpu());
  }

  /// Indices out of range must be refused or have a meaning. Other inputs may then give anything.
  void spoil(size_t input, HostileCalls& random) {
    const Domain domain = plan_->domain(input);
    const auto value = random.any_of<double>({-1, 0, 0.5, domain.high + 1, -domain.high - 2, 0x1p31,
                                              -0x1p31, 0x1p63, -0x1p63, 1e30, kInf, -kInf, kNan});
    Values values = inputs_[input].values();
    const bool everywhere = random.one_in(4);
    if (everywhere) std::fill(values.begin(), values.end(), value);
    values[random.below(values.size())] = value;
    inputs_[input] = Array::from_values(inputs_[input].type(), values);
    current_call +=
        cat(", ", value, everywhere ? " throughout " : " in ", plan_->input_name(input));
    is_spoilt_ = true;
    const InputSpec& spec = *plan_->input_specs[input];
    is_comparable_ &= domain.strict && domain.kind == Domain::Kind::integers &&
                      (spec.domain_for || !spec.differentiable);
  }

  /// `_backward_<op>` gets the forward pass's results from its caller, so they too may be anything.
  void call_gradient_by_name(const std::vector<Array>& outputs, HostileCalls& random) const {
    std::vector<Array> operands = out_grads_;
    for (const auto* group : {&inputs_, &outputs})
      operands.insert(operands.end(), group->begin(), group->end());
    const size_t position = random.one_in(2) ? random.below(operands.size())
                                             : operands.size() - 1 - random.below(outputs.size());
    const TensorType type = operands[position].type();
    const auto value =
        random.any_of<double>({-1, -7, 100, 255, 0x1p31, -0x1p31, 0x1p62, 1e30, kNan});
    current_call += cat(", by name with ", value, " as operand ", position);
    operands[position] =
        random.one_in(4) ? random.any_of(operands)
                         : Array::from_values({type.shape, type.dtype}, Values(type.size(), value));
    std::vector<TensorType> types;
    types.reserve(operands.size());
    for (const Array& operand : operands) types.push_back(operand.type());
    const OpDef& gradient = Registry::global().at("_backward_" + plan_->op->name);
    execute(std::make_shared<Plan>(make_plan(gradient, plan_->params, types)),
            placed(operands, device_), {}, mode_);
  }

  /// Leaves out some rows. Their zeros lie outside most other domains than the normal one.
  void make_sparse(size_t input, HostileCalls& random) {
    const Tensor dense = inputs_[input].tensor();
    for (int64_t row = 0; row < dense.shape[0] && dense; ++row) {
      const int64_t bytes = dense.bytes() / dense.shape[0];
      if (random.one_in(2)) std::fill_n(dense.as<char>() + row * bytes, bytes, 0);
    }
    inputs_[input] = stored_as(inputs_[input], plan_->in[input].storage);
    is_comparable_ &= plan_->domain(input).kind == Domain::Kind::normal;
  }

  std::optional<std::string> error_of(const std::function<void()>& action) const {
    std::optional<std::string> message;
    for (const auto& step : {action, std::function<void()>(wait_all)}) {
      try {
        seed_random(seed_);
        step();
      } catch (const Error& error) {
        message = error.what();
      }
    }
    return message;
  }

  bool is_compared(Pass pass) const { return is_comparable_ && judge_of(*plan_, pass) == nullptr; }

  /// Only gross errors count, since tiny calls can be ill-conditioned. `opperf verify` is strict.
  std::optional<std::string> compare(const std::string& name, const Tensor& actual,
                                     const Array& expected) const {
    const auto is_coarse = [](const TensorType& type) { return is_half(type.dtype); };
    const bool coarse = std::any_of(plan_->in.begin(), plan_->in.end(), is_coarse) ||
                        std::any_of(plan_->out.begin(), plan_->out.end(), is_coarse);
    const double share = coarse ? 0.25 : 0.01;
    return bench::find_mismatch(
        {.name = name,
         .actual = actual,
         .expected = expected.tensor(),
         .tolerance = {.absolute = share, .of_largest = share, .allows_overflow = true}});
  }

  std::optional<std::string> check(Pass pass, const Operands& operands,
                                   const std::vector<Array>& expected) const {
    const bool forward = pass == Pass::forward;
    const std::vector<Tensor>& results = forward ? operands.out : operands.in_grad;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) continue;
      const std::string name = forward ? plan_->output_name(i) : plan_->input_name(i) + "_grad";
      if (bench::find_poison(results[i])) return name + " was not all written";
      // cuDNN's inference does not fill RNN's reserve; the gradients show that it holds enough.
      if (!is_compared(pass) || (name == "reserve" && device_.is_gpu() && !mode_.training))
        continue;
      if (auto mismatch = compare(name, results[i], expected[i])) return mismatch;
    }
    if (!is_comparable_ || is_spoilt_ || !mode_.training) return std::nullopt;
    return find_objection(*plan_, pass, operands, {seed_, 0});
  }

  PlanPtr plan_;
  Device device_ = device_for(*plan_->op);
  RunMode mode_;
  uint64_t seed_;
  bool is_comparable_;
  bool is_spoilt_ = false;
  std::vector<Array> inputs_;
  std::vector<Array> out_grads_;
};

struct Start {
  CaseRequest call;
  Plan plan;
};

/// Valid calls to start from: the suites' cases made small, or else the smoke case as it is.
std::vector<Start> examples_for(const OpDef& op, HostileCalls& random) {
  static const bench::Suite smoke = bench::load_suite("smoke");
  static const bench::Suite standard = bench::load_suite("standard");
  std::vector<Start> examples;
  for (const bench::Suite* suite : {&smoke, &standard}) {
    for (CaseRequest call : suite->requests_for(op)) {
      Plan original;
      try {
        const bench::Case listed = bench::make_case(call);
        call.dtype = listed.dtype;
        original = listed.plan;
      } catch (const Error&) {
        continue;  // a timed value that does not fit the shape
      }
      const size_t before = examples.size();
      for (int attempt = 0; attempt < 40 && examples.size() < before + 2; ++attempt) {
        const CaseRequest small = random.shrunk(call);
        if (const auto plan = plan_of(small); plan && is_smaller(*plan, 2e4))
          examples.push_back({small, *plan});
      }
      if (examples.empty() && suite == &smoke) examples.push_back({call, original});
    }
  }
  return examples;
}

void try_calls(const OpDef& op, const Effort& effort) {
  HostileCalls random(bench::derive_seed(effort.seed, op.name));
  std::vector<Start> examples = examples_for(op, random);
  ASSERT_FALSE(examples.empty()) << op.name << " has no valid smoke case";
  int faults = 0;
  for (int64_t i = 0; i < effort.calls && faults < 3; ++i) {
    const Start example = random.any_of(examples);
    CaseRequest call = example.call;
    for (size_t changes = random.any_of<size_t>({0, 1, 1, 1, 1, 2, 2, 3}); changes > 0; --changes)
      random.mutate(call, example.plan);
    std::optional<std::string> fault;
    try {
      const std::optional<Plan> plan = plan_of(call);
      if (!plan || !is_smaller(*plan, 4e5)) continue;
      const bool is_sparse = random.one_in(op.sparse_forms.empty() ? 30 : 3);
      fault = Attempt(is_sparse ? with_sparse_inputs(*plan, random) : *plan, random).run(random);
      // Changes add up, which reaches calls that need several parameters to agree.
      if (!fault && is_smaller(*plan, 2e4) && !has_extreme_reals(*plan) && random.one_in(3))
        examples.push_back({call, *plan});
    } catch (const OutOfMemory&) {
      continue;  // an empty csr array still has an index for each row
    } catch (const std::exception& error) {
      fault = cat("it throws something unclear: ", error.what());
    }
    if (!fault) continue;
    ++faults;
    // After a CUDA error every later call would fail too.
    ASSERT_FALSE(fault->starts_with("CUDA ")) << current_call << ": " << *fault;
    ADD_FAILURE() << current_call << ": " << *fault;
  }
}

TEST(Hostile, CallsEndInAClearErrorOrTheRightAnswer) {
  const Effort effort;
  const Watchdog watchdog;
  int selected = 0;
  for (const OpDef* op : Registry::global().operators()) {
    // A gradient's operator is called along with its forward one.
    if (op->forward != nullptr || !effort.selects(*op)) continue;
    ++selected;
    watchdog.limit_memory();
    try_calls(*op, effort);
    if (HasFatalFailure()) return;
  }
  EXPECT_GT(selected, 0) << "no operator matches " << effort.globs;
}

}  // namespace
}  // namespace opperf::test
