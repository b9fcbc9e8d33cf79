#include "ops/common/stretch_totals.h"

#include <algorithm>

#include "ops/common/parallel.h"

namespace opperf {

bool suits_stretches(const Shape& shape, const Shape& kept, int parts) {
  constexpr int64_t kLeastTile = 256;
  if (shape.size() < 4 * kStretch * parts) return false;
  const Strides groups = Strides::broadcast(kept, shape);
  const int64_t row = groups.extent[0];
  // Each thread has totals of its own, and a column's total should get several terms at once.
  return shape.size() / kept.size() >= int64_t{16} * parts &&
         (groups.stride[0] == 0 || 4 * row <= kStretch) &&
         (groups.rank == 1 || row * groups.extent[1] >= kLeastTile);
}

StretchTotals::StretchTotals(Call& call, Total total, const Shape& shape, const Shape& kept,
                             int parts)
    : total_(total),
      kept_(kept),
      groups_(Strides::broadcast(kept, shape)),
      parts_(parts),
      pitch_(ceil_div(kept.size(), 16) * 16),  // no two threads write to one cache line
      terms_(call.scratch<float>(parts * kStretch)),
      totals_(call.scratch<double>(parts * pitch_)) {}

void StretchTotals::clear(int part) const {
  std::fill_n(totals_ + part * pitch_, pitch_, identity_of(total_));
}

void StretchTotals::add(int part, Range positions) const {
  reduce_stretch(groups_, {.total = total_, .x = terms(part), .first = totals_ + part * pitch_},
                 positions);
}

Tensor StretchTotals::finish() const {
  parallel_for(kept_.size(), grain_for(parts_), [&](int64_t begin, int64_t end) {
    for (int part = 1; part < parts_; ++part) {
      for (int64_t i = begin; i < end; ++i)
        totals_[i] = merge_totals(total_, totals_[i], totals_[part * pitch_ + i]);
    }
  });
  return {{kept_, DType::float64}, totals_};
}

}  // namespace opperf
