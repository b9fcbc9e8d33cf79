// Operators that index one axis.
#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/indexing/declare.h"
#include "ops/indexing/embedding.h"
#include "ops/indexing/params.h"
#include "ops/indexing/rows.h"
#include "runtime/convert.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

constexpr const char* kNanIndex = "An index that is NaN is an error.";

InputSpec index_input(const char* name, const char* help, size_t position,
                      int64_t (*extent)(const Plan&), DType dtype = DType::int64) {
  return {.name = name,
          .help = help,
          .domain_for =
              [=](const Plan& plan) { return index_domain(extent(plan), plan.in[position].dtype); },
          .dtype = dtype,
          .differentiable = false};
}

int64_t last_extent(const Plan& plan) { return plan.in[0].shape.back(); }

/// The indices are input 1.
void require_something_to_index(const Inference& x, int axis) {
  if (x.shape(0)[axis] > 0 || x.shape(1).size() == 0) return;
  fail(x.name(0), " has shape ", x.shape(0), ", so axis ", axis, " has nothing to index");
}

void infer_take(Inference& x) {
  const Shape& shape = x.shape(0);
  const int axis = shape.axis(x.params<TakeParams>().axis);
  x.suggest(1, {shape[axis]});
  require_something_to_index(x, axis);
  Shape result(std::span(shape.begin(), axis));
  for (const int64_t extent : x.shape(1)) result.push_back(extent);
  for (int i = axis + 1; i < shape.rank(); ++i) result.push_back(shape[i]);
  x.output(result);
}

/// Either pass of a look-up in the input `table`.
void look_up(Call& call, size_t table, int axis, std::string_view name, OutOfRange rule) {
  const Tensor& indices = call.in[1 - table];
  const AroundAxis view = around_axis(call.in[table].shape, axis);
  const Rows rows = {
      view, std::span(read_indices(call, indices, name, view.extent, rule), indices.size())};
  if (call.is_backward) return sum_rows(call, rows, call.out_grad[0], call.in_grad[table]);
  gather_rows(call, rows, call.in[table], call.out[0]);
}

void take(Call& call) {
  const auto& p = call.params<TakeParams>();
  look_up(call, 0, call.in[0].shape.axis(p.axis), "the indices of take", p.mode);
}

void infer_embedding(Inference& x) {
  const auto& p = x.params<EmbeddingParams>();
  x.suggest(0, DType::float32);
  x.suggest(1, p.dtype);
  Shape result = x.shape(0);
  x.expect_shape(1, {p.input_dim, p.output_dim},
                 cat("input_dim=", p.input_dim, " and output_dim=", p.output_dim));
  result.push_back(p.output_dim);
  x.output(result);
}

void embed(Call& call) { look_up(call, 1, 0, "the data of Embedding", OutOfRange::clip); }

enum class Into : uint8_t { list, table };

template <class T>
void move_block(AroundAxis view, int64_t first, std::span<int64_t> positions, T* table, T* list,
                Into into) {
  const int64_t count = std::ssize(positions);
  if (view.inner == 1) {
    for (int64_t j = 0; j < count; ++j) positions[j] += (first + j) * view.extent;
  } else {
    for_each_line(first, first + count, view.inner, [=](int64_t o, int64_t begin, int64_t end) {
      for (int64_t j = begin; j < end; ++j)
        positions[j - first] = (o * (view.extent - 1) + positions[j - first]) * view.inner + j;
    });
  }
  for (int64_t j = 0; j < count && into == Into::list; ++j) list[first + j] = table[positions[j]];
  for (int64_t j = 0; j < count && into == Into::table; ++j) table[positions[j]] = list[first + j];
}

/// Moves between the list and one element of each line of the table along the axis.
void move_chosen(const Tensor& table, int axis, const Tensor& indices, std::string_view name,
                 OutOfRange rule, const Tensor& list, Into into) {
  const AroundAxis view = around_axis(table.shape, axis);
  stream_indices(indices, name, view.extent, rule,
                 [&](int64_t first, std::span<int64_t> positions) {
                   visit_size(list.dtype, [&]<class T>(T) {
                     move_block(view, first, positions, table.as<T>(), list.as<T>(), into);
                   });
                 });
}

void infer_pick(Inference& x) {
  const auto& p = x.params<PickParams>();
  const int axis = p.axis_in(x.shape(0));
  const Shape lines = lines_along(x.shape(0), axis);
  Shape kept = x.shape(0);
  kept[axis] = 1;
  if (!x.knows_shape(1) || x.shape(1) != kept) x.expect_shape(1, lines, cat("axis=", axis));
  require_something_to_index(x, axis);
  x.output(p.keepdims ? kept : lines);
}

void pick(Call& call) {
  const auto& p = call.params<PickParams>();
  const bool is_backward = call.is_backward;
  call.impl = is_backward ? "memset" : "gather";
  if (is_backward) zero_tensor(call.in_grad[0]);
  move_chosen(is_backward ? call.in_grad[0] : call.in[0], p.axis_in(call.in[0].shape), call.in[1],
              "the index of pick", p.mode, is_backward ? call.out_grad[0] : call.out[0],
              is_backward ? Into::table : Into::list);
}

void infer_batch_take(Inference& x) {
  x.require_rank(0, 2);
  const int axis = x.shape(0).rank() - 1;
  const Shape lines = lines_along(x.shape(0), axis);
  x.suggest(1, DType::int32);
  if (!x.knows_shape(1) || x.shape(1).size() != lines.size()) x.expect_shape(1, lines);
  require_something_to_index(x, axis);
  x.output(x.shape(1));
}

