#pragma once

#include "ops/common/product.h"

namespace opperf {

/// A linear layer's product in bfloat16, for up to some dozens of rows, into float32 `sums`. The
/// weights are read as they are stored, where a library would first pack them, which takes longer
/// than the arithmetic. Returns false for another product, or without AVX-512's dot products.
bool multiply_pairs(const Product& product, const Tensor& a, const Tensor& b, float* sums);

}  // namespace opperf
