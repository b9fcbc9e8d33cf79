#include "bench/check/oracle.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "bench/operands/blocks.h"
#include "bench/operands/guards.h"
#include "bench/problem/declarations.h"
#include "bench/side/providers.h"
#include "runtime/judge.h"

namespace opperf::bench {
namespace {

using Mode = CheckOptions::Mode;
using Kind = worker::Request::Kind;

bool is_compared(const Plan& plan, Pass pass) {
  return judge_of(plan, pass) == nullptr && (pass == Pass::forward || has_backward(plan));
}

bool has_judge(const Plan& plan) {
  return judge_of(plan, Pass::forward) != nullptr ||
         (has_backward(plan) && judge_of(plan, Pass::backward) != nullptr);
}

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

/// The rows to check: the first, the last and some seeded ones. None means all.
std::vector<int64_t> sample_rows(const Plan& plan, Mode mode, uint64_t seed) {
  if (mode == Mode::full || !plan.op->batched || !plan.op->batched(plan).contains(0)) return {};
  // A row's random numbers depend on its place in the whole batch.
  if (plan.in[0].shape.rank() == 0 || plan.op->is_random || has_judge(plan)) return {};
  const Cost cost = plan.cost(Pass::forward);
  const bool costly = cost.flops > 1e9 || cost.bytes > (int64_t{32} << 20);
  const int64_t batch = plan.in[0].shape[0];
  const int64_t count = std::clamp<int64_t>(batch / 8, 4, 128);
  if ((mode == Mode::automatic && !costly) || batch <= count) return {};
  std::set<int64_t> rows = {0, batch - 1};
  while (std::ssize(rows) < count) {
    seed = derive_seed(seed, "row");
    rows.insert(static_cast<int64_t>(seed % static_cast<uint64_t>(batch)));
  }
  return {rows.begin(), rows.end()};
}

Plan narrowed(const Plan& plan, const std::vector<int64_t>& rows) {
  if (rows.empty()) return plan;
  const Positions batched = plan.op->batched(plan);
  std::vector<TensorType> inputs = plan.in;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (batched.contains(i)) inputs[i].shape[0] = std::ssize(rows);
  }
  return make_plan(*plan.op, plan.params, inputs);
}

bool sums_terms(const Plan& plan) {
  const auto sums = [&](Pass pass) {
    return is_compared(plan, pass) && accuracy_of(plan, pass).kind == Accuracy::Kind::summed;
  };
  return sums(Pass::forward) || sums(Pass::backward);
}

/// Whether the gradient's judge starts from what the forward pass hid. An operator whose forward
/// pass is judged too reads all it needs from the visible outputs.
bool judges_by_hidden_outputs(const Plan& plan) {
  if (judge_of(plan, Pass::backward) == nullptr || judge_of(plan, Pass::forward) != nullptr)
    return false;
  for (size_t i = plan.visible_outputs(); i < plan.out.size(); ++i) {
    if (plan.backward_reads().outputs.contains(i)) return true;
  }
  return false;
}

}  // namespace

Oracle::Oracle(const Case& checked, const Layout& tested, ReferenceService& service,
               const CheckOptions& options, uint64_t seed, bool is_foreign,
               std::optional<Yardstick> yardstick)
    : plan_(checked.plan),
      tested_(tested),
      service_(service),
      options_(options),
      rows_(sample_rows(plan_, options.mode, seed)),
      values_(checked, narrowed(plan_, rows_), service.memory(), 0, true),
      is_foreign_(is_foreign),
      may_depend_on_seed_(is_foreign && plan_.op->is_random && is_compared(plan_, Pass::forward)) {
  if (is_foreign && judges_by_hidden_outputs(plan_)) can_judge_ = {true, false};
  if (declaration_of(*plan_.op) != nullptr) {
    yardstick_ = std::move(yardstick);
    if (!yardstick_) can_judge_ = {false, false};
    stand_in_.emplace(checked, plan_, service.memory(), values_.end());
    if (!options.rtol && !options.atol)
      std::tie(options_.rtol, options_.atol) = declared_tolerance(*plan_.op);
  } else if (sums_terms(plan_) && !options.rtol && !options.atol) {
    terms_.emplace(checked, narrowed(plan_, rows_), service.memory(), values_.end(), true);
  }
}

bool Oracle::is_exempt(Group group, const Slot& slot) const {
  return is_foreign_ && (group == Group::outputs || group == Group::out_grads) &&
         slot.position >= plan_.visible_outputs();
}

bool Oracle::needs_reference() const {
  if (!can_judge(Pass::forward)) return false;
  return is_compared(plan_, Pass::forward) || is_compared(plan_, Pass::backward);
}

std::string Oracle::kind(Pass pass) const {
  if (const Judge* judge = judge_of(plan_, pass)) return judge->kind;
  if (yardstick_) return "baseline";
  return is_sampled() ? "sampled" : "values";
}

