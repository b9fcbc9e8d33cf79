#include "ops/shape/declare.h"

#include <algorithm>

#include "ops/common/copy.h"
#include "ops/shape/gpu_mover.h"

namespace opperf {
namespace {

void select_backward(Call& call, Selection selection) {
  if (!start_backward(call)) return;
  const Tensor& from = call.out_grad[0];
  const Tensor& to = call.in_grad[0];
  if (from.size() < to.size()) fill_view(call, 0, View(to));
  if (from.size() > 0) sum_into_view(call, from, selection(call, to));
}

}  // namespace

Op moving_op(const char* name, const char* help, const char* category, InputSpec input) {
  Op op(name, category, help);
  op.input(std::move(input)).stores_any_dtype().accuracy(Accuracy::exact(), Accuracy::exact());
  return op.on_gpu();
}

Op selecting_op(const char* name, const char* help, Selection selection, const char* input) {
  return moving_op(name, help, "shape", {.name = input, .help = "The input."})
      .kernel([selection](Call& call) {
        const View view = selection(call, call.in[0]);
        copy_view(call, view, View(call.out[0], view));
      })
      .gradient({.kernel = [selection](Call& call) { select_backward(call, selection); },
                 .accuracy = Accuracy::exact()});
}

Op repeating_op(const char* name, const char* help, Selection selection, const char* input) {
  Op op = selecting_op(name, help, selection, input);
  op.def().gradient.accuracy = Accuracy::linear(16);
  op.def().gradient.flops = flops_per_output(1);
  return op;
}

InputSpec shape_input(const char* name, const char* help) {
  return {.name = name, .help = help, .shape_only = true};
}

bool start_backward(Call& call) {
  call.impl = "memset";
  for (const Tensor& gradient : call.in_grad.subspan(1)) {
    if (!gradient) continue;
    GpuMover::of(call) != nullptr ? fill_view(call, 0, View(gradient)) : zero_tensor(gradient);
  }
  return static_cast<bool>(call.in_grad[0]);
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size of ", a, " times ", b, " is too large");
  return product;
}

Shape with_axis(const Shape& shape, int axis, int64_t extent) {
  Tuple extents(shape.begin(), shape.end());
  extents.insert(extents.begin() + axis, extent);
  return Shape(extents);
}

Shape without_axis(const Shape& shape, int axis) {
  Tuple extents(shape.begin(), shape.end());
  extents.erase(extents.begin() + axis);
  return Shape(extents);
}

int new_axis(const Shape& shape, int64_t axis) {
  const int places = shape.rank() + 1;
  if (axis < -places || axis >= places) {
    fail("axis ", axis, " is out of range for a new axis in shape ", shape);
  }
  return static_cast<int>(axis < 0 ? axis + places : axis);
}

Tuple distinct_axes(const Shape& shape, const Tuple& axes) {
  Tuple resolved;
  resolved.reserve(axes.size());
  for (const int64_t given : axes) {
    const int axis = shape.axis(given);
    if (std::find(resolved.begin(), resolved.end(), axis) != resolved.end()) {
      fail("axis ", axis, " is named twice in ", spelled(axes));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

Op quantized_op(const OpDef& like) {
  Op op("quantized_" + like.name, like.category,
        cat("As ", like.name, ", on 8-bit integers whose range is passed on."), like);
  op.def().differences.clear();
  op.def().inputs[0].domain = Domain::uniform(0, 127);
  op.input({.name = "min_data",
            .help = "The value that the lowest integer stands for.",
            .domain = Domain::uniform(-4, -1),
            .dtype = DType::float32})
      .input({.name = "max_data",
              .help = "The value that the highest integer stands for.",
              .domain = Domain::uniform(1, 4),
              .dtype = DType::float32})
      .outputs({{"output"}, {"min_output"}, {"max_output"}})
      .dtypes({DType::int8, DType::uint8})
      .on_gpu()
      .infer([infer = like.infer](Inference& x) {
        infer(x);
        for (size_t bound = 1; bound <= 2; ++bound) {
          x.expect_shape(bound, {1});
          x.expect_dtype(bound, DType::float32);
          x.output({1}, DType::float32);
        }
      })
      .kernel([kernel = like.kernel](Call& call) {
        call.impl = "memcpy";
        for (size_t bound = 1; bound <= 2; ++bound) {
          if (const GpuMover* gpu = GpuMover::of(call)) {
            gpu->copy(call, View(call.in[bound]), View(call.out[bound]));
          } else {
            copy_tensor(call.in[bound], call.out[bound]);
          }
        }
        kernel(call);
      })
      .gradient({.kernel = [](Call& call) { start_backward(call); },
                 .reads = {.out_grads = false},
                 .accuracy = Accuracy::exact()});
  return op;
}

}  // namespace opperf
