#include "bench/measure/trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "bench/machine/machine.h"
#include "bench/measure/case_result.h"
#include "bench/operands/operands.h"
#include "bench/operands/problem_inputs.h"
#include "bench/operands/variation.h"
#include "bench/problem/problem.h"
#include "reports/units.h"

namespace opperf::bench {
namespace {

using reports::PassResult;
using reports::Status;
using Kind = worker::Request::Kind;

constexpr std::array kPasses = {Pass::forward, Pass::backward};
constexpr double kLongestRetrySeconds = 2;

/// Up to this, the reference is quick enough to check one more timed call each time.
constexpr Cost kCheap = {.bytes = int64_t{2} << 20, .flops = 1e8};
constexpr unsigned kCostlyPassesPerAudit = 8;

/// One case in progress.
class Trial {
 public:
  Trial(const Case& chosen, const RunOptions& options, SideWorker& worker, SideWorker* reference,
        reports::CaseResult& result)
      : worker_(worker),
        reference_(reference),
        options_(options),
        chosen_(chosen),
        plan_(chosen.plan),
        wants_forward_(chosen.passes != Passes::backward),
        result_(result),
        seed_(derive_seed(options_.seed, chosen.id)),
        layout_(options.verify ? Layout(chosen, plan_, worker.memory())
                               : timed_layout(chosen, worker.memory(), options.device)),
        limit_{options_.timeout_seconds} {
    address_to(worker.side(), chosen, options, result.threads, layout_);
    if (options_.check.mode == CheckOptions::Mode::off) return;
    oracle_.emplace(chosen, layout_, worker.side(), reference, options.check, seed_,
                    options.timeout_seconds);
  }

  void run() {
    require_memory();
    worker_.memory().resize(layout_.end());
    worker_.start(result_.threads);  // it loads its libraries while the operands are drawn
    draw(Flavour::ordinary);
    if (!options_.verify) choose_variations(chosen_, layout_);
    if (!options_.verify && !plan_.in.empty() && !varies(layout_) && has_given_values())
      add_note("none of its inputs can vary, so all timed calls see the same values");
    prepare_worker();
    evaluate_passes();
    if (options_.verify && !chosen_.problem) {
      round(second_flavour(plan_));
      for (const Flavour flavour : hard_flavours(plan_)) round(flavour);
    } else if (!options_.verify) {
      stage_ = "during timing";
      if (wants_forward_) attempt(Pass::forward, [&] { measure(Pass::forward); });
      attempt(Pass::backward, [&] { measure(Pass::backward); });
      if (oracle_ && second_flavour(plan_) == Flavour::whole) round(Flavour::whole);
    }
    if (oracle_ && chosen_.problem) {
      for (const Flavour flavour : problem_flavours(options_.verify)) round(flavour);
    }
    for (const Pass pass : kPasses) {
      PassResult& result = result_for(pass);
      const bool is_judged = oracle_ && oracle_->can_judge(pass);
      if (result.status == Status::ok) result.check = is_judged ? "passed" : "off";
      if (result.check && is_judged) result.check_kind = oracle_->kind(pass);
    }
    if (!wants_forward_ && result_.forward.status == Status::ok)
      result_.forward.status = Status::not_asked;
  }

 private:
  PassResult& result_for(Pass pass) {
    return pass == Pass::forward ? result_.forward : result_.backward;
  }

  bool has_given_values() const {
    const auto has_file = [](const GivenInput& input) { return !input.file.empty(); };
    return chosen_.problem || std::ranges::any_of(chosen_.request.inputs, has_file);
  }

  void add_note(const std::string& note) {
    if (!note.empty() && std::ranges::count(result_.notes, note) == 0)
      result_.notes.push_back(note);
  }

  void require_memory() const {
    // The shared tensors, and the provider's copies of them.
    auto needed = static_cast<double>(layout_.end());
    if (!options_.device.is_gpu())
      needed += static_cast<double>(layout_.operands_end() + layout_.spec().record_bytes);
    const double for_check = oracle_ ? oracle_->bytes() : 0;
    const int64_t held = worker_.memory().size() + (reference_ ? reference_->memory().size() : 0);
    const auto available = static_cast<double>(available_memory() + held);
    if (needed + for_check <= available) return;
    throw Fault(Status::skipped,
                cat("needs ", reports::bytes_text(needed + for_check), " of memory",
                    oracle_ ? cat(" (", reports::bytes_text(needed), " with --check off)") : "",
                    ", but ", reports::bytes_text(available), " is available"));
  }

