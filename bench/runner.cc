#include "bench/runner.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>

#include "bench/guards.h"
#include "bench/machine.h"
#include "bench/operands.h"
#include "bench/providers.h"
#include "bench/worker/contention.h"
#include "bench/worker/statistics.h"
#include "reports/units.h"

namespace opperf::bench {
namespace {

using reports::PassResult;
using reports::Status;
using Kind = worker::Request::Kind;

constexpr std::array kPasses = {Pass::forward, Pass::backward};
constexpr double kLongestRetrySeconds = 2;

bool is_disturbed(const worker::Reply& reply) {
  return reply.waiting_share > worker::kDisturbedShare;
}

reports::Timing timing_of(const worker::Reply& reply, double first_call_ns) {
  std::vector<double> sorted = reply.samples_ns;
  std::sort(sorted.begin(), sorted.end());
  if (sorted.empty() || !(sorted[0] > 0))
    throw Fault(Status::error, "the clock gave no positive time");
  for (double& sample : sorted) sample = std::round(sample * 1000) / 1000;
  const auto tidy = [](double ns) { return std::round(ns * 1000) / 1000; };
  return {.samples = std::ssize(sorted),
          .calls_per_sample = reply.calls_per_sample,
          .median_ns = tidy(worker::quantile(sorted, 0.5)),
          .ci_ns = worker::median_interval(sorted),
          .mean_ns = tidy(std::accumulate(sorted.begin(), sorted.end(), 0.0) /
                          static_cast<double>(sorted.size())),
          .min_ns = sorted[0],
          .p90_ns = tidy(worker::quantile(sorted, 0.9)),
          .p99_ns = tidy(worker::quantile(sorted, 0.99)),
          .first_call_ns = first_call_ns,
          .disturbed = reply.waiting_share < 0 ? std::nullopt : std::optional(is_disturbed(reply))};
}

reports::Memory memory_of(const Plan& plan, const Layout& layout, Pass pass, int64_t workspace) {
  const int64_t written = layout.bytes(pass == Pass::forward ? Group::outputs : Group::in_grads);
  const int64_t read =
      pass == Pass::forward ? layout.bytes(Group::inputs) : plan.cost(pass).bytes - written;
  return {read, written, workspace, read + written + workspace};
}

/// Takes away any time that the pass had. The first cause stands.
void end_pass(PassResult& pass, Status status, const std::string& reason) {
  if (pass.status != Status::ok) return;
  pass.status = status;
  pass.reason = reason;
  pass.timing.reset();
  if (status == Status::wrong) pass.check = "failed";
}

}  // namespace

/// One case in progress.
class Runner::Trial {
 public:
  Trial(Runner& runner, const Case& chosen, reports::CaseResult& result)
      : runner_(runner),
        options_(runner.options_),
        plan_(chosen.plan),
        result_(result),
        seed_(derive_seed(options_.seed, chosen.id)),
        layout_(chosen, plan_, runner.memory_),
        limit_{options_.timeout_seconds} {
    if (options_.check.mode != CheckOptions::Mode::off)
      oracle_.emplace(chosen, layout_, runner.reference_, options_.check, seed_);
  }

  void run() {
    require_memory();
    runner_.memory_.resize(layout_.end());
    prepare_worker();
    round(Flavour::ordinary);
    if (options_.verify) {
      round(second_flavour(plan_));
      for (const Flavour flavour : hard_flavours(plan_)) round(flavour);
    } else {
      for (const Pass pass : kPasses) attempt(pass, [&] { measure(pass); });
      stage_ = "after timing, on fresh inputs";
      if (oracle_) round(second_flavour(plan_));
    }
    for (const Pass pass : kPasses) {
      PassResult& result = result_for(pass);
      if (result.status == Status::ok) result.check = oracle_ ? "passed" : "off";
      if (result.check && oracle_) result.check_kind = oracle_->kind(pass);
    }
  }

 private:
  PassResult& result_for(Pass pass) {
    return pass == Pass::forward ? result_.forward : result_.backward;
  }

  void require_memory() const {
    // The shared tensors, the provider's copies, the results of a timed call, and the reference.
    double needed = 2 * static_cast<double>(layout_.end()) +
                    static_cast<double>(
                        std::max(layout_.bytes(Group::outputs), layout_.bytes(Group::in_grads)));
    if (options_.device.is_gpu()) needed = static_cast<double>(layout_.end());
    const double for_check = oracle_ ? static_cast<double>(oracle_->shared_bytes()) +
                                           static_cast<double>(oracle_->working_bytes())
                                     : 0;
    const auto available = static_cast<double>(available_memory() + runner_.memory_.size() +
                                               runner_.reference_.memory().size());
    if (needed + for_check <= available) return;
    throw Fault(Status::skipped,
                cat("needs ", reports::bytes_text(needed + for_check), " of memory",
                    oracle_ ? cat(" (", reports::bytes_text(needed), " with --check off)") : "",
                    ", but ", reports::bytes_text(available), " is available"));
  }

