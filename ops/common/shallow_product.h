#pragma once

#include "ops/common/product.h"

namespace opperf {

/// A float32 product with so few terms that writing the result is most of the work. The libraries
/// write it in narrow columns; this writes whole rows. Returns false for any other product.
bool multiply_shallow(Call& call, const Product& product, const float* a, const float* b, float* c,
                      const float* bias);

}  // namespace opperf
