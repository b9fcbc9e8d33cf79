// The indexing operators, as gathers and scatters between a table and a list; see rows.h.
#include "ops/cuda/indexer.h"
#include "ops/cuda/kernel.h"
#include "ops/cuda/tensors.h"
#include "ops/indexing/indices_gpu.h"
#include "ops/indexing/params.h"

namespace opperf::gpu {
namespace {

struct Links {
  AroundAxis table;
  IndexReader positions;
};

/// The largest word that the rows of both tensors are made of.
int word_size(int64_t row_bytes, const Tensor& a, const Tensor& b = {}) {
  const uint64_t bits = static_cast<uint64_t>(row_bytes) | reinterpret_cast<uintptr_t>(a.data) |
                        reinterpret_cast<uintptr_t>(b.data) | 16U;
  return 1 << std::countr_zero(bits);
}

/// Where the table holds each element of the list, for rows of `width` elements.
struct TableOffset {
  TableOffset(const Links& links, int64_t row_width)
      : positions(links.positions),
        extent(links.table.extent),
        count(links.positions.count()),
        width(row_width) {}

  __device__ int64_t operator()(int64_t i) const {
    const auto [row, column] = width.split(i);
    const auto [outer, j] = count.split(row);
    const int64_t position = positions(j);
    return position == kNoIndex ? kNoIndex : (outer * extent + position) * width.value() + column;
  }

