#include "bench/check/oracle.h"

#include <algorithm>
#include <cstring>

#include "bench/check/appeal.h"
#include "bench/check/loss.h"
#include "bench/check/portions.h"
#include "bench/operands/guards.h"
#include "bench/problem/declarations.h"
#include "bench/problem/problem.h"
#include "runtime/gpu.h"
#include "runtime/judge.h"

namespace opperf::bench {
namespace {

using reports::Status;

/// Any more take too much memory, and are seldom ties.
constexpr int64_t kMostDisputes = 4 << 20;

/// Whether NaN may rightly come of ordinary inputs, as it does of the mean of nothing.
bool invites_nan(const Plan& plan) {
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (plan.in[i].size() == 0 || plan.domain(i).nan_share > 0) return true;
  }
  const std::vector<ParamSpec>& specs = plan.op->params.specs();
  return std::any_of(specs.begin(), specs.end(), [&](const ParamSpec& spec) {
    return ParamSchema::spell(spec, plan.params).ends_with("nan");
  });
}

/// Whether the gradient's judge starts from an output that the side keeps to itself. An operator
/// whose forward pass is judged too reads all it needs from the visible outputs.
bool judges_by_absent_outputs(const Plan& plan, const Layout& tested) {
  if (judge_of(plan, Pass::backward) == nullptr || judge_of(plan, Pass::forward) != nullptr)
    return false;
  return std::ranges::any_of(tested.slots(Group::outputs), [&](const Slot& slot) {
    return slot.is_optional && plan.backward_reads().outputs.contains(slot.position);
  });
}

bool uses_tf32(const Side& side) {
  const auto says = [&](const char* setting) {
    return std::ranges::count(side.variables, setting) > 0;
  };
  return says("OPPERF_TF32=1") || (allows_tf32() && !says("OPPERF_TF32=0"));
}

/// NaN matches NaN, so a case that is full of it would pass unchecked, and time other code paths.
void require_numbers(const CheckedTensor& comparison) {
  if (const std::optional<int64_t> found = find_nan(comparison.expected)) {
    throw Fault(Status::error, cat("the case is not meaningful: its inputs make ",
                                   element_name(comparison.name, comparison.expected.shape, *found),
                                   " NaN in the reference"));
  }
}

void add_to(std::vector<double>& total, const Tensor& part) {
  total.resize(part.size());
  std::transform(total.begin(), total.end(), part.as<double>(), total.begin(), std::plus());
}

}  // namespace

Oracle::Oracle(const Case& checked, const Layout& tested, const Side& side, SideWorker* reference,
               const CheckOptions& options, uint64_t seed, double timeout_seconds)
    : checked_(checked),
      plan_(checked.plan),
      tested_(tested),
      reference_(reference),
      options_(options),
      seconds_(timeout_seconds),
      is_exact_(reference != nullptr && reference->side().is_exact()),
      is_foreign_(checked.problem || (!side.is_opperf() && declaration_of(*plan_.op) == nullptr)),
      allows_tf32_(tested.spec().is_on_gpu() && uses_tf32(side)) {
  if (reference == nullptr) can_judge_ = {false, false};
  if (declaration_of(*plan_.op) != nullptr && !options.rtol && !options.atol)
    std::tie(options_.rtol, options_.atol) = declared_tolerance(*plan_.op);
  if (!is_exact_) return;
  // The float64 reference may take far longer than a kernel, but must not hang the run either.
  seconds_ = std::max(60.0, 10 * timeout_seconds);
  if (checked.problem) return;
  if (judges_by_absent_outputs(plan_, tested)) can_judge_ = {true, false};
  may_depend_on_seed_ = is_foreign_ && plan_.op->is_random && judge_for(Pass::forward) == nullptr;
  if (options.mode == CheckOptions::Mode::sampled) sample_ = sample_rows(plan_, seed);
  if (!is_sampled()) portions_ = split_rows(plan_);
}

const Judge* Oracle::judge_for(Pass pass) const {
  return is_exact_ ? judge_of(plan_, pass) : nullptr;
}

std::string Oracle::kind(Pass pass) const {
  if (const Judge* judge = judge_for(pass)) return judge->kind;
  if (!is_exact_) return "baseline";
  return is_sampled() ? "sampled" : "values";
}

