#include "bench/operands/variation.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

#include "bench/operands/blocks.h"
#include "bench/operands/operands.h"
#include "bench/operands/structure.h"
#include "bench/problem/case_plan.h"
#include "bench/problem/problem.h"
#include "bench/worker/timed_pass.h"

namespace opperf::bench {
namespace {

using worker::Variation;

/// Beyond this, a second record would cost more memory than it is worth.
constexpr int64_t kHugeRecordBytes = int64_t{256} << 20;
/// Of the mantissa of an input with a structure, so many leading bits stay.
constexpr int kStructuralBits = 11;

uint64_t bits_of(double value, DType dtype) {
  uint64_t bits = 0;
  convert(&value, DType::float64, &bits, dtype, 1);
  return bits;
}

int mantissa_bits(DType dtype) { return -std::ilogb(float_limits(dtype).epsilon); }

/// The patterns that differ only in the `low_bits` form a cell. This lets the cells flip that lie
/// wholly within either range, and at least one range must hold one.
bool set_ranges(Variation& variation, uint64_t low_bits,
                const std::array<std::array<uint64_t, 2>, 2>& ranges) {
  std::vector<std::array<uint64_t, 2>> kept;
  for (const auto& [first, last] : ranges) {
    const uint64_t start = (first + low_bits) & ~low_bits;
    if (start >= first && start <= last && last - start >= low_bits)
      kept.push_back({start, ((last + 1) & ~low_bits) - 1});
  }
  if (kept.empty()) return false;
  variation.bits |= low_bits;
  variation.first = {kept.front()[0], kept.back()[0]};
  variation.last = {kept.front()[1], kept.back()[1]};
  return true;
}

/// Flips all but the `kept` leading bits of the mantissas, of values strictly between the bounds.
/// Zeros, subnormal numbers and NaN stay.
bool flip_mantissas(Variation& variation, DType dtype, int kept, std::array<double, 2> positive,
                    std::array<double, 2> negative) {
  if (kept >= mantissa_bits(dtype)) return false;
  const auto range = [&](std::array<double, 2> sizes, double sign) -> std::array<uint64_t, 2> {
    const double least = std::max(sizes[0], float_limits(dtype).smallest_normal);
    if (sizes[1] <= least) return {1, 0};
    return {bits_of(sign * least, dtype) + 1, bits_of(sign * sizes[1], dtype) - 1};
  };
  const uint64_t low_bits = (uint64_t{1} << (mantissa_bits(dtype) - kept)) - 1;
  return set_ranges(variation, low_bits, {range(positive, 1), range(negative, -1)});
}

bool flip_reals(Variation& variation, const Domain& domain, DType dtype) {
  std::array<double, 2> positive = {domain.low, domain.high};
  if (domain.kind == Domain::Kind::normal) positive = {0, 4};
  std::array<double, 2> negative = positive;
  if (domain.kind == Domain::Kind::uniform) {
    positive[0] = std::max(0.0, domain.low);
    negative = {std::max(0.0, -domain.high), -domain.low};
  }
  // A cell is small beside the domain, so that the distribution keeps its shape.
  const double largest = std::max(positive[1], negative[1]);
  const double width = std::max(positive[1] - positive[0], negative[1] - negative[0]);
  const int kept = std::max(2, std::ilogb(largest) - std::ilogb(width / 6));
  if (!flip_mantissas(variation, dtype, kept, positive, negative)) return false;
  if (positive == negative) variation.bits |= bits_of(-0.0, dtype);
  return true;
}

bool flip_integers(Variation& variation, const Domain& domain, DType dtype, bool keeps_zeros) {
  const auto [low, high] = whole_range(domain, dtype);
  const double least = std::max(low, keeps_zeros || domain.kind == Domain::Kind::nonzero ? 1. : 0.);
  const auto range = [&](double first, double last) -> std::array<uint64_t, 2> {
    if (first > last) return {1, 0};
    return {bits_of(first, dtype), bits_of(last, dtype)};
  };
  const auto cell = std::bit_floor(static_cast<uint64_t>(std::max(2.0, (high - low + 1) / 4)));
  return set_ranges(variation, cell - 1, {range(least, high), range(low, std::min(high, -1.0))});
}

/// A number that is whole may be an index or a count, whatever stands beside it.
bool has_whole_numbers(const Tensor& tensor) {
  const auto search = [&](int64_t start, int64_t count) {
    Block block;
    for (int64_t i = start; i < start + count; ++i) {
      const double value = read_block(tensor, i, 1, block)[0];
      if (value != 0 && value == std::rint(value)) return i;
    }
    return start + count;
  };
  return !is_floating(tensor.dtype) || find_first(tensor.size(), search);
}

/// Its draws take turns. Its last bits flip too, alike in all elements, which keeps a symmetric
/// matrix so.
void vary_structured(Variation& variation, const Tensor& tensor) {
  if (has_whole_numbers(tensor) || has_unit_rows(tensor)) return;
  const std::array<double, 2> sizes = {0, float_limits(tensor.dtype).largest};
  variation.is_alike = flip_mantissas(variation, tensor.dtype, kStructuralBits, sizes, sizes);
}

/// For values that are not from a domain: they stay within their own range.
Variation variation_within(const Tensor& tensor) {
  std::mutex mutex;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for_blocks(tensor.size(), [&](int64_t start, int64_t count) {
    Block block;
    std::pair range(HUGE_VAL, -HUGE_VAL);
    for (const double value : read_block(tensor, start, count, block)) {
      if (std::isfinite(value))
        range = {std::min(range.first, value), std::max(range.second, value)};
    }
    const std::lock_guard lock(mutex);
    low = std::min(low, range.first);
    high = std::max(high, range.second);
  });
  Variation variation;
  if (!(low < high)) return variation;
  const double both_ways = std::min(high, -low);
  const bool is_even = both_ways > std::max(high, -low) / 2;
  flip_reals(variation,
             is_even ? Domain{Domain::Kind::nonzero, 0, both_ways} : Domain::uniform(low, high),
             tensor.dtype);
  return variation;
}

/// Moving rows may part inputs that belong together, such as a table of pages and their counts, so
/// it is done only if nothing else would change.
void vary_given(const std::vector<Slot*>& given, Layout& layout) {
  std::vector<Slot*> movable;
  for (Slot* slot : given) {
    const Structure structure = structure_of(layout.operand(*slot));
    if (structure == Structure::none) slot->variation = variation_within(layout.operand(*slot));
    if (structure != Structure::whole) movable.push_back(slot);
  }
  if (varies(layout)) return;
  for (Slot* slot : movable) {
    slot->variation.row_size = slot->shape.size() > 1 ? slot->shape.back() : 1;
    slot->variation.rotates = Shape(slot->shape).size() > slot->variation.row_size;
  }
}

}  // namespace

bool varies(const Layout& layout) {
  return std::ranges::any_of(layout.slots(Group::inputs), [](const Slot& slot) {
    return slot.variation.bits != 0 || slot.variation.rotates || slot.variation.draws > 1;
  });
}

Layout timed_layout(const Case& chosen, const SharedMemory& memory, Device device, int sides) {
  Layout layout(chosen, chosen.plan, memory, {.is_timed = true});
  worker::CaseSpec& spec = layout.spec();
  spec.ctx = to_text(device);
  spec.records = sides * (spec.record_bytes > kHugeRecordBytes ? 1 : worker::most_calls(spec) + 1);
  return layout;
}

Variation variation_for(const Domain& domain, DType dtype, bool is_sparse) {
  Variation variation{.is_alike = is_sparse};
  const bool keeps_zeros = is_sparse || domain.zero_share > 0;
  bool flips = false;
  if (!is_floating(dtype)) {
    flips = flip_integers(variation, domain, dtype, keeps_zeros);
  } else if (domain.kind != Domain::Kind::integers) {
    flips = flip_reals(variation, domain, dtype);
  } else if (domain.low == 0 && domain.high == 1 && !keeps_zeros) {
    const uint64_t one = bits_of(1, dtype);
    return {.bits = one, .first = {0, one}, .last = {0, one}, .is_all_or_none = true};
  }
  // The elements are drawn one by one, so any order of them is as good.
  variation.rotates = !flips && !is_sparse;
  return variation;
}

void choose_variations(const Case& chosen, Layout& layout) {
  const Plan& plan = chosen.plan;
  std::vector<Slot*> given;
  for (Slot& slot : layout.spec()[Group::inputs]) {
    const Tensor tensor = layout.operand(slot);
    if (chosen.problem) {
      if (chosen.problem->may_change.at(slot.position)) given.push_back(&slot);
    } else if (!file_of(plan, chosen.request, slot.position).empty()) {
      slot.variation.draws = 1;
      if (!plan.input_specs[slot.position]->shaping.apply) given.push_back(&slot);
    } else if (plan.input_specs[slot.position]->shaping.apply) {
      vary_structured(slot.variation, tensor);
    } else {
      slot.variation = variation_for(plan.domain(slot.position), tensor.dtype,
                                     layout.sparsity(slot.position) || slot.storage != "default");
    }
  }
  vary_given(given, layout);
  // A gradient that is zero whatever they are has nothing to remember.
  if (!has_backward(plan) || !plan.backward_reads().out_grads) return;
  for (Slot& slot : layout.spec()[Group::out_grads])
    slot.variation = variation_for(kOutGradDomain, layout.operand(slot).dtype);
}

}  // namespace opperf::bench
