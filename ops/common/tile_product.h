// Small float32 matrix products on one thread, for kernels that do their own blocking.
#pragma once

#include "ops/common/blas.h"
#include "ops/common/narrow_rows.h"

namespace opperf {

/// Columns come in panels of at most this many; a right factor of this width is read in order.
inline constexpr int64_t kPanelWidth = 64;

/// c (m by n) becomes a (m by k) times b (k by n), plus its old value if `accumulate`. Nothing is
/// packed, so `a` should fit the L2 cache. The column stride of `b` and `c` must be 1.
void multiply_tile(int64_t m, int64_t n, int64_t k, blas::Matrix<const float> a,
                   blas::Matrix<const float> b, blas::Matrix<float> c, bool accumulate);
void multiply_tile(int64_t m, int64_t n, int64_t k, blas::Matrix<const float> a, NarrowRows b,
                   blas::Matrix<float> c, bool accumulate);

/// Copies the k by n matrix `b` into panels: `width` columns each, a multiple of 16, one after
/// another, with rows `width` apart. Either of its strides may be 1.
void pack_panels(int64_t k, int64_t n, blas::Matrix<const float> b, float* panels,
                 int64_t width = kPanelWidth);

}  // namespace opperf
