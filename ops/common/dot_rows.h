#pragma once

#include "ops/common/narrow_rows.h"

namespace opperf {

/// `products[i * pitch + j]` becomes the dot product of row i of `a` and row j of `b`, on one
/// thread. It suits a few rows of `a`, which are compact, and reads `b` once.
void dot_rows(const float* a, int64_t a_rows, NarrowRows b, int64_t b_rows, int64_t depth,
              float* products, int64_t pitch);

}  // namespace opperf