  void prepare_worker() {
    runner_.start_worker(result_.threads);
    worker::Request request{.kind = Kind::prepare, .spec = layout_.spec()};
    request.spec.ctx = to_text(options_.device);
    request.spec.whole_call = options_.whole_call;
    runner_.worker_->ask(request, limit_);
  }

  /// Runs a step of a pass that is still sound. A fault ends that pass, and with the forward pass
  /// the backward one, which builds on it.
  template <class Step>
  void attempt(Pass pass, const Step& step) {
    if (result_for(pass).status != Status::ok) return;
    try {
      step();
    } catch (const Fault& fault) {
      end_pass(result_for(pass), fault.status(),
               stage_.empty() ? fault.what() : cat(stage_, ": ", fault.what()));
      if (pass == Pass::backward) return;
      const bool faulty = reports::is_fault(fault.status());
      end_pass(result_.backward, faulty ? Status::skipped : fault.status(),
               faulty ? "the forward pass failed" : fault.what());
    }
  }

  /// Draws new operands and checks both passes on them.
  void round(Flavour flavour) {
    if (result_.forward.status != Status::ok) return;
    if (options_.verify) stage_ = describe(flavour);
    ++round_;
    fill_inputs(flavour);
    draw_out_grads(layout_, flavour, round_seed());
    note_fingerprints(Group::inputs);
    // A reference may take far longer than a kernel, but must not hang the run either.
    if (oracle_)
      oracle_->prepare(flavour, round_seed(), std::max(600.0, 10 * options_.timeout_seconds));
    for (const Pass pass : kPasses) attempt(pass, [&] { evaluate(pass); });
  }

  uint64_t round_seed() const { return derive_seed(seed_, cat("round ", round_)); }

  void fill_inputs(Flavour flavour) const {
    draw_inputs(plan_, layout_, flavour, oracle_ && oracle_->is_sampled(), round_seed());
  }

  void evaluate(Pass pass) {
    const bool forward = pass == Pass::forward;
    if (!runner_.worker_->alive()) {
      // The backward pass took the worker down. The forward pass can still finish its checks.
      limit_.spent = 0;
      prepare_worker();
    }
    const Group results = forward ? Group::outputs : Group::in_grads;
    for (const Slot& slot : layout_.slots(results)) poison(layout_.tensor(slot), round_);
    if (!forward) note_fingerprints(Group::out_grads);
    const worker::Reply reply = runner_.worker_->ask(
        {.kind = Kind::evaluate, .backward = !forward, .seed = round_seed()}, limit_);
    if (PassResult& result = result_for(pass); !result.impl) {
      result.impl = reply.impl;
      if (reply.workspace_bytes >= 0)
        result.memory = memory_of(plan_, layout_, pass, reply.workspace_bytes);
      first_call_ns_[pass] = reply.call_ns;
    }
    if (!oracle_) return;
    require_unchanged(pass, forward);
    for (const Slot& slot : layout_.slots(results)) {
      const Tensor tensor = layout_.tensor(slot);
      if (const auto index = find_poison(tensor)) {
        throw Fault(Status::wrong,
                    element_name(slot.name, tensor.shape, *index) + " was never written");
      }
    }
    if (const auto mismatch = oracle_->judge(pass)) throw Fault(Status::wrong, *mismatch);
    if (forward) note_fingerprints(Group::outputs);
  }

  void measure(Pass pass) {
    if (pass == Pass::forward && result_.backward.status != Status::ok && has_backward(plan_)) {
      // A failed backward pass may have killed the worker, or spoilt its operands.
      runner_.worker_.reset();
      limit_.spent = 0;
      prepare_worker();
      fill_inputs(Flavour::ordinary);
      runner_.worker_->ask({.kind = Kind::evaluate}, limit_);
      note_fingerprints(Group::inputs);
    }
    if (pass == Pass::backward && oracle_ && oracle_->is_sampled()) {
      draw_out_grads(layout_, Flavour::ordinary, round_seed());  // the check left most rows zero
      note_fingerprints(Group::out_grads);
    }
    stage_ = "during timing";
    const worker::Request request{
        .kind = Kind::measure, .backward = pass == Pass::backward, .sampling = options_.sampling};
    const double spent_before = limit_.spent;
    worker::Reply reply = runner_.worker_->ask(request, limit_);
    if (is_disturbed(reply) && limit_.spent - spent_before < kLongestRetrySeconds) {
      // What took the CPUs has often passed. The second try is not the case's fault, so it has its
      // own limit.
      TimeLimit own{options_.timeout_seconds};
      worker::Reply again = runner_.worker_->ask(request, own);
      if (again.waiting_share < reply.waiting_share) reply = std::move(again);
    }
    if (oracle_) require_unchanged(pass, false);
    result_for(pass).timing = timing_of(reply, first_call_ns_[pass]);
  }

