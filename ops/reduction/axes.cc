#include "ops/reduction/axes.h"

#include <bitset>

namespace opperf {
namespace {

using AxisSet = std::bitset<Shape::kMaxRank>;

AxisSet resolve(const ReducedAxes& axes, const Shape& shape) {
  AxisSet named;
  // As in MXNet, `exclude` has no effect without axes.
  if (!axes.axis || axes.axis->empty()) return named.set();
  for (const int64_t given : *axes.axis) {
    const int axis = shape.axis(given);
    if (named[axis]) fail("the axes (", join(*axes.axis, ","), ") name axis ", axis, " twice");
    named.set(axis);
  }
  return axes.exclude ? ~named : named;
}

}  // namespace

Shape ReducedAxes::kept(const Shape& shape) const {
  const AxisSet reduced = resolve(*this, shape);
  Shape extents;
  for (int i = 0; i < shape.rank(); ++i) extents.push_back(reduced[i] ? 1 : shape[i]);
  return extents;
}

Shape ReducedAxes::result(const Shape& shape) const {
  if (keepdims) return kept(shape);
  const AxisSet reduced = resolve(*this, shape);
  Shape extents;
  for (int i = 0; i < shape.rank(); ++i) {
    if (!reduced[i]) extents.push_back(shape[i]);
  }
  return extents.rank() == 0 ? Shape{1} : extents;
}

int64_t ReducedAxes::length(const Shape& shape) const {
  const AxisSet reduced = resolve(*this, shape);
  int64_t product = 1;
  for (int i = 0; i < shape.rank(); ++i) product *= reduced[i] ? shape[i] : 1;
  return product;
}

Positions ReducedAxes::batched(const Shape& shape) const {
  return resolve(*this, shape)[0] ? Positions{} : Positions{0};
}

}  // namespace opperf
