#include "bench/measure/trial.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "bench/machine/machine.h"
#include "bench/measure/case_result.h"
#include "bench/operands/guards.h"
#include "bench/operands/operands.h"
#include "reports/units.h"
#include "runtime/gpu.h"

namespace opperf::bench {
namespace {

using reports::PassResult;
using reports::Status;
using Kind = worker::Request::Kind;

constexpr std::array kPasses = {Pass::forward, Pass::backward};
constexpr double kLongestRetrySeconds = 2;

bool uses_tf32(const Side& side) {
  const auto says = [&](const char* setting) {
    return std::find(side.variables.begin(), side.variables.end(), setting) != side.variables.end();
  };
  return says("OPPERF_TF32=1") || (allows_tf32() && !says("OPPERF_TF32=0"));
}

/// One case in progress.
class Trial {
 public:
  Trial(const Case& chosen, const RunOptions& options, TestedWorker& worker,
        ReferenceService& reference, reports::CaseResult& result)
      : worker_(worker),
        reference_(reference),
        options_(options),
        plan_(chosen.plan),
        result_(result),
        seed_(derive_seed(options_.seed, chosen.id)),
        layout_(chosen, plan_, worker.memory()),
        limit_{options_.timeout_seconds} {
    if (options_.check.mode == CheckOptions::Mode::off) return;
    std::optional<Yardstick> yardstick;
    if (options.yardstick != nullptr && options.yardstick != &worker.side()) {
      yardstick = {launch_of(*options.yardstick, result.threads), to_text(options.device),
                   result.threads, options.timeout_seconds};
    }
    CheckOptions check = options_.check;
    check.allows_tf32 = options.device.is_gpu() && uses_tf32(worker.side());
    oracle_.emplace(chosen, layout_, reference, check, seed_, !worker.side().is_opperf(),
                    yardstick);
  }

  void run() {
    require_memory();
    worker_.memory().resize(layout_.end());
    worker_.start(result_.threads);  // it loads its libraries while the operands are drawn
    begin_round(Flavour::ordinary);
    prepare_worker();
    evaluate_passes();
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
      const bool is_judged = oracle_ && oracle_->can_judge(pass);
      if (result.status == Status::ok) result.check = is_judged ? "passed" : "off";
      if (result.check && is_judged) result.check_kind = oracle_->kind(pass);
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
    const auto available = static_cast<double>(available_memory() + worker_.memory().size() +
                                               reference_.memory().size());
    if (needed + for_check <= available) return;
    throw Fault(Status::skipped,
                cat("needs ", reports::bytes_text(needed + for_check), " of memory",
                    oracle_ ? cat(" (", reports::bytes_text(needed), " with --check off)") : "",
                    ", but ", reports::bytes_text(available), " is available"));
  }

  void prepare_worker() {
    worker_.start(result_.threads);
    worker_.ask({.kind = Kind::prepare, .spec = spec_of(layout_, options_, result_.threads)},
                limit_);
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
      // A CUDA error stays with its process, where it would fail the other pass too.
      if (options_.device.is_gpu() && reports::is_fault(fault.status())) worker_.stop();
      if (pass == Pass::backward) return;
      const bool faulty = reports::is_fault(fault.status());
      end_pass(result_.backward, faulty ? Status::skipped : fault.status(),
               faulty ? "the forward pass failed" : fault.what());
    }
  }

  /// Draws new operands and checks both passes on them.
  void round(Flavour flavour) {
    if (result_.forward.status != Status::ok) return;
    begin_round(flavour);
    evaluate_passes();
  }

  void begin_round(Flavour flavour) {
    if (options_.verify) stage_ = describe(flavour);
    ++round_;
    fill_inputs(flavour);
    draw_out_grads(layout_, flavour, round_seed());
    note_fingerprints(Group::inputs);
    // A reference may take far longer than a kernel, but must not hang the run either.
    if (oracle_)
      oracle_->prepare(flavour, round_seed(), std::max(600.0, 10 * options_.timeout_seconds));
  }

  void evaluate_passes() {
    for (const Pass pass : kPasses) attempt(pass, [&] { evaluate(pass); });
  }

  uint64_t round_seed() const { return derive_seed(seed_, cat("round ", round_)); }

  void fill_inputs(Flavour flavour) const {
    draw_inputs(plan_, layout_, flavour, oracle_ && oracle_->is_sampled(), round_seed());
  }

