#include "ops/shape/view.h"

#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/sum_to.h"
#include "ops/common/widen.h"
#include "ops/shape/gpu_mover.h"
#include "ops/shape/tiles.h"
#include "runtime/convert.h"

namespace opperf {
namespace {

/// Up to this many terms are added in float32, which spares the setup of a reduction.
constexpr int64_t kFewTerms = 16;

const GpuMover* installed_mover = nullptr;

void make_compact(View& view) {
  int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    view.axes[axis].stride = stride;
    stride *= view.axes[axis].extent;
  }
}

void sum_few(Call& call, const Tensor& from, View to) {
  View terms(from, to);
  View copies = terms;
  for (int axis = 0; axis < to.rank; ++axis) {
    if (to.axes[axis].stride == 0) {
      terms.axes[axis].extent = to.axes[axis].extent = 1;
    } else {
      copies.axes[axis].extent = 1;
    }
  }
  std::vector<int64_t> offsets(copies.size());
  for (int64_t i = 0; i < copies.size(); ++i) offsets[i] = copies.locate(i);
  call.impl = sum_tiles(terms, offsets, to);
}

void sum_on_device(Call& call, const Tensor& from, const Tensor& to) {
  if (const GpuMover* gpu = GpuMover::of(call)) return gpu->sum_to(call, from, to);
  sum_to(call, from, to);
}

void sum_many(Call& call, Tensor from, const View& to) {
  // Neighbouring axes that are both summed, or both kept, act as one.
  Tuple all = {1};
  Tuple kept = {1};
  for (const View::Axis& axis : std::span(to.axes.data(), to.rank)) {
    if (axis.extent == 1) continue;
    if (all.back() > 1 && (kept.back() == 1) != (axis.stride == 0)) {
      all.push_back(1);
      kept.push_back(1);
    }
    all.back() *= axis.extent;
    if (axis.stride != 0) kept.back() *= axis.extent;
  }
  // If they are still more than a shape holds, the outer ones are summed first.
  constexpr int kOuter = Shape::kMaxRank - 1;
  while (all.size() > Shape::kMaxRank) {
    from.shape = Shape(std::span(all.data(), kOuter));
    Shape partial(std::span(kept.data(), kOuter));
    const int64_t rows = partial.size();
    int64_t inner = 1;
    for (size_t axis = kOuter; axis < all.size(); ++axis) inner *= all[axis];
    from.shape.push_back(inner);
    partial.push_back(inner);
    const Tensor sums = call.scratch({partial, DType::float64});
    sum_on_device(call, from, sums);
    from = sums;
    for (Tuple* extents : {&all, &kept}) {
      extents->erase(extents->begin() + 1, extents->begin() + kOuter);
      extents->front() = rows;
    }
  }
  from.shape = Shape(all);
  sum_on_device(call, from, {{Shape(kept), to.dtype}, to.data});
}

}  // namespace

const GpuMover* GpuMover::of(const Call& call) {
  return call.stream != nullptr ? installed_mover : nullptr;
}

void GpuMover::install(const GpuMover& mover) { installed_mover = &mover; }

View::View(const Tensor& whole)
    : data(whole.as<char>()), dtype(whole.dtype), rank(whole.shape.rank()) {
  for (int axis = 0; axis < rank; ++axis) axes[axis].extent = whole.shape[axis];
  make_compact(*this);
}

View::View(const Tensor& whole, const View& like)
    : data(whole.as<char>()), dtype(whole.dtype), rank(like.rank), axes(like.axes) {
  make_compact(*this);
}

int64_t View::size() const {
  int64_t product = 1;
  for (int axis = 0; axis < rank; ++axis) product *= axes[axis].extent;
  return product;
}

View View::narrowed(int axis, int64_t begin, int64_t count, int64_t step) const {
  View view = *this;
  view.offset += begin * axes[axis].stride;
  view.axes[axis] = {count, axes[axis].stride * (count > 1 ? step : 1)};
  return view;
}

View View::permuted(std::span<const int64_t> order) const {
  View view = *this;
  for (int axis = 0; axis < rank; ++axis) view.axes[axis] = axes[order[axis]];
  return view;
}

void View::insert(int position, Axis axis) {
  for (int moved = rank++; moved > position; --moved) axes[moved] = axes[moved - 1];
  axes[position] = axis;
}

int64_t View::locate(int64_t index) const {
  int64_t position = offset;
  for (int axis = rank - 1; axis > 0; --axis) {
    position += index % axes[axis].extent * axes[axis].stride;
    index /= axes[axis].extent;
  }
  return position + index * axes[0].stride;
}

Element::Element(const Call& call, const Scalar& value, DType dtype) : dtype_(dtype) {
  const double rounded = is_floating(dtype) ? round_to(call.data_dtype, value.real) : value.real;
  convert(&rounded, DType::float64, bytes_.data(), dtype, 1);
  if (value.whole && dtype == DType::int64) memcpy(bytes_.data(), &*value.whole, sizeof(int64_t));
}

uint64_t Element::repeated() const {
  auto bits = as<uint64_t>();
  for (int64_t width = 8 * size_of(dtype_); width < 64; width *= 2) bits |= bits << width;
  return bits;
}

void copy_view(Call& call, const View& from, const View& to) {
  if (const GpuMover* gpu = GpuMover::of(call)) return gpu->copy(call, from, to);
  const int64_t count = to.size();
  if (call.is_reference) {
    const int64_t bytes = size_of(to.dtype);
    for (int64_t i = 0; i < count; ++i) {
      memcpy(to.data + to.locate(i) * bytes, from.data + from.locate(i) * bytes, bytes);
    }
    call.impl = "plain";
  } else if (count > 0) {
    call.impl = copy_tiles(from, to);
  }
}

void fill_view(Call& call, const Scalar& value, const View& to) {
  Element element(call, value, to.dtype);
  if (const GpuMover* gpu = GpuMover::of(call)) return gpu->fill(call, element, to);
  View from = to;
  from.data = element.data();
  from.offset = 0;
  for (View::Axis& axis : from.axes) axis.stride = 0;
  copy_view(call, from, to);
}

void sum_into_view(Call& call, const Tensor& from, const View& to) {
  int64_t terms = 1;
  for (const View::Axis& axis : std::span(to.axes.data(), to.rank)) {
    if (axis.stride == 0) terms *= axis.extent;
  }
  if (terms == 1) return copy_view(call, View(from, to), to);
  const bool is_few = terms <= kFewTerms && fits_floats(to.dtype) && !call.is_reference &&
                      GpuMover::of(call) == nullptr;
  if (!is_few) return sum_many(call, from, to);
  if (to.dtype == DType::float32) return sum_few(call, from, to);
  const Tensor sums = call.scratch({{to.size() / terms}, DType::float32});
  View wide = to;
  wide.data = sums.as<char>();
  wide.dtype = DType::float32;
  sum_few(call, in_dtype(call, from, DType::float32), wide);
  copy_tensor(sums, {{sums.shape, to.dtype}, to.data});
  call.impl += " via float32";
}

}  // namespace opperf
