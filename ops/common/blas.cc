#include "ops/common/blas.h"

#include <cblas.h>

#include <algorithm>
#include <type_traits>

#include "runtime/libraries.h"
#include "runtime/text.h"

namespace opperf::blas {
namespace {

// The configuration reads `OpenBLAS 0.3.21 DYNAMIC_ARCH ...`.
const bool kLibraryAdded = add_library("openblas", [] {
  const std::vector<std::string_view> words = split(openblas_get_config(), ' ');
  return words.size() > 1 ? to_text(words[1]) : "unknown";
});

struct Storage {
  CBLAS_TRANSPOSE transpose;
  int leading;
};

/// The stride along an extent of 1 means nothing, and may be too large or too small for BLAS.
template <class T>
Storage storage_of(const Matrix<T>& matrix, int64_t rows, int64_t columns) {
  if (columns == 1 || matrix.column_stride == 1) {
    return {CblasNoTrans, static_cast<int>(rows == 1 ? columns : matrix.row_stride)};
  }
  return {CblasTrans, static_cast<int>(matrix.column_stride)};
}

}  // namespace

template <class T>
void gemm(int64_t m, int64_t n, int64_t k, Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
          bool accumulate, int64_t limit) {
  const auto too_long = [&](int64_t extent, int64_t stride, int64_t other_stride) {
    return extent > 1 && std::max({extent, stride, other_stride}) > limit;
  };
  if (too_long(m, a.row_stride, c.row_stride)) {
    gemm(m / 2, n, k, a, b, c, accumulate, limit);
    return gemm(m - m / 2, n, k, a.from(m / 2, 0), b, c.from(m / 2, 0), accumulate, limit);
  }
  if (too_long(n, b.column_stride, c.column_stride)) {
    gemm(m, n / 2, k, a, b, c, accumulate, limit);
    return gemm(m, n - n / 2, k, a, b.from(0, n / 2), c.from(0, n / 2), accumulate, limit);
  }
  if (too_long(k, a.column_stride, b.row_stride)) {
    gemm(m, n, k / 2, a, b, c, accumulate, limit);
    return gemm(m, n, k - k / 2, a.from(0, k / 2), b.from(k / 2, 0), c, true, limit);
  }
  const Storage result = storage_of(c, m, n);
  if (result.transpose == CblasTrans) {
    return gemm(n, m, k, b.transposed(), a.transposed(), c.transposed(), accumulate, limit);
  }
  const Storage left = storage_of(a, m, k);
  const Storage right = storage_of(b, k, n);
  const auto run = [&](auto routine) {
    routine(CblasRowMajor, left.transpose, right.transpose, static_cast<int>(m),
            static_cast<int>(n), static_cast<int>(k), 1, a.data, left.leading, b.data,
            right.leading, accumulate ? 1 : 0, c.data, result.leading);
  };
  if constexpr (std::is_same_v<T, double>) {
    run(cblas_dgemm);
  } else {
    run(cblas_sgemm);
  }
}

template void gemm(int64_t, int64_t, int64_t, Matrix<const float>, Matrix<const float>,
                   Matrix<float>, bool, int64_t);
template void gemm(int64_t, int64_t, int64_t, Matrix<const double>, Matrix<const double>,
                   Matrix<double>, bool, int64_t);

float dot(const float* a, const float* b, int count) { return cblas_sdot(count, a, 1, b, 1); }

}  // namespace opperf::blas
