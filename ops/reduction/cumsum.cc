#include "ops/common/copy.h"
#include "ops/common/plain_groups.h"
#include "ops/common/widen.h"
#include "ops/reduction/params.h"
#include "ops/reduction/scan.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

void infer_cumsum(Inference& inference) {
  const auto& p = inference.params<CumsumParams>();
  const Shape result = p.axis ? inference.shape(0) : Shape{inference.shape(0).size()};
  p.axis_in(result);
  const DType dtype = p.dtype.value_or(inference.dtype());
  if (!kNumbers.contains(dtype)) fail("dtype is ", dtype, ", but must be one of ", kNumbers);
  inference.output(result, dtype);
}

Positions batched(const Plan& plan) {
  return plan.params.as<CumsumParams>().axis_in(plan.out[0].shape) > 0 ? Positions{0} : Positions{};
}

/// Calls `body(first, step, length)` for each line of elements along the axis.
void for_each_line(const Call& call, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  const Shape& shape = call.out[0].shape;
  const int axis = call.params<CumsumParams>().axis_in(shape);
  const int64_t step = shape.size(axis + 1, shape.rank());
  Shape kept = shape;
  kept[axis] = 1;
  for_each_group(shape, kept,
                 [&](const PlainGroup& line) { body(*line.begin(), step, line.size()); });
}

void plain_cumsum(Call& call) {
  const std::optional<DType> dtype = call.params<CumsumParams>().dtype;
  const bool truncates = dtype && !is_floating(*dtype);
  const double* x = call.in[0].as<double>();
  auto* y = call.out[0].as<double>();
  for_each_line(call, [&](int64_t first, int64_t step, int64_t length) {
    CompensatedSum sum;
    for (int64_t i = first; i < first + length * step; i += step) {
      sum.add(truncates ? std::trunc(x[i]) : x[i]);
      y[i] = sum.value();
    }
  });
}

void integer_forward(Call& call) {
  const int64_t* x = call.in[0].as<int64_t>();
  auto* y = call.out[0].as<int64_t>();
  for_each_line(call, [&](int64_t first, int64_t step, int64_t length) {
    int64_t sum = 0;
    for (int64_t i = first; i < first + length * step; i += step) y[i] = sum += x[i];
  });
}

void plain_cumsum_gradient(Call& call) {
  const double* g = call.out_grad[0].as<double>();
  auto* dx = call.in_grad[0].as<double>();
  for_each_line(call, [&](int64_t first, int64_t step, int64_t length) {
    CompensatedSum sum;
    for (int64_t i = first + (length - 1) * step; i >= first; i -= step) {
      sum.add(g[i]);
      dx[i] = sum.value();
    }
  });
}

bool tuned(Call& call) {
  const Shape& shape = call.out[0].shape;
  const int axis = call.params<CumsumParams>().axis_in(shape);
  const Tensor& from = call.is_backward ? call.out_grad[0] : call.in[0];
  const Tensor& to = call.is_backward ? call.in_grad[0] : call.out[0];
  if (shape[axis] == 1) {
    call.impl = copy_tensor(from, to);
  } else {
    scan(call, {from, to, shape.size(0, axis), shape[axis], shape.size(axis + 1, shape.rank()),
                call.is_backward});
  }
  return true;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(Op("cumsum", "reduction", "The running sum along an axis.")
                   .params<CumsumParams>()
                   .input({.name = "a", .help = "The terms."})
                   .dtypes(kNumbers)
                   .shape_class("reduction")
                   .infer(infer_cumsum)
                   .batched_if(batched)
                   .on_gpu()
                   .kernel(cpu_kernel({.plain = plain_cumsum,
                                       .tuned = tuned,
                                       .integer = integer_forward,
                                       .as_stored = AsStored{{0}, {0}}}))
                   .flops(flops_per_input(1))
                   .accuracy(Accuracy::linear(16))
                   .gradient({.kernel = mapping_kernel(plain_cumsum_gradient, tuned),
                              .flops = flops_per_input(1),
                              .accuracy = Accuracy::linear(16)}));
}

}  // namespace opperf