void batch_take(Call& call) {
  call.impl = "gather";
  move_chosen(call.in[0], call.in[0].shape.rank() - 1, call.in[1], "the indices of batch_take",
              OutOfRange::clip, call.out[0], Into::list);
}

void infer_fill_element(Inference& x) {
  x.require_rank(0, 2, 2);
  x.expect(1, {x.shape(0)[0]});
  x.expect_shape(2, {x.shape(0)[0]});
  x.output(x.shape(0));
}

void fill_element(Call& call) {
  call.impl = copy_tensor(call.in[0], call.out[0]);
  move_chosen(call.out[0], 1, call.in[2], "the rhs of fill_element_0index", OutOfRange::raise,
              call.in[1], Into::table);
}

void infer_one_hot(Inference& x) {
  const auto& p = x.params<OneHotParams>();
  Shape result = x.shape(0);
  result.push_back(p.depth);
  for (const auto& [name, value] :
       {std::pair("on_value", p.on_value), {"off_value", p.off_value}}) {
    value.require_held(name, p.dtype);
    value.require_unrounded(name, p.dtype);
  }
  x.output(result, p.dtype);
}

void one_hot(Call& call) {
  const auto& p = call.params<OneHotParams>();
  const int64_t* hot = read_indices(call, call.in[0], "indices", p.depth, OutOfRange::skip);
  const Tensor& out = call.out[0];
  call.impl = "fill";
  parallel_for(out.size(), 2 * kGrain, [&](int64_t begin, int64_t end) {
    visit_dtype(out.dtype, [&]<class T>(T) {
      const T on = convert_value<T>(p.on_value.real);
      std::fill(out.as<T>() + begin, out.as<T>() + end, convert_value<T>(p.off_value.real));
      for (int64_t row = begin / p.depth; row * p.depth < end; ++row) {
        const int64_t i = row * p.depth + hot[row];
        if (hot[row] != kNoIndex && i >= begin && i < end) out.as<T>()[i] = on;
      }
    });
  });
}

Gradient summed_gradient(Kernel kernel, int indices) {
  return {.kernel = std::move(kernel),
          .reads = {.inputs = {indices}},
          .flops = flops_per_output(1),
          .accuracy = Accuracy::linear(4)};
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(exact_op("take", "indexing", "The slices along an axis that the indices name.")
                   .differs(kNanIndex)
                   .params<TakeParams>()
                   .input({.name = "a", .help = "The source."})
                   .input(index_input("indices", "Their axes replace the indexed one.", 1,
                                      [](const Plan& plan) {
                                        const Shape& shape = plan.in[0].shape;
                                        return shape[shape.axis(plan.params.as<TakeParams>().axis)];
                                      }))
                   .infer(infer_take)
                   .picks_from(0)
                   .kernel(take)
                   .gradient(summed_gradient(take, 1)));
  registry.add(exact_op("Embedding", "nn", "Replaces each index by that row of the weight.")
                   .differs(kNanIndex)
                   .params<EmbeddingParams>()
                   .input(index_input("data", "Row numbers, which are clipped.", 0,
                                      [](const Plan& plan) { return plan.in[1].shape[0]; }))
                   .input({.name = "weight", .help = "input_dim x output_dim."})
                   .led_by(1)
                   .dtype_param("dtype")
                   .infer(infer_embedding)
                   .picks_from(1)
                   .kernel(embed)
                   .gradient(summed_gradient(embed, 0)));
  registry.add(
      exact_op("pick", "indexing", "One element of each line along an axis.")
          .alias("choose_element_0index")
          .differs(kNanIndex)
          .params<PickParams>()
          .input({.name = "data", .help = "The source."})
          .input(index_input("index", "One for each line.", 1,
                             [](const Plan& plan) {
                               const Shape& shape = plan.in[0].shape;
                               return shape[plan.params.as<PickParams>().axis_in(shape)];
                             }))
          .infer(infer_pick)
          .picks_from(0)
          .kernel(pick)
          .gradient({.kernel = pick, .reads = {.inputs = {1}}, .accuracy = Accuracy::exact()}));
  registry.add(exact_op("batch_take", "deprecated", "One element of each row; pick replaces it.")
                   .differs("With more than two axes it indexes the last, where MXNet reads "
                            "outside the array.")
                   .input({.name = "a", .help = "The source."})
                   .input(index_input("indices", "One for each row; they are clipped.", 1,
                                      last_extent, DType::int32))
                   .infer(infer_batch_take)
                   .picks_from(0)
                   .kernel(batch_take));
  registry.add(
      exact_op("fill_element_0index", "indexing", "A copy with one element of each row replaced.")
          .differs("An index outside the row is an error.")
          .input({.name = "lhs", .help = "A matrix."})
          .input({.name = "mhs", .help = "The new value for each row."})
          .input(index_input("rhs", "Its column.", 2, last_extent))
          .infer(infer_fill_element)
          .kernel(fill_element));
  InputSpec hot = index_input("indices", "One outside the new axis gives only off_value.", 0,
                              [](const Plan& plan) { return plan.out[0].shape.back(); });
  hot.dtype.reset();
  hot.differentiable = true;
  registry.add(exact_op("one_hot", "indexing", "Marks each index on a new last axis.")
                   .params<OneHotParams>()
                   .input(hot)
                   .infer(infer_one_hot)
                   .kernel(one_hot)
                   .gradient(cpu_zero_gradient()));
}

}  // namespace opperf
