// Batches of matrix products and their gradients, in any floating dtype.
#pragma once

#include "ops/common/widen.h"
#include "runtime/call.h"

namespace opperf {

/// `batch` products of an m by k matrix and a k by n matrix. A transposed factor is stored k by m,
/// or n by k.
struct Product {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = false;
  bool transpose_b = false;

  double flops() const { return 2 * static_cast<double>(batch * m * n) * static_cast<double>(k); }
};

/// Overwrites `c`, unless it is null, and sets `impl`. A `bias` of n values is added to every row.
/// In float16 and bfloat16 no size may be 0. The sizes come from `product` and not from the
/// tensors' shapes.
void multiply(Call& call, const Product& product, const Tensor& a, const Tensor& b, const Tensor& c,
              const Tensor& bias = {});

/// Whether the CPU has instructions for products of bfloat16, or of int8, with 32-bit sums.
bool has_dot_products(DType dtype);
/// By those instructions, into float32 `sums`. Returns false for a product that does not suit them.
bool multiply_narrow(Call& call, const Product& product, const Tensor& a, const Tensor& b,
                     const Tensor& sums);

/// The gradients of the call's first two inputs, where its output is their product.
void multiply_backward(Call& call, const Product& product);

/// Makes a tuned kernel of one that serves float32 as well as float64.
template <void (*kKernel)(Call&)>
bool always(Call& call) {
  kKernel(call);
  return true;
}

/// Whether all inputs have the call's dtype, and none is empty.
bool has_uniform_inputs(const Call& call);

/// The versions of a kernel that consists of products.
template <void (*kKernel)(Call&)>
Kernel product_kernel() {
  const auto halves = [](Call& call) { return has_uniform_inputs(call) && always<kKernel>(call); };
  return cpu_kernel({.plain = kKernel, .tuned = always<kKernel>, .halves = halves});
}

}  // namespace opperf