double Oracle::bytes() const {
  if (reference_ == nullptr) return 0;
  double share = portions_.empty() ? 1 : 1 / static_cast<double>(portions_.size());
  if (is_sampled())
    share = static_cast<double>(sample_.size()) / static_cast<double>(plan_.in[0].shape[0]);
  const double widening =
      is_floating(plan_.dtype()) ? 8.0 / static_cast<double>(size_of(plan_.dtype())) : 1;
  const auto operands =
      static_cast<double>(tested_.bytes(Group::inputs) + tested_.bytes(Group::out_grads));
  const auto results = static_cast<double>(tested_.spec().record_bytes);
  // Both are shared and copied, the operands are widened, and terms may lie beside the results.
  // A problem's reference also holds a few of its steps at a time.
  const double steps =
      checked_.problem ? 3 * static_cast<double>(checked_.problem->largest_bytes) : 0;
  return share * (operands * (2 + widening) + (3 * results + steps) * widening);
}

void Oracle::silence_other_rows() const {
  for (const Slot& slot : tested_.slots(Group::out_grads)) {
    // The first and the last row are in the sample, so the rest lie in its gaps.
    for (size_t i = 1; i < sample_.size(); ++i) {
      const int64_t row_bytes = slot.bytes / slot.shape[0];
      const int64_t first = sample_[i - 1].first + 1;
      std::memset(tested_.operand(slot).as<char>() + first * row_bytes, 0,
                  (sample_[i].first - first) * row_bytes);
    }
  }
}

std::vector<Oracle::Place> Oracle::results_of(Pass pass) const {
  std::vector<Place> places;
  for (const Group group : {Group::in_grads, Group::outputs, Group::inputs}) {
    for (size_t i = 0; i < tested_.slots(group).size(); ++i) {
      const Slot& slot = tested_.slots(group)[i];
      // Another side may lack the hidden outputs that this one has.
      const bool is_hidden = group == Group::outputs && slot.position >= plan_.visible_outputs();
      if (worker::is_recorded(group, slot) && !slot.is_optional && (is_exact_ || !is_hidden) &&
          (pass == Pass::backward) == (group == Group::in_grads)) {
        places.emplace_back(group, i);
      }
    }
  }
  return places;
}

/// Many calls of a random operator draw nothing, as a recurrent layer without dropout does not.
bool Oracle::depends_on_seed(TestedCall call) const {
  std::array<std::vector<uint64_t>, 2> outputs;
  for (call.seed = 0; call.seed < outputs.size(); ++call.seed) {
    const Answers answers(inquiry(), call, {}, false);
    for (size_t i = 0; i < tested_.slots(Group::outputs).size(); ++i)
      outputs.at(call.seed).push_back(fingerprint(answers.values(Group::outputs, i)));
  }
  return outputs[0] != outputs[1];
}

bool Oracle::stays_finite(const TestedCall& call) {
  answers_.reset();
  try {
    answers_.emplace(call, Answers(inquiry(), call, {}, tested_.has_backward()));
  } catch (const Fault& fault) {
    if (fault.status() != Status::error) throw;
    return false;
  }
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    for (const auto& [group, index] : results_of(pass)) {
      if (find_nan(answers_->second.values(group, index), true)) return false;
    }
  }
  return true;
}

Remarks Oracle::examine(Pass pass, const TestedCall& call) {
  for (const auto& [group, index] : results_of(pass)) {
    const Slot& slot = tested_.slots(group)[index];
    const Tensor result = tested_.result(slot, call.record);
    if (const auto found = find_poison(result))
      throw Fault(Status::wrong,
                  element_name(slot.name, result.shape, *found) + " was never written");
  }
  if (std::exchange(may_depend_on_seed_, false) && depends_on_seed(call))
    can_judge_ = {false, false};
  Remarks remarks;
  if (!can_judge(pass)) return remarks;
  if (judge_for(pass) != nullptr) {
    answers_.reset();
    if (const auto objection = ask_judge(inquiry(), call, pass))
      throw Fault(Status::wrong, *objection);
  } else if (portions_.empty()) {
    examine_values(pass, call, remarks);
  } else {
    examine_in_portions(pass, call, remarks);
  }
  return remarks;
}

