#include "ops/common/plain_groups.h"

#include "ops/common/parallel.h"

namespace opperf {

int64_t PlainAxes::offset(int64_t position) const {
  int64_t offset = 0;
  for (int axis = extents.rank() - 1; axis > 0 && position > 0; --axis) {
    offset += position % extents[axis] * strides[axis];
    position /= extents[axis];
  }
  return offset + position * strides[0];
}

void for_each_group(const Shape& shape, const Shape& kept,
                    const std::function<void(const PlainGroup&)>& body) {
  PlainAxes across;
  PlainAxes within;
  const int missing = shape.rank() - kept.rank();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    PlainAxes& axes = axis < missing || kept[axis - missing] == 1 ? within : across;
    axes.extents.push_back(shape[axis]);
    axes.strides.push_back(shape.size(axis + 1, shape.rank()));
  }
  for (PlainAxes* axes : {&across, &within}) {
    if (axes->extents.rank() == 0) *axes = {{1}, {0}};
  }
  const int64_t size = within.extents.size();
  parallel_for(across.extents.size(), grain_for(4 * size), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      body(PlainGroup(within, index, across.offset(index), size));
    }
  });
}

double plain_sum(const PlainGroup& group, const double* x) {
  return sum_over(group, [&](int64_t i) { return x[i]; });
}

double plain_mean(const PlainGroup& group, const double* x) {
  return plain_sum(group, x) / static_cast<double>(group.size());
}

double plain_variance(const PlainGroup& group, const double* x, double mean) {
  return mean_over(group, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
}

}  // namespace opperf
