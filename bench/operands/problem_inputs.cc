#include "bench/operands/problem_inputs.h"

#include <cstring>

#include "bench/machine/machine.h"
#include "bench/operands/structure.h"
#include "bench/problem/problem.h"

namespace opperf::bench {
namespace {

using Kind = worker::Request::Kind;

/// Enough to reach a clamp, to overflow an exp, and to make a norm's epsilon count.
constexpr double kLarger = 8;
constexpr double kHuge = 128;
constexpr double kSmaller = 1.0 / 256;
/// At `kSmaller`, an epsilon of 1e-6 changes a norm by 3%, which bfloat16's rounding hides.
constexpr double kSmallerInBfloat16 = 1.0 / 1024;

/// The inputs come back as the outputs of a call that has none.
void fetch(const Problem& problem, const Layout& layout, bool has_other_weights, uint64_t seed) {
  worker::CaseSpec spec{.op = problem.op.name,
                        .ctx = "cpu",
                        .quantity = has_other_weights ? "inputs with other weights" : "inputs",
                        .problem = problem.facts,
                        .weights_seed = layout.spec().weights_seed};
  for (Slot slot : layout.slots(Group::inputs)) {
    slot.strides.clear();
    slot.variation = {};
    slot.record_offset = std::exchange(spec.record_bytes, spec.record_bytes + slot.pitch());
    slot.offset = slot.record_offset;
    spec[Group::outputs].push_back(slot);
  }
  SideWorker& source = problem.source->worker;
  source.memory().resize(spec.record_bytes);
  TimeLimit limit{problem.source->seconds};
  try {
    source.start(default_threads());
    source.ask({.kind = Kind::prepare, .spec = spec}, limit);
    source.ask({.kind = Kind::evaluate, .seed = seed}, limit);
    source.ask({.kind = Kind::release}, limit);
    source.suspend();
  } catch (const Fault& fault) {
    source.stop();
    throw Fault(fault.status(), cat("in the problem's inputs: ", fault.what()));
  }
  for (const Slot& slot : layout.slots(Group::inputs)) {
    const int64_t offset = spec[Group::outputs][slot.position].record_offset;
    std::memcpy(layout.operand(slot).data, source.memory().at(offset), slot.bytes);
  }
}

}  // namespace

std::vector<Flavour> problem_flavours(bool is_thorough) {
  // Other weights come last, since a side's module may have kept something made from the first.
  if (!is_thorough) return {Flavour::signs, Flavour::negated, Flavour::larger, Flavour::redrawn};
  return {Flavour::signs,   Flavour::negated, Flavour::larger,
          Flavour::smaller, Flavour::huge,    Flavour::redrawn};
}

void draw_problem_inputs(const Problem& problem, Layout& layout, Flavour flavour, uint64_t seed) {
  uint64_t& weights_seed = layout.spec().weights_seed;
  if (weights_seed == 0 || flavour == Flavour::redrawn) weights_seed = 1 + (seed >> 34);
  fetch(problem, layout, flavour == Flavour::redrawn, seed);
  if (flavour == Flavour::ordinary || flavour == Flavour::redrawn) return;
  for (const Slot& slot : layout.slots(Group::inputs)) {
    const Tensor tensor = layout.operand(slot);
    if (!problem.may_change.at(slot.position) || structure_of(tensor) != Structure::none) continue;
    if (flavour == Flavour::signs) {
      mix_signs(tensor, derive_seed(seed, slot.name));
    } else if (flavour == Flavour::negated) {
      return scale_finite(tensor, -1);  // a second would undo it in a product
    } else if (flavour == Flavour::smaller) {
      scale_finite(tensor, tensor.dtype == DType::bfloat16 ? kSmallerInBfloat16 : kSmaller);
    } else {
      scale_finite(tensor, flavour == Flavour::huge ? kHuge : kLarger);
    }
  }
}

}  // namespace opperf::bench