  void note_fingerprints(Group group) {
    if (!oracle_) return;
    for (const Slot& slot : layout_.slots(group))
      fingerprints_[&slot] = fingerprint(layout_.tensor(slot));
  }

  void require_unchanged(Pass pass, bool updates_expected) {
    for (const Group group : {Group::inputs, Group::outputs, Group::out_grads}) {
      if (pass == Pass::forward && group != Group::inputs) return;
      for (const Slot& slot : layout_.slots(group)) {
        const uint64_t now = fingerprint(layout_.tensor(slot));
        if (std::exchange(fingerprints_[&slot], now) != now &&
            !(slot.updated && updates_expected)) {
          throw Fault(Status::wrong,
                      cat("the kernel changed ", slot.name, ", which it should only read"));
        }
      }
    }
  }

  Runner& runner_;
  const RunOptions& options_;
  const Plan& plan_;
  reports::CaseResult& result_;
  uint64_t seed_;
  Layout layout_;
  TimeLimit limit_;
  std::optional<Oracle> oracle_;
  std::map<const Slot*, uint64_t> fingerprints_;
  std::map<Pass, double> first_call_ns_;
  std::string stage_;  ///< starts the reason of a fault
  int round_ = 0;
};

reports::CaseResult blank_result(const Case& described, Device device, int threads) {
  const Plan& plan = described.plan;
  reports::CaseResult result{.id = described.id,
                             .op = plan.op->name,
                             .category = plan.op->category,
                             .provider = kNativeProvider,
                             .ctx = to_text(device),
                             .dtype = to_text(described.dtype),
                             .threads = threads,
                             .params = described.params};
  const auto info = [&](const std::string& name, const TensorType& type) {
    const DType dtype = described.unsupported ? described.dtype : type.dtype;
    return reports::TensorInfo{name, {type.shape.begin(), type.shape.end()}, to_text(dtype)};
  };
  for (size_t i = 0; i < plan.in.size(); ++i)
    result.inputs.push_back(info(plan.input_name(i), plan.in[i]));
  if (!has_backward(plan)) result.backward.status = Status::not_differentiable;
  if (described.unsupported) return result;
  for (size_t i = 0; i < plan.out.size(); ++i)
    result.outputs.push_back(info(plan.output_name(i), plan.out[i]));
  for (const Pass pass : kPasses) {
    PassResult& pass_result = pass == Pass::forward ? result.forward : result.backward;
    if (pass_result.status != Status::ok) continue;
    const Cost cost = plan.cost(pass);
    pass_result.bytes = cost.bytes;
    pass_result.flops = cost.flops;
  }
  return result;
}

void Runner::start_worker(int threads) {
  if (worker_ && worker_->alive() && worker_threads_ == threads) return;
  std::vector<std::string> variables = {cat("OMP_NUM_THREADS=", threads), "OMP_DYNAMIC=false"};
  // With a CPU for each thread, pinning keeps two threads from sharing one. With fewer threads, it
  // would crowd several runs onto the same first CPUs.
  if (threads == cpu_count() && std::getenv("OMP_PROC_BIND") == nullptr)
    variables.emplace_back("OMP_PROC_BIND=true");
  worker_.reset();
  worker_ = std::make_unique<WorkerProcess>(kNativeProvider, memory_, variables);
  worker_threads_ = threads;
}

reports::CaseResult Runner::run(const Case& chosen, int threads) {
  reports::CaseResult result = blank_result(chosen, options_.device, threads);
  const auto end_case = [&](Status status, const std::string& reason) {
    end_pass(result.forward, status, reason);
    end_pass(result.backward, status, reason);
  };
  try {
    if (chosen.unsupported) throw Fault(Status::unsupported, *chosen.unsupported);
    if (options_.device.is_gpu() && !chosen.plan.op->on_gpu)
      throw Fault(Status::unsupported, "it has no GPU kernel");
    Trial(*this, chosen, result).run();
  } catch (const Fault& fault) {
    end_case(fault.status(), fault.what());
  } catch (const OutOfMemory& error) {
    end_case(Status::skipped, error.what());
  } catch (const std::exception& error) {
    end_case(Status::error, error.what());
  }
  // A new process for each case leaves nothing for the next one to inherit. Starting CUDA takes too
  // long for that, so a GPU's worker stays as long as it does well.
  if (!options_.device.is_gpu() || result.has_fault()) worker_.reset();
  return result;
}

}  // namespace opperf::bench
