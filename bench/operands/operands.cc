#include "bench/operands/operands.h"

#include "bench/check/compare.h"
#include "bench/operands/problem_inputs.h"
#include "bench/operands/stored_values.h"
#include "bench/problem/case_plan.h"
#include "runtime/convert.h"
#include "runtime/judge.h"

namespace opperf::bench {
namespace {

/// Whether an input may leave its domain.
bool is_free(const Plan& plan, size_t input) {
  return is_floating(plan.in[input].dtype) && !plan.domain(input).strict &&
         !plan.input_specs[input]->shaping.apply;
}

/// Whether many elements go into one result, so that a few hard ones are enough.
bool combines_elements(const Plan& plan) {
  if (accuracy_of(plan, Pass::forward).kind == Accuracy::Kind::summed) return true;
  return !plan.in.empty() && !plan.out.empty() &&
         plan.out[0].size() < plan.in[plan.op->leading_input].size();
}

bool takes_hard_values(const Plan& plan, size_t input) {
  return is_free(plan, input) && (input == plan.op->leading_input || !combines_elements(plan));
}

bool takes_mask(const Plan& plan, size_t input) {
  return plan.input_specs[input]->holds_scores && is_free(plan, input);
}

void apply_shaping(const Plan& plan, const Shaping& shaping, const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  convert(tensor.data, tensor.dtype, values.data(), DType::float64, tensor.size());
  shaping.apply(plan, values);
  convert(values.data(), DType::float64, tensor.data, tensor.dtype, tensor.size());
}

}  // namespace

Flavour second_flavour(const Plan& plan) {
  for (size_t i = 0; i < plan.in.size(); ++i) {
    const bool is_whole =
        !is_floating(plan.in[i].dtype) || plan.domain(i).kind == Domain::Kind::integers;
    if (!is_whole && !is_free(plan, i)) return Flavour::ordinary;
  }
  const bool is_linear =
      accuracy_of(plan, Pass::forward).is_linear || accuracy_of(plan, Pass::backward).is_linear;
  return is_linear ? Flavour::whole : Flavour::ordinary;
}

std::vector<Flavour> hard_flavours(const Plan& plan) {
  // Moving and selecting values makes sense for any; a distribution or a factorisation does not.
  const Judge* judge = judge_of(plan, Pass::forward);
  if (judge != nullptr &&
      (judge->kind != "invariant" || plan.op->accuracy.kind != Accuracy::Kind::exact)) {
    return {};
  }
  // A sparse product never forms 0 * inf, which the dense reference does.
  if (accuracy_of(plan, Pass::forward).is_linear && plan.sparse_form != nullptr &&
      plan.in.back().storage != Storage::dense) {
    return {Flavour::large};
  }
  std::vector<Flavour> flavours;
  for (size_t i = 0; i < plan.in.size(); ++i) {
    if (takes_hard_values(plan, i) && flavours.empty())
      flavours = {Flavour::large, Flavour::infinite, Flavour::nan};
    if (takes_mask(plan, i)) flavours.push_back(Flavour::masked);
  }
  return flavours;
}

void draw_input(const Plan& plan, size_t input, const Tensor& tensor, uint64_t seed) {
  fill(tensor, plan.domain(input), derive_seed(seed, cat("input ", input)));
  if (const Shaping& shaping = plan.input_specs[input]->shaping; shaping.apply)
    apply_shaping(plan, shaping, tensor);
}

void draw_inputs(const Case& chosen, Layout& layout, Flavour flavour, bool is_sampled,
                 uint64_t seed) {
  if (chosen.problem) return draw_problem_inputs(*chosen.problem, layout, flavour, seed);
  const Plan& plan = chosen.plan;
  for (const Slot& slot : layout.slots(Group::inputs)) {
    const Tensor tensor = layout.operand(slot);
    const Domain domain = plan.domain(slot.position);
    const std::string file = file_of(plan, chosen.request, slot.position);
    if (!file.empty() && flavour == Flavour::ordinary) {
      StoredValues(file).read_into(tensor);
      continue;
    }
    draw_input(plan, slot.position, tensor, seed);
    for (int draw = 1; draw < slot.variation.draws; ++draw)
      draw_input(plan, slot.position, layout.operand(slot, draw), derive_seed(seed, cat(draw)));
    if (const std::optional<Sparsity>& sparsity = layout.sparsity(slot.position))
      thin_out(tensor, *sparsity, derive_seed(seed, cat("pattern ", slot.position)));
    const uint64_t hard_seed = derive_seed(seed, cat("hard ", slot.position));
    if (flavour == Flavour::whole) {
      if (is_free(plan, slot.position)) make_whole(tensor, 2);
    } else if (flavour == Flavour::masked) {
      if (takes_mask(plan, slot.position)) mask_out(tensor, hard_seed);
    } else if (takes_hard_values(plan, slot.position)) {
      if (combines_elements(plan)) {
        const bool first_row = is_sampled && plan.op->batched(plan).contains(slot.position);
        harden_sparingly(tensor, domain, flavour, tensor.size() / (first_row ? tensor.shape[0] : 1),
                         hard_seed);
      } else {
        harden_throughout(tensor, flavour, hard_seed);
      }
    }
    if (plan.in[slot.position].storage != Storage::dense) clear_negative_zeros(tensor);
  }
}

void draw_out_grads(const Layout& layout, Flavour flavour, uint64_t seed) {
  for (const Slot& slot : layout.slots(Group::out_grads)) {
    fill(layout.operand(slot), kOutGradDomain, derive_seed(seed, slot.name));
    if (flavour == Flavour::whole) make_whole(layout.operand(slot), 1);
  }
}

}  // namespace opperf::bench
