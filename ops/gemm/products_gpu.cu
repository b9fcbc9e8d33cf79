// The operators that are one matrix product, and khatri_rao.
#include "ops/binary/arithmetic.h"
#include "ops/cuda/blas.h"
#include "ops/cuda/map_gpu.h"
#include "ops/gemm/dot.h"
#include "ops/nn/fully_connected.h"

namespace opperf::gpu {
namespace {

/// A third input is a bias.
void run_product(Call& call, const Product& product) {
  const bool has_bias = call.in.size() > 2;
  if (!call.is_backward) {
    return gpu::multiply(call, product, call.in[0], call.in[1], call.out[0],
                         has_bias ? call.in[2] : Tensor());
  }
  if (has_bias) sum_to(call, call.out_grad[0], call.in_grad[2]);
  gpu::multiply_backward(call, product);
}

template <Product (*kProduct)(const DotParams&, const Shape&, const Shape&)>
void dot(Call& call) {
  run_product(call, kProduct(call.params<DotParams>(), call.in[0].shape, call.in[1].shape));
}

void fully_connected(Call& call) {
  run_product(call, dense_product(call.params(), call.in[0].shape));
}

using Times = opperf::detail::BinaryValue<fn::Multiply>;

/// Takes in one input at a time, each of whose rows is multiplied by each row so far.
void khatri_rao(Call& call) {
  const Tensor& out = call.out[0];
  if (call.in.size() == 1) return copy(call, call.in[0], out);
  const int64_t columns = out.shape[1];
  Tensor rows = call.in[0];
  for (size_t i = 1; i < call.in.size(); ++i) {
    rows.shape = {rows.size() / columns, 1, columns};
    const Shape shape{rows.shape[0], call.in[i].shape[0], columns};
    const Tensor product = i + 1 == call.in.size()
                               ? Tensor{{shape, out.dtype}, out.data}
                               : call.scratch({shape, accumulator_dtype(out.dtype)});
    map<Gpu, Times>(call, product, {rows, call.in[i]});
    rows = product;
  }
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  attach(registry, "dot", dot<dot_product>, dot<dot_product>);
  attach(registry, "batch_dot", dot<batch_product>, dot<batch_product>);
  attach(registry, "FullyConnected", fully_connected, fully_connected);
  attach(registry, "khatri_rao", khatri_rao);
}

}  // namespace opperf::gpu