std::vector<Remarks> Oracle::examine(Pass pass, const std::vector<worker::Witness>& witnesses) {
  std::vector<Remarks> remarks;
  for (const auto [key, record] : witnesses) {
    if (record < 0 || record >= tested_.spec().records)
      throw Fault(Status::error, "the worker kept a call outside its records");
    remarks.push_back(examine(pass, {.seed = key, .key = key, .record = record}));
  }
  return remarks;
}

void Oracle::examine_values(Pass pass, const TestedCall& call, Remarks& remarks) {
  const bool is_backward = pass == Pass::backward;
  if (!answers_ || answers_->first != call || (is_backward && !answers_->second.has_backward())) {
    // A call that is not timed has its backward pass checked next.
    const bool looks_ahead = is_exact_ && call.key == 0 && tested_.has_backward() &&
                             judge_for(Pass::backward) == nullptr;
    answers_.reset();
    try {
      answers_.emplace(call, Answers(inquiry(), call, sample_, is_backward || looks_ahead));
    } catch (const Fault&) {
      if (is_exact_) throw;
      // That is no fault of this side's, and the other side's own run reports it.
      can_judge_ = {is_backward, false};
      return;
    }
  }
  for (const Place& place : results_of(pass)) weigh(pass, call, place, answers_->second, remarks);
}

void Oracle::examine_in_portions(Pass pass, const TestedCall& call, Remarks& remarks) {
  // The gradient of a weight that all rows share is the sum of those of the portions.
  std::map<Place, std::array<std::vector<double>, 2>> totals;
  for (const Rows& portion : portions_) {
    Answers answers(inquiry(), call, {portion}, pass == Pass::backward);
    for (const Place& place : results_of(pass)) {
      const auto [group, index] = place;
      if (!answers.rows_of(group, tested_.slots(group)[index]).empty()) {
        weigh(pass, call, place, answers, remarks);
        continue;
      }
      add_to(totals[place][0], answers.values(group, index));
      add_to(totals[place][1], answers.terms(group, index));
    }
  }
  for (auto& [place, sums] : totals) {
    CheckedTensor comparison = comparison_for(pass, call, place);
    comparison.expected = {{comparison.actual.shape, DType::float64}, sums[0].data()};
    comparison.terms = {{comparison.actual.shape, DType::float64}, sums[1].data()};
    conclude(pass, call, comparison, compare(comparison), {}, remarks);
  }
}

CheckedTensor Oracle::comparison_for(Pass pass, const TestedCall& call, Place place) const {
  const Slot& slot = tested_.slots(place.first)[place.second];
  CheckedTensor comparison{.name = slot.name, .actual = tested_.result(slot, call.record)};
  Tolerance& tolerance = comparison.tolerance = tolerance_for(plan_, pass, comparison.actual.dtype);
  if (options_.rtol || options_.atol) {
    tolerance = {.relative = options_.rtol.value_or(0),
                 .absolute = options_.atol.value_or(0),
                 .most_typical = tolerance.most_typical,
                 .epsilon = tolerance.epsilon};
    return comparison;
  }
  const bool is_linear = accuracy_of(plan_, pass).is_linear;
  if (allows_tf32_ && plan_.dtype() == DType::float32 && tolerance.of_terms > 0) {
    // Each of a term's two factors may lose 2^-10 of itself. Small whole numbers lose nothing.
    constexpr double kTf32Error = 0x1p-9;
    tolerance.of_terms += kTf32Error;
    if (!is_linear) tolerance.of_typical += kTf32Error;
  }
  if (call.flavour == Flavour::whole && is_linear) tolerance.of_terms = 0;
  tolerance.allows_overflow =
      call.flavour == Flavour::large && (tolerance.of_terms > 0 || pass == Pass::backward);
  return comparison;
}

