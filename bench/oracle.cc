#include "bench/oracle.h"

#include <cstring>
#include <set>

#include "bench/machine.h"
#include "bench/providers.h"

namespace opperf::bench {
namespace {

using Mode = CheckOptions::Mode;
using Kind = worker::Request::Kind;

/// The rows to check: the first, the last and some seeded ones. None means all.
std::vector<int64_t> sample_rows(const Plan& plan, Mode mode, uint64_t seed) {
  if (mode == Mode::full || !plan.op->batched || !plan.op->batched(plan).contains(0)) return {};
  if (plan.in[0].shape.rank() == 0) return {};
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
    return accuracy_of(plan, pass).kind == Accuracy::Kind::summed;
  };
  return sums(Pass::forward) || (has_backward(plan) && sums(Pass::backward));
}

}  // namespace

void ReferenceService::compute(const std::string& provider, const Layout& layout, double seconds) {
  std::unique_ptr<WorkerProcess>& process = processes_[provider];
  TimeLimit limit{seconds};
  try {
    if (!process || !process->alive()) {
      // Its threads must sleep, not spin, while the provider is timed.
      process = std::make_unique<WorkerProcess>(
          provider, memory_,
          std::vector<std::string>{cat("OMP_NUM_THREADS=", default_threads()),
                                   "OMP_WAIT_POLICY=passive", "GOMP_SPINCOUNT=0"});
    }
    process->ask({.kind = Kind::prepare, .spec = layout.spec()}, limit);
    process->ask({.kind = Kind::evaluate}, limit);
    if (!layout.slots(Group::in_grads).empty())
      process->ask({.kind = Kind::evaluate, .backward = true}, limit);
    process->ask({.kind = Kind::release}, limit);
  } catch (const Fault& fault) {
    process.reset();
    throw Fault(fault.status(), cat("in the reference: ", fault.what()));
  }
}

Oracle::Oracle(const Case& checked, const Layout& tested, ReferenceService& service,
               const CheckOptions& options, uint64_t seed)
    : plan_(checked.plan),
      tested_(tested),
      service_(service),
      options_(options),
      rows_(sample_rows(plan_, options.mode, seed)),
      values_(checked, narrowed(plan_, rows_), service.memory(), 0, true) {
  if (sums_terms(plan_) && !options.rtol && !options.atol) {
    terms_.emplace(checked, narrowed(plan_, rows_), service.memory(), values_.end(), true);
  }
}

int64_t Oracle::working_bytes() const {
  const int64_t operands = values_.bytes(Group::inputs) + values_.bytes(Group::out_grads);
  return values_.end() + std::min(operands, int64_t{1} << 57) * (8 / size_of(plan_.in[0].dtype));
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
        std::memcpy(to.as<char>() + row * row_bytes, from.as<char>() + rows[row] * row_bytes,
                    row_bytes);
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

void Oracle::prepare(Flavour flavour, double seconds) {
  flavour_ = flavour;
  service_.memory().resize(shared_bytes());
  if (is_sampled()) silence_other_rows();
  copy_operands(values_);
  service_.compute(kReferenceProvider, values_, seconds);
  if (!terms_) return;
  copy_operands(*terms_);
  service_.compute(kTermsProvider, *terms_, seconds);
}

std::optional<std::string> Oracle::judge(Pass pass, Group group, size_t index) const {
  const Slot& slot = tested_.slots(group)[index];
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
  if (flavour_ == Flavour::whole && accuracy_of(plan_, pass).is_linear)
    comparison.tolerance.of_terms = 0;
  const bool sums = comparison.tolerance.of_terms > 0;
  if (terms_ && sums) comparison.terms = terms_->tensor(terms_->slots(group)[index]);
  comparison.tolerance.allows_overflow =
      flavour_ == Flavour::large && (sums || pass == Pass::backward);
  return find_mismatch(comparison);
}

std::optional<std::string> Oracle::judge(Pass pass) const {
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
