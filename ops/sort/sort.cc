// sort, argsort and topk.
#include <algorithm>
#include <cmath>

#include "ops/indexing/declare.h"
#include "ops/sort/order.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

void infer(Inference& x, const Request& request) {
  const Shape& shape = x.shape(0);
  const AroundAxis lines = request.lines(shape);
  if (request.k > lines.extent) {
    fail("k is ", request.k, ", but data ", shape, " has only ", lines.extent, " to choose from");
  }
  if (request.shows_indices() && lines.extent - 1 > largest_index(request.dtype)) {
    fail("dtype is ", request.dtype, ", which cannot hold every index up to ", lines.extent - 1,
         "; use int64");
  }
  Shape result = request.axis ? shape : Shape{0};
  result[request.axis ? shape.axis(*request.axis) : 0] = request.count(lines);
  if (request.ret_typ == Returns::mask) return x.output(shape);
  if (request.has_values()) x.output(result);
  const DType narrowest = lines.extent > INT32_MAX ? DType::int64 : DType::int32;
  x.output(result, request.shows_indices() ? request.dtype : narrowest);
}

void forward(Call& call, const Request& request) {
  const Ordering job = ordering_of(call, request);
  zero_tensor(job.mask);
  if (call.is_reference || !order_tuned(call, job)) order_plain(call, job);
}

template <class T>
void put_back(AroundAxis lines, int64_t k, int64_t first, std::span<const int64_t> positions,
              const T* from, T* to) {
  const int64_t inner = lines.inner;
  const int64_t last = first + std::ssize(positions);
  if (inner == 1) {
    return for_each_line(first, last, k, [=](int64_t o, int64_t begin, int64_t end) {
      T* line = to + o * lines.extent;
      for (int64_t j = begin; j < end; ++j) line[positions[j - first]] = from[j];
    });
  }
  for_each_line(first, last, inner, [=](int64_t row, int64_t begin, int64_t end) {
    const int64_t shift = (row / k * lines.extent - row) * inner;
    for (int64_t j = begin; j < end; ++j) to[shift + positions[j - first] * inner + j] = from[j];
  });
}

void backward(Call& call, const Request& request) {
  const Tensor& gradient = call.in_grad[0];
  const AroundAxis lines = request.lines(gradient.shape);
  const int64_t k = request.count(lines);
  call.impl = request.has_values() ? "scatter" : "memset";
  if (!request.has_values() || k < lines.extent) zero_tensor(gradient);
  if (!request.has_values()) return;
  stream_indices(call.out[1], "the sorted indices", lines.extent, OutOfRange::raise,
                 [&](int64_t first, std::span<int64_t> positions) {
                   visit_size(gradient.dtype, [&]<class T>(T) {
                     put_back(lines, k, first, positions, call.out_grad[0].as<T>(),
                              gradient.as<T>());
                   });
                 });
}

using RequestOf = const Request& (*)(const Params&);

template <class P>
const Request& request_of(const Params& params) {
  return params.as<P>();
}

Op ordering_op(const char* name, const char* help, RequestOf request) {
  const auto comparisons = [=](const Plan& plan) {
    const int64_t k = request(plan.params).count(request(plan.params).lines(plan.in[0].shape));
    return static_cast<double>(plan.in[0].size()) * std::log2(std::max<int64_t>(k, 2));
  };
  const auto reads = [=](const Params& params) {
    return request(params).has_values() ? Reads{.outputs = {1}} : Reads{.out_grads = false};
  };
  const auto shows = [=](const Params& params) { return request(params).shows_indices(); };
  return exact_op(name, "sort", help)
      .differs("NaN is ordered above every number, where MXNet leaves its line unsorted.")
      .input({.name = "data", .help = "The values. Equal ones keep their order."})
      .outputs({{"output"}, {.name = "indices", .differentiable = false, .visible = shows}})
      .output_count([=](const Params& params) { return request(params).has_values() ? 2 : 1; })
      .shape_class("reduction")
      .infer([=](Inference& x) { infer(x, request(x.params())); })
      .kernel([=](Call& call) { forward(call, request(call.params())); })
      .flops(comparisons)
      .gradient({.kernel = [=](Call& call) { backward(call, request(call.params())); },
                 .reads_for = reads,
                 .accuracy = Accuracy::exact()});
}

}  // namespace

OPPERF_OPERATORS(registry) {
  const char* narrow = "A dtype that cannot hold every index is an error.";
  registry.add(ordering_op("sort", "The values in order along an axis.", request_of<SortParams>)
                   .params<SortParams>());
  registry.add(ordering_op("argsort", "The indices that put the values in order along an axis.",
                           request_of<ArgsortParams>)
                   .differs(narrow)
                   .outputs({{"output"}})
                   .params<ArgsortParams>());
  registry.add(ordering_op("topk", "The k largest or smallest values along an axis, in order.",
                           request_of<TopkParams>)
                   .differs(narrow)
                   .params<TopkParams>());
}

}  // namespace opperf