  void evaluate(Pass pass) {
    const bool forward = pass == Pass::forward;
    if (!worker_.alive()) {
      // The backward pass took the worker down. The forward pass can still finish its checks.
      limit_.spent = 0;
      prepare_worker();
    }
    const Group results = forward ? Group::outputs : Group::in_grads;
    for (const Slot& slot : layout_.slots(results)) poison(layout_.tensor(slot), round_);
    if (!forward) note_fingerprints(Group::out_grads);
    const worker::Reply reply =
        worker_.ask({.kind = Kind::evaluate, .backward = !forward, .seed = round_seed()}, limit_);
    if (PassResult& result = result_for(pass); !result.impl) {
      result.impl = reply.impl;
      if (reply.workspace_bytes >= 0)
        result.memory = memory_of(plan_, layout_, pass, reply.workspace_bytes);
      if (has_sparse_operand(plan_)) count_stored(plan_, layout_, pass, reply, result);
      first_call_ns_[pass] = reply.call_ns;
      tuning_ns_[pass] = reply.tuning_ns;
    }
    if (!oracle_) return;
    require_unchanged(pass, forward);
    for (const Slot& slot : layout_.slots(results)) {
      if (oracle_->is_exempt(results, slot)) continue;
      const Tensor tensor = layout_.tensor(slot);
      if (const auto index = find_poison(tensor)) {
        throw Fault(Status::wrong,
                    element_name(slot.name, tensor.shape, *index) + " was never written");
      }
    }
    if (const auto mismatch = oracle_->judge(pass)) {
      const bool by_baseline = oracle_->kind(pass) == "baseline";
      throw Fault(Status::wrong, cat(by_baseline ? "against the baseline: " : "", *mismatch));
    }
    if (forward) note_fingerprints(Group::outputs);
  }

  void measure(Pass pass) {
    const bool backward_failed =
        result_.backward.status != Status::ok && result_.backward.status != Status::unsupported;
    if (pass == Pass::forward && backward_failed && has_backward(plan_)) {
      // A failed backward pass may have killed the worker, or spoilt its operands.
      worker_.stop();
      limit_.spent = 0;
      prepare_worker();
      fill_inputs(Flavour::ordinary);
      worker_.ask({.kind = Kind::evaluate}, limit_);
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
    worker::Reply reply = worker_.ask(request, limit_);
    if (is_disturbed(reply) && limit_.spent - spent_before < kLongestRetrySeconds) {
      // What took the CPUs has often passed. The second try is not the case's fault, so it has its
      // own limit.
      TimeLimit own{options_.timeout_seconds};
      worker::Reply again = worker_.ask(request, own);
      if (again.waiting_share < reply.waiting_share) reply = std::move(again);
    }
    if (oracle_) require_unchanged(pass, false);
    reports::Timing timing = timing_of(reply, first_call_ns_[pass]);
    if (timing.gpu) timing.gpu->tuning_ns = std::round(tuning_ns_[pass]);
    result_for(pass).timing = timing;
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
        if (oracle_ && oracle_->is_exempt(group, slot)) continue;
        const uint64_t now = fingerprint(layout_.tensor(slot));
        if (std::exchange(fingerprints_[&slot], now) != now &&
            !(slot.updated && updates_expected)) {
          throw Fault(Status::wrong,
                      cat("the kernel changed ", slot.name, ", which it should only read"));
        }
      }
    }
  }

  TestedWorker& worker_;
  ReferenceService& reference_;
  const RunOptions& options_;
  const Plan& plan_;
  reports::CaseResult& result_;
  uint64_t seed_;
  Layout layout_;
  TimeLimit limit_;
  std::optional<Oracle> oracle_;
  std::map<const Slot*, uint64_t> fingerprints_;
  std::map<Pass, double> first_call_ns_;
  std::map<Pass, double> tuning_ns_;
  std::string stage_;  ///< starts the reason of a fault
  int round_ = 0;
};

}  // namespace

worker::CaseSpec spec_of(const Layout& layout, const RunOptions& options, int threads) {
  worker::CaseSpec spec = layout.spec();
  spec.ctx = to_text(options.device);
  spec.whole_call = options.whole_call;
  spec.cold = options.cold;
  spec.threads = threads;
  return spec;
}

void run_trial(const Case& chosen, const RunOptions& options, TestedWorker& worker,
               ReferenceService& reference, reports::CaseResult& result) {
  Trial(chosen, options, worker, reference, result).run();
}

}  // namespace opperf::bench