  IndexReader positions;
  int64_t extent;
  Divisor count;
  Divisor width;
};

void gather_rows(Call& call, const Links& links, const Tensor& table, const Tensor& list) {
  const int64_t row_bytes = links.table.inner * size_of(list.dtype);
  const int size = word_size(row_bytes, table, list);
  const TableOffset offset_of(links, row_bytes / size);
  const Words from{table.data, size};
  const Words to{list.data, size};
  for_each(call, list.bytes() / size, [=] __device__(int64_t i) {
    const int64_t offset = offset_of(i);
    to.set_wide(i, offset == kNoIndex ? ulonglong2{} : from.get_wide(offset));
  });
  call.impl = "cuda:gather";
}

/// For positions that a kernel has worked out, each on the axis or `kNoIndex`.
Links links_of(const Tensor& positions, const AroundAxis& table) {
  return {table, {positions, "", {table.extent}, OutOfRange::skip}};
}

/// For each row of the table, the last of its rows in the list, or `kNoIndex`.
Tensor last_rows(Call& call, const Links& links) {
  const IndexReader positions = links.positions;
  const bool is_short = positions.count() <= INT32_MAX;
  const Tensor last = call.scratch({{links.table.extent}, is_short ? DType::int32 : DType::int64});
  void* rows = last.data;
  check(cudaMemsetAsync(rows, 0xff, last.bytes(), stream_of(call)), "clear memory");
  for_each(call, positions.count(), [=] __device__(int64_t j) {
    const int64_t position = positions(j);
    if (position == kNoIndex) return;
    if (is_short) {
      atomicMax(static_cast<int*>(rows) + position, static_cast<int>(j));
    } else {
      atomicMax(static_cast<long long*>(rows) + position, static_cast<long long>(j));
    }
  });
  return last;
}

/// Makes each row of the table the row of the list that `last` names.
void place_rows(Call& call, const Links& links, const Tensor& last, const Tensor& list,
                const Tensor& table) {
  const AroundAxis view = {links.table.outer, links.positions.count(), links.table.inner};
  gather_rows(call, links_of(last, view), list, table);
}

template <class T>
void add_rows(Call& call, const Links& links, const Tensor& list, T* sums) {
  const TableOffset offset_of(links, links.table.inner);
  const Elements from = list;
  for_each(call, list.size(), [=] __device__(int64_t i) {
    const T term = from.get<T>(i);
    const int64_t offset = offset_of(i);
    if (offset != kNoIndex) atomicAdd(sums + offset, term);
  });
}

void sum_staged(Call& call, const Links& links, const Tensor& list, const Tensor& table) {
  const bool is_double = table.dtype == DType::float64;
  const Tensor sums = staged(call, table, is_double ? DType::float64 : DType::float32);
  zero(call, sums);
  is_double ? add_rows(call, links, list, sums.as<double>())
            : add_rows(call, links, list, sums.as<float>());
  deliver(call, sums, table);
}

/// Sums each row of the table in the place of its last row in the list, so that the float32 stage
/// is only as large as the list.
void sum_compactly(Call& call, const Links& links, const Tensor& list, const Tensor& table) {
  const IndexReader positions = links.positions;
  const Tensor last = last_rows(call, links);
  const Tensor homes = call.scratch({{positions.count()}, last.dtype});
  gather_rows(call, {{1, links.table.extent, 1}, positions}, last, homes);
  const Tensor sums = call.scratch(list);
  sum_staged(call, links_of(homes, {links.table.outer, positions.count(), links.table.inner}), list,
             sums);
  place_rows(call, links, last, sums, table);
}

void sum_rows(Call& call, const Links& links, const Tensor& list, const Tensor& table) {
  if (list.size() == 0) return zero(call, table);
  const bool is_mostly_zero = links.positions.count() <= links.table.extent / 4;
  if (is_half(table.dtype) && is_mostly_zero && links.table.inner >= 8) {
    sum_compactly(call, links, list, table);
  } else {
    sum_staged(call, links, list, table);
  }
  call.impl = "cuda:atomic add";
}

/// Either pass of a look-up in the input `table`.
void look_up(Call& call, size_t table, const Links& links) {
  if (call.is_backward) return sum_rows(call, links, call.out_grad[0], call.in_grad[table]);
  gather_rows(call, links, call.in[table], call.out[0]);
}

void take(Call& call) {
  const auto& p = call.params<TakeParams>();
  const AroundAxis view = around_axis(call.in[0].shape, call.in[0].shape.axis(p.axis));
  look_up(call, 0, {view, {call.in[1], "the indices of take", {view.extent}, p.mode}});
}

void embed(Call& call) {
  const AroundAxis view = around_axis(call.in[1].shape, 0);
  look_up(call, 1, {view, {call.in[0], "the data of Embedding", {view.extent}, OutOfRange::clip}});
}

Links coordinates_in(const Call& call, const Shape& table, std::string_view name) {
  const Shape axes = indexed_axes(table, call.in[1].shape);
  return {{1, axes.size(), table.size(axes.rank(), table.rank())},
          {call.in[1], name, axes, OutOfRange::from_end}};
}

void gather_nd(Call& call) {
  look_up(call, 0, coordinates_in(call, call.in[0].shape, "the indices of gather_nd"));
}

void scatter_nd(Call& call) {
  const Links links = coordinates_in(call, call.out[0].shape, "the indices of scatter_nd");
  const Tensor last = last_rows(call, links);
  if (!call.is_backward) return place_rows(call, links, last, call.in[0], call.out[0]);
  const IndexReader positions = links.positions;
  const IndexReader winners = links_of(last, {1, positions.count(), 1}).positions;
  const Tensor survivors = call.scratch({{positions.count()}, DType::int64});
  auto* rows = survivors.as<int64_t>();
  for_each(call, positions.count(), [=] __device__(int64_t j) {
    const int64_t position = positions(j);
    rows[j] = position != kNoIndex && winners(position) == j ? position : kNoIndex;
  });
  gather_rows(call, links_of(survivors, links.table), call.out_grad[0], call.in_grad[0]);
}

enum class Way : uint8_t { to_list, to_table };

/// Moves one element of each line along the axis.
void move_chosen(Call& call, const Tensor& table, int axis, const Tensor& indices,
                 std::string_view name, OutOfRange rule, Way way, const Tensor& list) {
  const AroundAxis view = around_axis(table.shape, axis);
  const IndexReader positions(indices, name, {view.extent}, rule);
  const Divisor inner = view.inner;
  const Words lines = Words::of(table);
  const Words chosen = Words::of(list);
  for_each(call, list.size(), [=] __device__(int64_t j) {
    const Divisor::Parts at = inner.split(j);
    const int64_t position = positions(j);
    if (position == kNoIndex) return;
    const int64_t offset = (at.quotient * view.extent + position) * view.inner + at.remainder;
    way == Way::to_list ? chosen.set(j, lines.get(offset)) : lines.set(offset, chosen.get(j));
  });
  call.impl = way == Way::to_list ? "cuda:gather" : "cuda:scatter";
}

void pick(Call& call) {
  const auto& p = call.params<PickParams>();
  const bool back = call.is_backward;
  if (back) zero(call, call.in_grad[0]);
  move_chosen(call, back ? call.in_grad[0] : call.in[0], p.axis_in(call.in[0].shape), call.in[1],
              "the index of pick", p.mode, back ? Way::to_table : Way::to_list,
              back ? call.out_grad[0] : call.out[0]);
}

void batch_take(Call& call) {
  move_chosen(call, call.in[0], call.in[0].shape.rank() - 1, call.in[1],
              "the indices of batch_take", OutOfRange::clip, Way::to_list, call.out[0]);
}

void fill_element(Call& call) {
  copy(call, call.in[0], call.out[0]);
  move_chosen(call, call.out[0], 1, call.in[2], "the rhs of fill_element_0index", OutOfRange::raise,
              Way::to_table, call.in[1]);
}

uint64_t bits_of(double value, DType dtype) {
  uint64_t bits = 0;
  convert(&value, DType::float64, &bits, dtype, 1);
  return bits;
}

/// Each thread writes a word of `off_value`, in which it may turn one element into `on_value`.
void one_hot(Call& call) {
  const auto& p = call.params<OneHotParams>();
  const Tensor& out = call.out[0];
  const int64_t element = size_of(out.dtype);
  const IndexReader hot(call.in[0], "indices", {p.depth}, OutOfRange::skip);
  const Words to{out.data, word_size(p.depth * element, out)};
  const Divisor width = p.depth * element / to.size;
  uint64_t off = bits_of(p.off_value.real, out.dtype);
  const uint64_t change = off ^ bits_of(p.on_value.real, out.dtype);
  for (int64_t bytes = element; bytes < 8; bytes *= 2) off |= off << 8 * bytes;
  for_each(call, out.bytes() / to.size, [=] __device__(int64_t i) {
    const Divisor::Parts at = width.split(i);
    const int64_t byte = hot(at.quotient) * element - at.remainder * to.size;
    const uint64_t mark = byte >= 0 && byte < to.size ? change << 8 * (byte & 7) : 0;
    to.set_wide(i, {byte < 8 ? off ^ mark : off, byte < 8 ? off : off ^ mark});
  });
  call.impl = "cuda:fill";
}

void ravel(Call& call) {
  const IndexReader positions(call.in[0], "the data of ravel_multi_index",
                              ravel_extents(call.params(), call.out[0].dtype), OutOfRange::raise);
  const Elements out = call.out[0];
  for_each(call, positions.count(), [=] __device__(int64_t j) { out.set(j, positions(j)); });
  call.impl = "cuda:int64";
}

void unravel(Call& call) {
  const Shape extents = ravel_extents(call.params(), call.out[0].dtype);
  const IndexReader positions(call.in[0], "the data of unravel_index", {extents.size()},
                              OutOfRange::raise);
  std::array<Divisor, Shape::kMaxRank> bases;
  std::copy(extents.begin(), extents.end(), bases.begin());
  const int rank = extents.rank();
  const int64_t count = positions.count();
  const Elements out = call.out[0];
  for_each(call, count, [=] __device__(int64_t j) {
    int64_t rest = std::max<int64_t>(positions(j), 0);
#pragma unroll 1
    for (int axis = rank - 1; axis > 0; --axis) {
      const Divisor::Parts parts = bases[axis].split(rest);
      out.set(axis * count + j, parts.remainder);
      rest = parts.quotient;
    }
    out.set(j, rest);
  });
  call.impl = "cuda:int64";
}

void no_slope(Call& call) { zero(call, call.in_grad[0]); }

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  attach(registry, "take", take, take);
  attach(registry, "Embedding", embed, embed);
  attach(registry, "gather_nd", gather_nd, gather_nd);
  attach(registry, "scatter_nd", scatter_nd, scatter_nd);
  attach(registry, "pick", pick, pick);
  attach(registry, "batch_take", batch_take);
  attach(registry, "fill_element_0index", fill_element);
  attach(registry, "one_hot", one_hot, no_slope);
  attach(registry, "ravel_multi_index", ravel, no_slope);
  attach(registry, "unravel_index", unravel, no_slope);
}

}  // namespace opperf::gpu
