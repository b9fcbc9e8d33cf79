// Matrix products with a quantised weight.
#pragma once

#include "ops/quantized/codes.h"

namespace opperf::quantized {

/// out = (a times the transposed weight) * row_scales * column_scales + bias
struct ScaledProduct {
  Tensor a;      ///< rows of k values, or of k codes
  Codes weight;  ///< n rows of k
  // Each of these may be null. The scales may also be a single one.
  Tensor row_scales;
  Tensor column_scales;
  Tensor bias;
  Tensor out;

  int64_t k() const { return a.shape.back(); }
  int64_t n() const { return out.shape.back(); }
  int64_t m() const { return out.size() / n(); }
};

// The product that a call of each operator asks for.
ScaledProduct scaled_mm_of(const Call& call);
ScaledProduct int8_weight_of(const Call& call);
ScaledProduct int4_weight_of(const Call& call);

/// On the CPU. With a float64 result it is the reference.
void multiply(Call& call, const ScaledProduct& product);
/// See `OpDef::terms`.
void multiply_sizes(Call& call, const ScaledProduct& product);

/// A few float rows of a, times a weight of 4-bit codes, which is read once and in order. `sums` is
/// m by n. Returns false, for groups that do not fill whole words or for an a that is not finite.
bool multiply_nibbles(Call& call, const ScaledProduct& product, const float* a, float* sums);

}  // namespace opperf::quantized