  void prepare_worker() {
    worker_.start(result_.threads);
    limit_.spent = 0;
    worker_.ask({.kind = Kind::prepare, .spec = layout_.spec()}, limit_);
    worker_.suspend();
  }

  worker::Reply ask(const worker::Request& request, TimeLimit& limit) {
    // The backward pass may have taken the worker down. The forward pass can still go on.
    if (!worker_.alive()) prepare_worker();
    worker::Reply reply = worker_.ask(request, limit);
    worker_.suspend();
    return reply;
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
      // It may have spoilt the other pass's operands, and a CUDA error stays with its process.
      if (reports::is_fault(fault.status())) worker_.stop();
      if (pass == Pass::backward) return;
      const bool faulty = reports::is_fault(fault.status());
      end_pass(result_.backward, faulty ? Status::skipped : fault.status(),
               faulty ? "the forward pass failed" : fault.what());
    }
  }

  /// Draws new operands and checks both passes on them.
  void round(Flavour flavour) {
    if (result_.forward.status != Status::ok) return;
    draw(flavour);
    if (oracle_ && chosen_.problem) {
      if (flavour != Flavour::redrawn && !oracle_->stays_finite(call_)) return;
      if (flavour == Flavour::redrawn && !takes_other_weights()) return;
    }
    evaluate_passes();
  }

  /// The side builds its modules anew, from the seed of the other weights.
  bool takes_other_weights() {
    bool takes = true;
    layout_.spec().quantity = "other weights";
    attempt(Pass::forward, [&] {
      try {
        prepare_worker();
      } catch (const Fault& fault) {
        if (fault.status() != Status::unsupported) throw;
        add_note(cat(worker_.side().name, ": ", fault.what()));
        takes = false;
      }
    });
    return takes;
  }

  void draw(Flavour flavour) {
    stage_ = describe(flavour);
    ++round_;
    call_ = {flavour, derive_seed(seed_, cat("round ", round_))};
    draw_inputs(chosen_, layout_, flavour, oracle_ && oracle_->is_sampled(), call_.seed);
    draw_gradients();
    if (oracle_) oracle_->silence_other_rows();
    // The parity gives the poison of integers, which must change from round to round.
    call_.seed = (call_.seed & ~uint64_t{1}) | (round_ % 2);
  }

  void draw_gradients() const {
    draw_out_grads(layout_, call_.flavour, call_.seed);
    silence_absent_outputs(layout_);
  }

  void evaluate_passes() {
    for (const Pass pass : kPasses) attempt(pass, [&] { evaluate(pass); });
  }

  void evaluate(Pass pass) {
    const worker::Reply reply = ask(
        {.kind = Kind::evaluate, .backward = pass == Pass::backward, .seed = call_.seed}, limit_);
    add_note(reply.note.empty() ? "" : cat(worker_.side().name, ": ", reply.note));
    if (PassResult& result = result_for(pass); !result.impl) {
      result.impl = reply.impl;
      if (reply.workspace_bytes >= 0)
        result.memory = memory_of(plan_, layout_, pass, reply.workspace_bytes);
      if (has_sparse_operand(plan_)) count_stored(plan_, layout_, pass, reply, result);
      first_call_ns_[pass] = reply.call_ns;
      tuning_ns_[pass] = reply.tuning_ns;
      compile_ns_[pass] = reply.compile_ns;
      limit_.spent = std::max(0.0, limit_.spent - 1e-9 * reply.compile_ns);
    }
    if (oracle_) add_remarks(oracle_->examine(pass, call_), result_for(pass));
  }

