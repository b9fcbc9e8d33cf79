// The part of a tensor that a slice takes, or that padding surrounds.
#pragma once

#include "ops/shape/view.h"

namespace opperf {

class SliceWindow {
 public:
  struct Range {
    int64_t begin = 0;
    int64_t count = 0;
    int64_t step = 1;
  };

  /// All of a tensor.
  explicit SliceWindow(const Shape& whole) : shape_(whole) {
    for (int axis = 0; axis < whole.rank(); ++axis) ranges_[axis].count = whole[axis];
  }

  void narrow(int axis, const Range& range) {
    ranges_[axis] = range;
    shape_[axis] = range.count;
  }

  const Shape& shape() const { return shape_; }
  View of(const Tensor& whole) const;
  /// Copies `inside` into the window, and sets the rest of `whole` to `value`.
  void embed(Call& call, const Tensor& inside, double value, const Tensor& whole) const;

 private:
  void fill_around(Call& call, double value, const Tensor& whole) const;

  Shape shape_;
  std::array<Range, Shape::kMaxRank> ranges_{};
};

}  // namespace opperf
