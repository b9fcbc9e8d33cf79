// Operators that index several axes, with coordinates that lie along the first axis of a tensor.
#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/spelled.h"
#include "ops/indexing/declare.h"
#include "ops/indexing/index_loops.h"
#include "ops/indexing/params.h"
#include "ops/indexing/rows.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

using Extents = Shape (*)(const Plan&);

InputSpec coordinate_input(const char* name, size_t position, Extents extents) {
  const auto domain = [=](const Plan& plan) {
    const Shape all = extents(plan);
    return index_domain(*std::max_element(all.begin(), all.end()), plan.in[position].dtype);
  };
  const auto fold = [=](const Plan& plan, std::span<double> values) {
    const Shape all = extents(plan);
    const size_t count = values.size() / all.rank();
    for (int axis = 0; axis < all.rank(); ++axis) {
      const int64_t extent = std::max<int64_t>(all[axis], 1);
      for (double& value : values.subspan(axis * count, count)) {
        value = static_cast<double>(static_cast<int64_t>(value) % extent);
      }
    }
  };
  return {.name = name,
          .help = "Coordinates, along its first axis.",
          .domain_for = domain,
          .shaping = {"each within its own axis", fold}};
}

/// What the indices, which are input 1, gather from `table`.
Shape list_shape(const Inference& x, const Shape& table) {
  x.require_rank(1, 2);
  const Shape& indices = x.shape(1);
  if (indices[0] < 1 || indices[0] > table.rank()) {
    fail("indices has shape ", indices, ", but its first axis must hold 1 to ", table.rank(),
         " coordinates for an array of shape ", table);
  }
  if (indices.size() > 0 && indexed_axes(table, indices).size() == 0) {
    fail("an array of shape ", table, " has nothing to index");
  }
  Shape list(std::span(indices.begin() + 1, indices.end()));
  for (auto axis = static_cast<int>(indices[0]); axis < table.rank(); ++axis) {
    list.push_back(table[axis]);
  }
  return list;
}

Rows rows_of(Call& call, const Shape& table, std::string_view name) {
  const Tensor& indices = call.in[1];
  const Shape axes = indexed_axes(table, indices.shape);
  return {{1, axes.size(), table.size(axes.rank(), table.rank())},
          std::span(read_coordinates(call, indices, name, axes, OutOfRange::from_end),
                    indices.size() / axes.rank())};
}

void infer_gather(Inference& x) {
  x.require_rank(0, 1);
  x.suggest(1, {1, x.shape(0)[0]});
  x.output(list_shape(x, x.shape(0)));
}

void gather(Call& call) {
  const Rows rows = rows_of(call, call.in[0].shape, "the indices of gather_nd");
  if (call.is_backward) return sum_rows(call, rows, call.out_grad[0], call.in_grad[0]);
  gather_rows(call, rows, call.in[0], call.out[0]);
}

/// The indices that move the longest rows that the shapes allow.
Shape likely_indices(const Shape& list, const Shape& table) {
  int shared = 0;
  while (shared + 1 < std::min(list.rank(), table.rank()) &&
         list[list.rank() - 1 - shared] == table[table.rank() - 1 - shared]) {
    ++shared;
  }
  Shape indices = {table.rank() - shared};
  for (int axis = 0; axis < list.rank() - shared; ++axis) indices.push_back(list[axis]);
  return indices;
}

void infer_scatter(Inference& x) {
  const Shape table(x.params<ScatterParams>().shape);
  table.validate();
  if (table.rank() == 0) fail("shape is (), but needs at least one axis");
  if (!x.knows_shape(1)) x.suggest(1, likely_indices(x.shape(0), table));
  const Shape list = list_shape(x, table);
  if (!x.knows_shape(0)) x.expect_shape(0, list);
  if (x.shape(0) != list) {
    fail("data has shape ", x.shape(0), ", but indices ", x.shape(1), " with shape=", table,
         " needs ", list);
  }
  x.output(table);
}

void scatter(Call& call) {
  const Rows rows = rows_of(call, call.out[0].shape, "the indices of scatter_nd");
  if (!call.is_backward) return scatter_rows(call, rows, call.in[0], call.out[0]);
  forget_overwritten(call, rows);
  gather_rows(call, rows, call.out_grad[0], call.in_grad[0]);
}

/// The extents that generated values stay within.
Shape drawn_extents(const Plan& plan) {
  Shape extents = ravel_extents(plan.params, plan.out[0].dtype);
  if (plan.params.as<RavelParams>().shape.value_or(Tuple{0})[0] == -1) {
    extents[0] = std::min<int64_t>(extents[0], 1024);
  }
  return extents;
}

/// The `shape` parameter, with 1 for an open first axis.
Shape least_extents(const Params& params) {
  const std::optional<Tuple>& given = params.as<RavelParams>().shape;
  if (!given || given->empty()) fail("shape must be given, with at least one axis");
  Shape extents(*given);
  if (extents[0] == -1) extents[0] = 1;
  int64_t room = INT64_MAX;
  for (const int64_t extent : extents) {
    if (extent < 1)
      fail("shape is ", spelled(*given), ", but its sizes must be positive, or the first -1");
    room /= extent;
    if (room == 0) fail("shape ", spelled(*given), " has more elements than int64 counts");
  }
  return extents;
}

void infer_ravel(Inference& x) {
  const Shape extents = least_extents(x.params());
  x.require_rank(0, 2);
  const Shape& shape = x.shape(0);
  if (shape[0] != extents.rank()) {
    fail("data has shape ", shape, ", but its first axis must hold the ", extents.rank(),
         " coordinates that the parameter shape calls for");
  }
  x.output(lines_along(shape, 0), dtype_for_indices(x.dtype(), extents.size() - 1));
}