  void measure(Pass pass) {
    if (pass == Pass::backward && oracle_ && oracle_->is_sampled()) {
      draw_gradients();  // the first check left most rows zero
      prepare_worker();
    }
    const double spent_before = limit_.spent;
    worker::Reply reply = take_samples(pass, limit_);
    if (is_disturbed(reply) && limit_.spent - spent_before < kLongestRetrySeconds) {
      // What took the CPUs has often passed. The second try is not the case's fault, so it has its
      // own limit.
      TimeLimit own{options_.timeout_seconds};
      worker::Reply again = take_samples(pass, own);
      if (again.waiting_share < reply.waiting_share) reply = std::move(again);
    }
    reports::Timing timing = timing_of(reply, first_call_ns_[pass]);
    if (timing.gpu) timing.gpu->tuning_ns = std::round(tuning_ns_[pass]);
    if (compile_ns_[pass] > 0) timing.compile_ns = std::round(compile_ns_[pass]);
    result_for(pass).timing = timing;
  }

  /// Times the pass, and checks the calls that the worker has kept.
  worker::Reply take_samples(Pass pass, TimeLimit& limit) {
    const Cost cost = plan_.cost(pass);
    const bool is_cheap = cost.flops <= kCheap.flops && cost.bytes <= kCheap.bytes;
    const worker::Keeping keeping{
        .records = oracle_ ? layout_.spec().records : 0,
        .draws_one = is_cheap || std::random_device()() % kCostlyPassesPerAudit == 0};
    worker::Reply reply = ask({.kind = Kind::measure,
                               .backward = pass == Pass::backward,
                               .sampling = options_.sampling,
                               .keeping = keeping},
                              limit);
    if (!oracle_) return reply;
    if (reply.witnesses.empty()) throw Fault(Status::error, "the worker kept no call to check");
    for (Remarks& remarks : oracle_->examine(pass, reply.witnesses)) {
      // Whether these meet a tie is chance, so another side's calls would not be comparable.
      remarks.conventions.clear();
      add_remarks(remarks, result_for(pass));
    }
    return reply;
  }

  SideWorker& worker_;
  SideWorker* reference_;
  const RunOptions& options_;
  const Case& chosen_;
  const Plan& plan_;
  bool wants_forward_;
  reports::CaseResult& result_;
  uint64_t seed_;
  Layout layout_;
  TimeLimit limit_;
  std::optional<Oracle> oracle_;
  TestedCall call_;  ///< of the current round
  std::map<Pass, double> first_call_ns_;
  std::map<Pass, double> tuning_ns_;
  std::map<Pass, double> compile_ns_;
  std::string stage_;  ///< starts the reason of a fault
  int round_ = 0;
};

}  // namespace

const Case* builtin_call(const Side& side, const Case& chosen) {
  if (!chosen.problem) return nullptr;
  const std::optional<Case>& builtin = chosen.problem->builtin;
  if (builtin && std::ranges::count(side.description.operators, builtin->plan.op->name) > 0)
    return &*builtin;
  if (side.takes_problems) return nullptr;
  if (builtin) return &*builtin;
  throw Fault(Status::unsupported,
              cat("this side has only operators, and none answers the problem: ",
                  chosen.problem->no_builtin));
}

void address_to(const Side& side, const Case& chosen, const RunOptions& options, int threads,
                Layout& layout) {
  worker::CaseSpec& spec = layout.spec();
  if (const Case* builtin = builtin_call(side, chosen)) name_call(*builtin, spec);
  spec.ctx = to_text(options.device);
  spec.whole_call = options.whole_call;
  spec.cold = chosen.cache == CacheState::cold;
  spec.as_in_a_model = chosen.cache == CacheState::model;
  spec.threads = threads;
  spec.guards = options.check.mode != CheckOptions::Mode::off;
  if (side.takes_strides) layout.follow_strides();
  // A whole call gives only what a caller sees.
  if (!side.is_opperf() || options.whole_call) layout.waive_hidden_outputs();
}

void silence_absent_outputs(const Layout& layout) {
  for (const Slot& slot : layout.slots(Group::out_grads)) {
    if (slot.is_optional) std::memset(layout.operand(slot).data, 0, slot.bytes);
  }
}

void run_trial(const Case& chosen, const RunOptions& options, SideWorker& worker,
               SideWorker* reference, reports::CaseResult& result) {
  Trial(chosen, options, worker, reference, result).run();
}

}  // namespace opperf::bench