int64_t Oracle::shared_bytes() const {
  if (!needs_reference()) return 0;
  return stand_in_ ? stand_in_->end() : (terms_ ? *terms_ : values_).end();
}

int64_t Oracle::working_bytes() const {
  const int64_t operands = values_.bytes(Group::inputs) + values_.bytes(Group::out_grads);
  const int64_t widening = is_floating(plan_.dtype()) ? 8 / size_of(plan_.dtype()) : 1;
  return values_.end() + std::min(operands, int64_t{1} << 57) * widening;
}

bool Oracle::is_batched(Group group, const Slot& slot) const {
  if (!is_sampled()) return false;
  return group == Group::outputs || group == Group::out_grads ||
         plan_.op->batched(plan_).contains(slot.position);
}

void Oracle::copy_operands(const Layout& target) const {
  for (const Group group : {Group::inputs, Group::out_grads}) {
    for (size_t i = 0; i < target.slots(group).size(); ++i) {
      const Tensor from = tested_.tensor(tested_.slots(group)[i]);
      const Tensor to = target.tensor(target.slots(group)[i]);
      const std::vector<int64_t> rows =
          is_batched(group, target.slots(group)[i]) ? rows_ : std::vector<int64_t>{0};
      const int64_t row_bytes = to.bytes() / std::ssize(rows);
      for (int64_t row = 0; row < std::ssize(rows); ++row) {
        for_chunks(row_bytes, [&](int64_t start, int64_t count) {
          std::memcpy(to.as<char>() + row * row_bytes + start,
                      from.as<char>() + rows[row] * row_bytes + start, count);
        });
      }
    }
  }
}

void Oracle::silence_other_rows() const {
  for (const Slot& slot : tested_.slots(Group::out_grads)) {
    const Tensor gradient = tested_.tensor(slot);
    const int64_t row_bytes = gradient.bytes() / gradient.shape[0];
    // The first and the last row are in the sample, so the rest lie in its gaps.
    for (size_t i = 1; i < rows_.size(); ++i) {
      const int64_t first = rows_[i - 1] + 1;
      std::memset(gradient.as<char>() + first * row_bytes, 0, (rows_[i] - first) * row_bytes);
    }
  }
}

void Oracle::compute(const std::string& provider, const Layout& layout) const {
  std::vector<worker::Request> requests = {{.kind = Kind::prepare, .spec = layout.spec()},
                                           {.kind = Kind::evaluate, .seed = random_seed_}};
  if (is_compared(plan_, Pass::backward))
    requests.push_back({.kind = Kind::evaluate, .backward = true});
  requests.push_back({.kind = Kind::release});
  service_.ask(provider, requests, seconds_);
}

/// A pass that the yardstick fails is left unjudged, since that is no fault of the provider's.
void Oracle::consult_yardstick() {
  if (!yardstick_ || !stand_in_) return;
  copy_operands(*stand_in_);
  const size_t sound = yardstick_->compute(*stand_in_, service_.memory(), random_seed_,
                                           can_judge(Pass::backward) && has_backward(plan_),
                                           flavour_ == Flavour::ordinary);
  can_judge_ = {sound > 0, sound > 1};
  for (const Group group : {Group::inputs, Group::outputs, Group::in_grads}) {
    for (size_t i = 0; i < values_.slots(group).size(); ++i) {
      const Tensor from = stand_in_->tensor(stand_in_->slots(group)[i]);
      const Tensor to = values_.tensor(values_.slots(group)[i]);
      convert(from.data, from.dtype, to.data, to.dtype, to.size());
    }
  }
}

/// Many calls of a random operator draw nothing, as a recurrent layer without dropout does not.
bool Oracle::depends_on_seed() {
  std::array<std::vector<uint64_t>, 2> outputs;
  for (uint64_t seed = 0; seed < outputs.size(); ++seed) {
    copy_operands(values_);
    service_.ask(
        kReferenceProvider,
        {{.kind = Kind::prepare, .spec = values_.spec()}, {.kind = Kind::evaluate, .seed = seed}},
        seconds_);
    for (const Slot& slot : values_.slots(Group::outputs))
      outputs.at(seed).push_back(fingerprint(values_.tensor(slot)));
  }
  return outputs[0] != outputs[1];
}

void Oracle::silence_hidden_outputs() const {
  for (const Slot& slot : tested_.slots(Group::out_grads)) {
    if (is_exempt(Group::out_grads, slot)) std::memset(tested_.tensor(slot).data, 0, slot.bytes);
  }
}