/// Writes the `axes` digits of each position, `pitch` apart. One axis leaves it whole.
template <class T>
void write_digits(std::span<const int64_t> positions, std::span<const int64_t> axes, int64_t first,
                  int64_t pitch, const Tensor& out) {
  constexpr int64_t kBlock = 1024;
  constexpr DType kDType = sizeof(T) == 4 ? DType::int32 : DType::int64;
  T rests[kBlock];
  T digits[kBlock];
  for (int64_t start = 0; start < std::ssize(positions); start += kBlock) {
    const int64_t count = std::min(kBlock, std::ssize(positions) - start);
    for (int64_t i = 0; i < count; ++i) rests[i] = static_cast<T>(positions[start + i]);
    for (int64_t axis = std::ssize(axes) - 1; axis >= 0; --axis) {
      if (axis > 0) take_digits(std::span(rests, count), static_cast<T>(axes[axis]), digits);
      convert_fast(axis > 0 ? digits : rests, kDType,
                   out.as<char>() + (axis * pitch + first + start) * size_of(out.dtype), out.dtype,
                   count);
    }
  }
}

/// Writes the output, in int32 where that holds all positions, since that vectorises. The reference
/// keeps to int64.
UsePositions digit_writer(Call& call, const Shape& axes) {
  const bool is_narrow = !call.is_reference && axes.size() <= INT32_MAX;
  call.impl = is_narrow ? "int32" : "int64";
  const auto write = is_narrow ? write_digits<int32_t> : write_digits<int64_t>;
  return [&out = call.out[0], axes, write](int64_t first, std::span<int64_t> positions) {
    write(positions, {axes.begin(), axes.end()}, first, out.size() / axes.rank(), out);
  };
}

void ravel(Call& call) {
  const Shape extents = ravel_extents(call.params(), call.out[0].dtype);
  stream_coordinates(call.in[0], "the data of ravel_multi_index", extents, OutOfRange::raise,
                     digit_writer(call, {extents.size()}));
}

void infer_unravel(Inference& x) {
  const Shape extents = least_extents(x.params());
  Shape result = {extents.rank()};
  for (const int64_t extent : x.shape(0)) result.push_back(extent);
  x.output(result,
           dtype_for_indices(x.dtype(), *std::max_element(extents.begin(), extents.end()) - 1));
}

void unravel(Call& call) {
  const Shape extents = ravel_extents(call.params(), call.out[0].dtype);
  stream_indices(call.in[0], "the data of unravel_index", extents.size(), OutOfRange::raise,
                 digit_writer(call, extents));
}

InputSpec nd_indices(Extents extents) {
  InputSpec indices = coordinate_input("indices", 1, extents);
  indices.help += " Negative ones count from the end.";
  indices.dtype = DType::int64;
  indices.differentiable = false;
  return indices;
}

}  // namespace

Shape ravel_extents(const Params& params, DType dtype) {
  Shape extents = least_extents(params);
  if (params.as<RavelParams>().shape->front() == -1)
    extents[0] = std::max<int64_t>(largest_index(dtype) / extents.size(), 1);
  return extents;
}

OPPERF_OPERATORS(registry) {
  registry.add(exact_op("gather_nd", "indexing", "The elements or slices at given coordinates.")
                   .differs("Negative coordinates count from the end in the gradient too.")
                   .input({.name = "data", .help = "The source."})
                   .input(nd_indices([](const Plan& plan) {
                     return indexed_axes(plan.in[0].shape, plan.in[1].shape);
                   }))
                   .infer(infer_gather)
                   .picks_from(0)
                   .kernel(gather)
                   .gradient({.kernel = gather,
                              .reads = {.inputs = {1}},
                              .flops = flops_per_output(1),
                              .accuracy = Accuracy::linear(4)}));
  registry.add(
      exact_op("scatter_nd", "indexing", "Zeros, with elements or slices at given coordinates.")
          .differs("Where coordinates repeat, the last always wins, and only it gets a gradient.")
          .differs("A coordinate outside the output is an error.")
          .params<ScatterParams>()
          .input({.name = "data", .help = "The values to place."})
          .input(nd_indices(
              [](const Plan& plan) { return indexed_axes(plan.out[0].shape, plan.in[1].shape); }))
          .infer(infer_scatter)
          .kernel(scatter)
          .gradient({.kernel = scatter, .reads = {.inputs = {1}}, .accuracy = Accuracy::exact()}));

  const char* outside = "An index outside the shape is an error, as in NumPy.";
  registry.add(
      exact_op("ravel_multi_index", "indexing", "Turns coordinates into row-major positions.")
          .differs(kWiderIndices)
          .alias("_ravel_multi_index")
          .differs(outside)
          .params<RavelParams>()
          .input(coordinate_input("data", 0, drawn_extents))
          .dtypes(kNumbers)
          .infer(infer_ravel)
          .kernel(ravel)
          .flops(flops_per_input(2))
          .gradient(cpu_zero_gradient()));
  registry.add(exact_op("unravel_index", "indexing",
                        "Turns row-major positions into coordinates along a new first axis.")
                   .alias("_unravel_index")
                   .differs(outside)
                   .differs(kWiderIndices)
                   .differs("The data may have several axes, which MXNet reads wrongly.")
                   .params<RavelParams>()
                   .input({.name = "data",
                           .help = "The positions.",
                           .domain_for =
                               [](const Plan& plan) {
                                 return index_domain(drawn_extents(plan).size(), plan.dtype());
                               }})
                   .dtypes(kNumbers)
                   .infer(infer_unravel)
                   .kernel(unravel)
                   .flops(flops_per_output(2))
                   .gradient(cpu_zero_gradient()));
}

}  // namespace opperf
