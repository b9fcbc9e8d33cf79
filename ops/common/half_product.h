// Products whose cost is mostly that of reading one large factor of float16 or bfloat16. They read
// it once, as it is stored, sum in float32, and round once.
#pragma once

#include "ops/common/product.h"

namespace opperf {

/// The tensors of `multiply`, all of one 16-bit dtype. No size is 0.
struct HalfOperands {
  const Tensor& a;
  const Tensor& b;
  const Tensor& c;
  const float* bias;  ///< may be null
};

/// For a vector, or a few rows of a, whose partner is widened in registers. Returns false for any
/// other product.
bool multiply_thin(Call& call, const Product& product, const HalfOperands& operands);

/// For a CPU with dot products of bfloat16; see pair_product.h. Returns false for any other
/// product.
bool multiply_by_pairs(Call& call, const Product& product, const HalfOperands& operands);

/// For some dozens of rows of a, and a b that is larger than the inner caches. That is widened a
/// block at a time. Returns false for any other product.
bool multiply_flat(Call& call, const Product& product, const HalfOperands& operands);

}  // namespace opperf
