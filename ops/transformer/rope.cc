// The angles come as tables, as models keep them, so any positions and any scaling of the
// frequencies will do.
#include "ops/transformer/rope.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/common/broadcast.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf::rope {
namespace {

Shape rows_of(const Shape& shape) { return Shape(std::span(shape.begin(), shape.rank() - 1)); }

void infer(Inference& inference) {
  inference.require_rank(kInput, 2);
  const Shape& shape = inference.shape(kInput);
  inference.suggest(kCos, {shape[shape.rank() - 2], shape.back() / 2});
  inference.require_rank(kCos, 1);
  const Shape& angles = inference.shape(kCos);
  if (angles.back() > shape.back() / 2) {
    fail("cos has ", angles.back(), " angles to a row, but input ", shape, " has only ",
         shape.back() / 2, " pairs");
  }
  if (Shape both;
      !broadcast_shapes(rows_of(shape), rows_of(angles), both) || both != rows_of(shape)) {
    fail("cos has shape ", angles, ", whose rows do not broadcast to those of input ", shape);
  }
  inference.expect_dtype(kCos, inference.dtype());
  inference.suggest(kSin, angles);
  if (inference.shape(kSin) != angles) {
    fail("sin has shape ", inference.shape(kSin), ", but cos has ", angles);
  }
  inference.expect_dtype(kSin, inference.dtype());
  inference.output(shape);
}

/// Serves both passes.
template <class Array, class T>
void turn_rows(Call& call, void (*loop)(const Turn<Array, T>&)) {
  const auto array = [](const Tensor& tensor) -> Array {
    if constexpr (std::is_pointer_v<Array>) {
      return tensor.as<T>();
    } else {
      return tensor;
    }
  };
  const Tensor& from = call.is_backward ? call.out_grad[0] : call.in[kInput];
  const Tensor& to = call.is_backward ? call.in_grad[kInput] : call.out[0];
  const int64_t width = from.shape.back();
  const int64_t pairs = call.in[kCos].shape.back();
  const Strides tables = table_rows(call);
  const bool interleaved = call.params<Settings>().interleaved;
  parallel_for(from.size() / width, grain_for(width), [&](int64_t begin, int64_t end) {
    const Array source = array(from);
    const Array target = array(to);
    const T* cos = call.in[kCos].as<T>();
    const T* sin = call.in[kSin].as<T>();
    const T sign = call.is_backward ? -1 : 1;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t angles = tables.offset(row) * pairs;
      loop({source + row * width, cos + angles, sin + angles, target + row * width, pairs,
            interleaved, sign});
      if (2 * pairs == width) continue;
      const int64_t rest = row * width + 2 * pairs;
      std::memmove(to.address(rest), from.address(rest), (width - 2 * pairs) * size_of(to.dtype));
    }
  });
}

/// With `kTerms`, it gives the sizes of the terms in place of the results.
template <bool kTerms>
void plain_turn(const Turn<double*, double>& turn) {
  const auto term = [](double value) { return kTerms ? std::abs(value) : value; };
  for (int64_t i = 0; i < turn.pairs; ++i) {
    const int64_t first = turn.interleaved ? 2 * i : i;
    const int64_t second = turn.interleaved ? first + 1 : first + turn.pairs;
    const double sin = turn.sin[i] * turn.sign;
    turn.to[first] = term(turn.from[first] * turn.cos[i]) + term(-turn.from[second] * sin);
    turn.to[second] = term(turn.from[second] * turn.cos[i]) + term(turn.from[first] * sin);
  }
}

Op declaration() {
  const Kernel kernel = mapping_kernel(
      [](Call& call) { turn_rows(call, plain_turn<false>); },
      [](Call& call) {
        turn_rows(call, active_loop(call.dtype(), call.params<Settings>().interleaved));
        call.impl = simd::active_name();
        return true;
      });
  const Kernel terms = [](Call& call) { turn_rows(call, plain_turn<true>); };
  Op op("rope", "transformer",
        "Rotary position embedding: turns pairs of elements on the last axis by given angles.");
  op.familiar("rotary_embedding")
      .params<Settings>()
      .input({.name = "input", .help = "Any leading axes, then positions and depth."})
      .input({.name = "cos",
              .help = "Positions by angles, or any rows that broadcast to the input's. Elements "
                      "beyond twice the angles are copied.",
              .domain = Domain::uniform(-1, 1),
              .differentiable = false})
      .input({.name = "sin",
              .help = "The sines of the same angles.",
              .domain = Domain::uniform(-1, 1),
              .differentiable = false})
      .shape_class("attention")
      .infer(infer)
      .kernel(kernel)
      .on_gpu()
      .flops(flops_per_output(3))
      .accuracy(Accuracy::summed(1))
      .terms(terms)
      .gradient({.kernel = kernel,
                 .reads = {.inputs = {kCos, kSin}},
                 .flops = flops_per_output(3),
                 .accuracy = Accuracy::summed(1),
                 .terms = terms});
  return op;
}

}  // namespace

Strides table_rows(const Call& call) {
  return Strides::broadcast(rows_of(call.in[kCos].shape), rows_of(call.in[kInput].shape));
}

OPPERF_OPERATORS(registry) { registry.add(declaration()); }

}  // namespace opperf::rope
