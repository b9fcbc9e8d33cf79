// Matrix products through OpenBLAS, with 64-bit sizes.
#pragma once

#include <cstdint>
#include <limits>

namespace opperf::blas {

/// A view of a matrix. One of the strides is 1.
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride;

  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

/// c (m by n) becomes a (m by k) times b (k by n), plus its old value if `accumulate`. No size may
/// be 0. The product is cut up until no size or stride given to BLAS is above `limit`.
template <class T>
void gemm(int64_t m, int64_t n, int64_t k, Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
          bool accumulate, int64_t limit = std::numeric_limits<int>::max());

float dot(const float* a, const float* b, int count);

}  // namespace opperf::blas