/// NaN matches NaN, so a case that is full of it would pass unchecked, and time other code paths.
void Oracle::require_numbers() const {
  for (const Group group : {Group::inputs, Group::outputs, Group::in_grads}) {
    if (!is_compared(plan_, group == Group::in_grads ? Pass::backward : Pass::forward)) continue;
    for (const Slot& slot : values_.slots(group)) {
      if (group == Group::inputs && !slot.updated) continue;
      const Tensor tensor = values_.tensor(slot);
      if (const std::optional<int64_t> index = find_nan(tensor)) {
        throw Fault(reports::Status::error,
                    cat("the case is not meaningful: its inputs make ",
                        element_name(slot.name, tensor.shape, *index), " NaN in the reference"));
      }
    }
  }
}

void Oracle::prepare(Flavour flavour, uint64_t seed, double seconds) {
  flavour_ = flavour;
  random_seed_ = seed;
  seconds_ = seconds;
  if (!needs_reference()) return;
  service_.memory().resize(shared_bytes());
  if (yardstick_) return consult_yardstick();
  if (std::exchange(may_depend_on_seed_, false) && depends_on_seed()) {
    can_judge_ = {false, false};
    return;
  }
  silence_hidden_outputs();
  if (is_sampled()) silence_other_rows();
  copy_operands(values_);
  compute(kReferenceProvider, values_);
  if (flavour == Flavour::ordinary && !invites_nan(plan_)) require_numbers();
  if (terms_) copy_operands(*terms_);
  has_terms_ = false;
}

std::optional<std::string> Oracle::judge(Pass pass, Group group, size_t index) {
  const Slot& slot = tested_.slots(group)[index];
  if (is_exempt(group, slot)) return std::nullopt;
  Comparison comparison{.name = slot.name,
                        .actual = tested_.tensor(slot),
                        .expected = values_.tensor(values_.slots(group)[index])};
  if (is_batched(group, slot)) comparison.rows = rows_;
  if (options_.rtol || options_.atol) {
    comparison.tolerance = {.relative = options_.rtol.value_or(0),
                            .absolute = options_.atol.value_or(0)};
    return find_mismatch(comparison);
  }
  comparison.tolerance = tolerance_for(plan_, pass, comparison.actual.dtype);
  if (options_.allows_tf32 && plan_.dtype() == DType::float32 &&
      comparison.tolerance.of_terms > 0) {
    // Each of a term's two factors may lose 2^-10 of itself. Small whole numbers lose nothing.
    constexpr double kTf32Error = 0x1p-9;
    comparison.tolerance.of_terms += kTf32Error;
    if (!accuracy_of(plan_, pass).is_linear) comparison.tolerance.of_typical += kTf32Error;
  }
  if (flavour_ == Flavour::whole && accuracy_of(plan_, pass).is_linear)
    comparison.tolerance.of_terms = 0;
  const bool sums = comparison.tolerance.of_terms > 0;
  comparison.tolerance.allows_overflow =
      flavour_ == Flavour::large && (sums || pass == Pass::backward);
  if (terms_ && sums) {
    // Terms only ever widen the tolerance, so they are computed once a result needs them.
    if (!has_terms_ && !find_mismatch(comparison)) return std::nullopt;
    if (!std::exchange(has_terms_, true)) compute(kTermsProvider, *terms_);
    comparison.terms = terms_->tensor(terms_->slots(group)[index]);
  }
  return find_mismatch(comparison);
}

std::optional<std::string> Oracle::ask_judge(Pass pass) const {
  std::vector<worker::Request> requests = {
      {.kind = Kind::evaluate, .backward = pass == Pass::backward, .seed = random_seed_}};
  if (pass == Pass::forward)
    requests.insert(requests.begin(), {.kind = Kind::prepare, .spec = tested_.spec()});
  try {
    service_.ask(kJudgeProvider, requests, seconds_);
  } catch (const Fault& fault) {
    if (fault.status() != reports::Status::wrong) throw;
    return fault.what();
  }
  return std::nullopt;
}

std::optional<std::string> Oracle::judge(Pass pass) {
  if (!can_judge(pass)) return std::nullopt;
  // The judge of a gradient learns the inputs and outputs from the forward pass.
  if (pass == Pass::forward ? has_judge(plan_) : !is_compared(plan_, pass)) {
    if (auto objection = ask_judge(pass)) return objection;
  }
  if (!is_compared(plan_, pass)) return std::nullopt;
  const Group results = pass == Pass::forward ? Group::outputs : Group::in_grads;
  for (size_t i = 0; i < tested_.slots(results).size(); ++i) {
    if (auto mismatch = judge(pass, results, i)) return mismatch;
  }
  for (size_t i = 0; i < plan_.in.size() && pass == Pass::forward; ++i) {
    if (!plan_.input_specs[i]->updated) continue;
    if (auto mismatch = judge(pass, Group::inputs, i)) return mismatch;
  }
  return std::nullopt;
}

}  // namespace opperf::bench
