// Reading tensors of indices, which may have any dtype.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>

#include "runtime/call.h"
#include "runtime/domain.h"

namespace opperf {

/// What becomes of an index that lies outside its axis.
enum class OutOfRange : uint8_t {
  clip,
  wrap,
  raise,
  from_end,  ///< a negative one counts from the end; what is still outside is an error
  skip,      ///< it becomes `kNoIndex`
  keep,
};

inline constexpr int64_t kNoIndex = -1;

/// Applies the rule to an index that is not on the axis. Returns whether it is acceptable.
OPPERF_HD bool bring_in(int64_t& index, int64_t extent, OutOfRange rule) {
  if (rule == OutOfRange::clip) index = index < 0 ? 0 : extent - 1;
  if (rule == OutOfRange::wrap) index = index % extent + (index % extent < 0 ? extent : 0);
  if (rule == OutOfRange::skip) index = kNoIndex;
  if (rule != OutOfRange::from_end) return rule != OutOfRange::raise;
  if (index >= 0 || index < -extent) return false;
  index += extent;
  return true;
}

/// The indices as int64 in scratch memory, with fractions cut off. NaN is an error unless the rule
/// is `skip`. Errors call the tensor `name`. To clip or wrap, `extent` must not be 0.
int64_t* read_indices(Call& call, const Tensor& indices, std::string_view name, int64_t extent,
                      OutOfRange rule);

/// The row-major positions in `extents` of the coordinates that lie along the first axis.
int64_t* read_coordinates(Call& call, const Tensor& coordinates, std::string_view name,
                          const Shape& extents, OutOfRange rule);

/// Gets the positions from element `first` on, and may change them. It runs on any thread.
using UsePositions = std::function<void(int64_t first, std::span<int64_t> positions)>;

/// As the two above, but in blocks that stay in the first-level cache. After an error, `use` has
/// seen only some of them.
void stream_indices(const Tensor& indices, std::string_view name, int64_t extent, OutOfRange rule,
                    const UsePositions& use);
void stream_coordinates(const Tensor& coordinates, std::string_view name, const Shape& extents,
                        OutOfRange rule, const UsePositions& use);

/// Calls `body(line, begin, end)` for the parts of [begin, end) that lie in each line of `length`.
template <class Body>
void for_each_line(int64_t begin, int64_t end, int64_t length, const Body& body) {
  for (int64_t line = begin / length; begin < end; ++line) {
    const int64_t stop = std::min(end, (line + 1) * length);
    body(line, begin, stop);
    begin = stop;
  }
}

/// Every whole number from 0 to this one is a value of the dtype.
int64_t largest_index(DType dtype);
/// `dtype` if it holds every index up to `largest`, or else the next wider of its kind that does.
DType dtype_for_indices(DType dtype, int64_t largest);

inline constexpr const char* kWiderIndices =
    "Where the data's dtype cannot hold every index, the output has a wider one; MXNet rounds.";

/// The positions on an axis, as far as the dtype holds them.
Domain index_domain(int64_t extent, DType dtype);

/// A tensor seen around one of its axes.
struct AroundAxis {
  int64_t outer;
  int64_t extent;
  int64_t inner;
};

inline AroundAxis around_axis(const Shape& shape, int axis) {
  return {shape.size(0, axis), shape[axis], shape.size(axis + 1, shape.rank())};
}

/// One element for each line along the axis: `shape` without it, or `(1)` if it has no other.
Shape lines_along(const Shape& shape, int axis);

/// Stands for any element of that size, where values are only moved.
template <size_t kSize>
struct [[gnu::may_alias]] Bytes {
  std::array<char, kSize> bytes;
};

/// Calls `visitor` with the `Bytes` that has the size of the dtype.
template <class Visitor>
void visit_size(DType dtype, const Visitor& visitor) {
  const int64_t size = size_of(dtype);
  if (size == 1) return visitor(Bytes<1>{});
  if (size == 2) return visitor(Bytes<2>{});
  if (size == 4) return visitor(Bytes<4>{});
  visitor(Bytes<8>{});
}

}  // namespace opperf
