#include "ops/indexing/indices.h"

#include <algorithm>
#include <limits>

#include "ops/common/parallel.h"
#include "ops/indexing/index_loops.h"
#include "runtime/convert.h"
#include "runtime/error.h"

namespace opperf {
namespace {

struct IndexReader {
  const Tensor& indices;
  int64_t extent;
  OutOfRange rule;

  /// Appends the indices from `first` on to `positions`, as the last digit of a number in base
  /// `extent`, or stores them. Returns how many it read before one that is not acceptable.
  template <class T>
  int64_t read(int64_t first, int64_t count, int64_t* positions, bool appends) const {
    const T* from = indices.as<T>() + first;
    const int64_t base = extent;
    for (int64_t i = read_plain_indices(indices, first, count, base, appends, positions); i < count;
         ++i) {
      auto index = convert_value<int64_t>(from[i]);
      if (std::isnan(convert_value<double>(from[i]))) {
        if (rule != OutOfRange::skip) return i;
        index = kNoIndex;
      }
      if ((index < 0 || index >= base) && !bring_in(index, base, rule)) return i;
      positions[i] = appends ? positions[i] * base + index : index;
    }
    return count;
  }

  [[noreturn]] void fail_at(std::string_view name, int64_t element) const {
    double value = 0;
    convert(indices.as<char>() + element * size_of(indices.dtype), indices.dtype, &value,
            DType::float64, 1);
    if (std::isnan(value)) fail("element ", element, " of ", name, " is NaN");
    fail("element ", element, " of ", name, " is ", value, ", but must be from ",
         rule == OutOfRange::from_end ? -extent : 0, " to ", extent - 1);
  }
};

/// The positions go to `all`, or if that is null to `use`.
void read_positions(const Tensor& coordinates, std::string_view name,
                    std::span<const int64_t> extents, OutOfRange rule, int64_t* all,
                    const UsePositions& use) {
  constexpr int64_t kBlock = 1024;
  const int64_t axes = std::ssize(extents);
  const int64_t count = coordinates.size() / axes;
  const int parts = part_count(count, all != nullptr ? kGrain : kGrain / 4);
  std::vector<int64_t> faults(parts, INT64_MAX);
  parallel_parts(count, parts, [&](int part, int64_t begin, int64_t end) {
    alignas(64) int64_t block[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t size = std::min(kBlock, end - first);
      int64_t* const positions = all != nullptr ? all + first : block;
      for (int64_t axis = 0; axis < axes; ++axis) {
        const int64_t start = axis * count + first;
        const int64_t done = visit_dtype(coordinates.dtype, [&]<class T>(T) {
          return IndexReader{coordinates, extents[axis], rule}.read<T>(start, size, positions,
                                                                       axis > 0);
        });
        if (done == size) continue;
        // A later block may have a fault on an earlier axis, which is the one to report.
        faults[part] = std::min(faults[part], start + done);
        break;
      }
      if (all == nullptr && faults[part] == INT64_MAX) use(first, std::span(positions, size));
    }
  });
  const int64_t fault = std::ranges::min(faults);
  if (fault != INT64_MAX)
    IndexReader{coordinates, extents[fault / count], rule}.fail_at(name, fault);
}

}  // namespace

int64_t* read_indices(Call& call, const Tensor& indices, std::string_view name, int64_t extent,
                      OutOfRange rule) {
  auto* positions = call.scratch<int64_t>(indices.size());
  read_positions(indices, name, {&extent, 1}, rule, positions, {});
  return positions;
}

int64_t* read_coordinates(Call& call, const Tensor& coordinates, std::string_view name,
                          const Shape& extents, OutOfRange rule) {
  auto* positions = call.scratch<int64_t>(coordinates.size() / extents.rank());
  read_positions(coordinates, name, {extents.begin(), extents.end()}, rule, positions, {});
  return positions;
}

void stream_indices(const Tensor& indices, std::string_view name, int64_t extent, OutOfRange rule,
                    const UsePositions& use) {
  read_positions(indices, name, {&extent, 1}, rule, nullptr, use);
}

void stream_coordinates(const Tensor& coordinates, std::string_view name, const Shape& extents,
                        OutOfRange rule, const UsePositions& use) {
  read_positions(coordinates, name, {extents.begin(), extents.end()}, rule, nullptr, use);
}

int64_t largest_index(DType dtype) {
  if (is_floating(dtype)) return static_cast<int64_t>(2 / float_limits(dtype).epsilon);
  return visit_dtype(
      dtype, []<class T>(T) { return convert_value<int64_t>(std::numeric_limits<T>::max()); });
}

DType dtype_for_indices(DType dtype, int64_t largest) {
  const bool floating = is_floating(dtype);
  for (const DType wider : {dtype, floating ? DType::float32 : DType::int32,
                            floating ? DType::float64 : DType::int64}) {
    if (largest <= largest_index(wider)) return wider;
  }
  fail("no floating dtype holds every index up to ", largest, "; use int64");
}

Domain index_domain(int64_t extent, DType dtype) {
  return Domain::indices(0, std::clamp<int64_t>(extent - 1, 0, largest_index(dtype)));
}

Shape lines_along(const Shape& shape, int axis) {
  Shape rest;
  for (int i = 0; i < shape.rank(); ++i) {
    if (i != axis) rest.push_back(shape[i]);
  }
  return rest.rank() == 0 ? Shape{1} : rest;
}

}  // namespace opperf