void Oracle::weigh(Pass pass, const TestedCall& call, Place place, Answers& answers,
                   Remarks& remarks) {
  const Group group = place.first;
  const size_t index = place.second;
  CheckedTensor comparison = comparison_for(pass, call, place);
  comparison.rows = answers.rows_of(group, tested_.slots(group)[index]);
  // A timed call has gradients in all rows, which a sample of them cannot add up.
  if (is_sampled() && comparison.rows.empty() && call.key != 0) return;
  comparison.expected = answers.values(group, index);
  if (is_exact_ && call.flavour == Flavour::ordinary && call.key == 0 && !invites_nan(plan_))
    require_numbers(comparison);
  Outcome outcome = compare(comparison);
  // Terms only ever widen the tolerance, so they are computed once a result needs them.
  std::vector<double> losses;
  const bool follows_loss = (!options_.rtol && !options_.atol) || call.flavour == Flavour::huge;
  if (outcome.mismatches > 0 && checked_.problem && follows_loss) {
    const Tensor rounded = answers.terms(group, index);
    comparison.expected = answers.values(group, index);
    losses = allow_for_loss(comparison, rounded, checked_.dtype, call.flavour, pass);
    outcome = compare(comparison);
  } else if (outcome.mismatches > 0 && is_exact_ && comparison.tolerance.of_terms > 0) {
    comparison.terms = answers.terms(group, index);
    comparison.expected = answers.values(group, index);
    outcome = compare(comparison);
  }
  const auto appeal = [&](Outcome& disputed, Remarks& noted) {
    const Appeal hearing{plan_, answers, group, index, disputed.disputes};
    const std::string example = describe(comparison, disputed);
    // Rounding breaks a problem's ties too, and its reference is costly.
    if (!checked_.problem) hearing.excuse_ties();
    const int64_t ties = disputed.mismatches - std::ssize(disputed.disputes);
    if (ties > 0) noted.conventions.try_emplace("ties", example);
    if (!options_.rtol && !options_.atol && call.flavour != Flavour::whole &&
        accuracy_of(plan_, pass).kind != Accuracy::Kind::exact) {
      double epsilon = comparison.tolerance.epsilon;
      if (epsilon == 0 && checked_.problem && is_floating(checked_.dtype))
        epsilon = float_limits(checked_.dtype).epsilon;
      disputed.error_eps = std::max(disputed.error_eps, hearing.excuse_rounding(epsilon));
    }
    disputed.mismatches = std::ssize(disputed.disputes);
    return ties;
  };
  conclude(pass, call, comparison, std::move(outcome), is_exact_ ? Hearing(appeal) : nullptr,
           remarks);
  if (checked_.problem && group == Group::inputs && call.flavour == Flavour::ordinary &&
      !options_.rtol && !options_.atol)
    require_right_change(comparison, answers, index);
}

/// `outcome` is that under our own bounds.
void Oracle::conclude(Pass pass, const TestedCall& call, CheckedTensor comparison, Outcome outcome,
                      const Hearing& appeal, Remarks& remarks) const {
  if (const int64_t beyond_our_bounds = outcome.mismatches; beyond_our_bounds > 0 && is_foreign_) {
    if (call.flavour == Flavour::nan || call.flavour == Flavour::infinite) {
      remarks.conventions.try_emplace(call.flavour == Flavour::nan ? "NaN" : "infinities",
                                      describe(comparison, outcome));
      return;
    }
    if (!options_.rtol && !options_.atol) {
      const bool is_exact = call.flavour == Flavour::whole && accuracy_of(plan_, pass).is_linear;
      comparison.tolerance =
          sound_tolerance(comparison.tolerance, plan_, pass, comparison.actual.size(), is_exact);
    }
    outcome = compare(comparison, kMostDisputes);
    const bool can_appeal = appeal && outcome.mismatches > 0 && outcome.mismatches <= kMostDisputes;
    const int64_t ties = can_appeal ? appeal(outcome, remarks) : 0;
    remarks.is_less_accurate |= beyond_our_bounds > ties;
  }
  if (outcome.mismatches > 0 && checked_.problem && plan_.op->is_random) {
    throw Fault(Status::error, cat("the problem draws random numbers, so only a side that draws "
                                   "the same ones from the same seed can be checked: ",
                                   describe(comparison, outcome)));
  }
  if (outcome.mismatches > 0)
    throw Fault(Status::wrong,
                cat(is_exact_ ? "" : "against the baseline: ", describe(comparison, outcome)));
  if (comparison.tolerance.epsilon > 0 && call.flavour == Flavour::ordinary)
    remarks.error_eps = std::max(remarks.error_eps.value_or(0), outcome.error_eps);
}

}  // namespace opperf::bench
