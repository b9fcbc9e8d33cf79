#include "ops/common/groups.h"

#include <numeric>

#include "ops/common/parallel.h"

namespace opperf {

Shape collapse_axis(const Shape& shape, int axis) {
  Shape kept = shape;
  kept[axis] = 1;
  return kept;
}

Shape collapse_other_axes(const Shape& shape, int axis) {
  Shape kept;
  for (int i = 0; i < shape.rank(); ++i) kept.push_back(i == axis ? shape[i] : 1);
  return kept;
}

Groups::Groups(const Shape& shape, const Shape& kept)
    : across_(Strides::kept(kept, shape)),
      within_(Strides::stretched(kept, shape)),
      count_(kept.size()),
      length_(shape.size() / count_),
      parts_(part_count(shape.size(), kGrain)) {}

bool Groups::shares_members() const {
  const int64_t parts = parts_;
  if (parts == 1) return false;
  if (by_rows()) return count_ < 8 * parts && count_ % parts != 0;
  // Whole rows give each thread adjacent memory, at the price of a set of totals for each.
  return length_ >= 32 * parts && count_ / across_.extent[0] < 8 * parts;
}

int64_t JoinedRows::count_for(const Tile& tile) {
  constexpr int64_t kWidestVector = 16;
  if (tile.width != tile.pitch || tile.rows < 128) return 1;
  int64_t count = kWidestVector / std::gcd(tile.width, kWidestVector);
  if (count * tile.width > kMaxWidth) return 1;
  // Longer rows prefetch better, but what is set up for each joined column must stay negligible.
  while (2 * count * tile.width <= kMaxWidth && 256 * count <= tile.rows) count *= 2;
  return count;
}

float* JoinedRows::repeat(const float* values, float* to) const {
  if (values == nullptr) return nullptr;
  for (int64_t row = 0; row < count_; ++row) {
    std::copy_n(values, tile_.width, to + row * tile_.width);
  }
  return to;
}

}  // namespace opperf
