#include "ops/linalg/dense.h"

#include <cblas.h>

#include <algorithm>
#include <limits>

#define LAPACK_COMPLEX_CPP  // the default is C's complex type, which C++ lacks
#define HAVE_LAPACK_CONFIG_H
#include <lapacke.h>

#include "ops/common/blas.h"
#include "ops/common/parallel.h"
#include "ops/linalg/small.h"

namespace opperf::linalg {
namespace {

/// Inference refuses extents that do not fit; a workspace may just be larger than needed.
int narrow(int64_t size) {
  return static_cast<int>(std::min<int64_t>(size, std::numeric_limits<int>::max()));
}

/// The matrix as `small_loops` take it, or else a null one.
template <class T>
Matrix<float> if_small(Matrix<T> a) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_small(a.rows, a.columns)) return a;
  }
  return {};
}

/// Calls `body(row, first_column, end_column)` in square tiles, so that reading a transposed matrix
/// stays in the cache.
template <class Body>
void for_each_tile(int64_t rows, int64_t columns, const Body& body) {
  constexpr int64_t kTile = 32;
  parallel_for(ceil_div(rows, kTile), grain_for(kTile * columns), [&](int64_t begin, int64_t end) {
    for (int64_t top = begin * kTile; top < end * kTile; top += kTile) {
      for (int64_t left = 0; left < columns; left += kTile) {
        for (int64_t row = top; row < std::min(rows, top + kTile); ++row) {
          body(row, left, std::min(columns, left + kTile));
        }
      }
    }
  });
}

template <class T, class Body>
void for_each_row(const Matrix<T>& a, const Body& body) {
  parallel_for(a.rows, grain_for(a.columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row, a.data + row * a.pitch);
  });
}

template <class T>
void scale_values(const T* from, T* to, int64_t count, T scale) {
  if (scale == 0) {
    std::fill_n(to, count, T(0));
  } else if (scale != 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] * scale;
  } else if (from != to) {
    std::copy_n(from, count, to);
  }
}

template <class T>
CBLAS_ORDER order_of(const Matrix<T>& a) {
  return a.transposed ? CblasColMajor : CblasRowMajor;
}

template <class T, class Routine>
void apply_triangle(Routine routine, Triangle<T> a, Matrix<T> b, double alpha) {
  if (b.empty() || alpha == 0) return Dense<T>::copy(b, b, 0);
  const bool flips = a.matrix.transposed != b.transposed;
  routine(order_of(b), CblasLeft, a.lower != flips ? CblasLower : CblasUpper,
          flips ? CblasTrans : CblasNoTrans, CblasNonUnit, narrow(b.rows), narrow(b.columns),
          static_cast<T>(alpha), a.matrix.data, narrow(a.matrix.pitch), b.data, narrow(b.pitch));
}

/// LAPACK reads by columns, and so sees the transpose of a matrix that is stored by rows. Its
/// `_work` entries are used throughout, since the others allocate, and refuse NaN.
template <class T, class Routine>
bool on_lower_triangle(Routine routine, Matrix<T> a) {
  return a.empty() || routine(LAPACK_COL_MAJOR, a.transposed ? 'L' : 'U', narrow(a.rows), a.data,
                              narrow(a.pitch)) == 0;
}

}  // namespace

template <class T>
void Dense<T>::copy(M from, M to, double scale) {
  if (to.empty()) return;
  if (to.transposed) return copy(from.t(), to.t(), scale);
  const auto factor = static_cast<T>(scale);
  if (from.transposed && factor != 0) {
    return for_each_tile(to.rows, to.columns, [&](int64_t row, int64_t first, int64_t end) {
      for (int64_t j = first; j < end; ++j) to(row, j) = from(row, j) * factor;
    });
  }
  for_each_row(
      to, [&](int64_t row, T* values) { scale_values(&from(row, 0), values, to.columns, factor); });
}

template <class T>
void Dense<T>::symmetrize(M from, M to, double scale) {
  const auto factor = static_cast<T>(scale);
  for_each_tile(to.rows, to.columns, [&](int64_t row, int64_t first, int64_t end) {
    for (int64_t j = first; j < end; ++j) to(row, j) = (from(row, j) + from(j, row)) * factor;
  });
}

template <class T>
void Dense<T>::mirror(M a) {
  for_each_tile(a.rows, a.columns, [&](int64_t row, int64_t first, int64_t end) {
    for (int64_t j = std::max(first, row + 1); j < end; ++j) a(row, j) = a(j, row);
  });
}

template <class T>
void Dense<T>::isolate(Triangle<T> a, double scale) {
  if (a.matrix.transposed) return isolate(a.t(), scale);
  for_each_row(a.matrix, [&](int64_t row, T* values) {
    const int64_t split = a.lower ? row + 1 : row;
    const auto factor = [&](bool is_kept) { return static_cast<T>(is_kept ? scale : 0); };
    scale_values(values, values, split, factor(a.lower));
    scale_values(values + split, values + split, a.matrix.columns - split, factor(!a.lower));
  });
}

template <class T>
void Dense<T>::multiply(M a, M b, M c, bool accumulate) {
  if (c.empty() || a.empty()) return copy(c, c, accumulate ? 1 : 0);
  if (if_small(a) && if_small(b))
    return small_loops().multiply(if_small(a), if_small(b), if_small(c), accumulate);
  const auto view = []<class U>(U* data, const M& x) {
    return x.transposed ? blas::Matrix<U>{data, 1, x.pitch} : blas::Matrix<U>{data, x.pitch, 1};
  };
  blas::gemm<T>(c.rows, c.columns, a.columns, view(static_cast<const T*>(a.data), a),
                view(static_cast<const T*>(b.data), b), view(c.data, c), accumulate);
}

template <class T>
void Dense<T>::multiply(Triangle<T> a, M b, double alpha) {
  apply_triangle(pick<T>(cblas_strmm, cblas_dtrmm), a, b, alpha);
}

template <class T>
void Dense<T>::solve(Triangle<T> a, M b, double alpha) {
  apply_triangle(pick<T>(cblas_strsm, cblas_dtrsm), a, b, alpha);
}

template <class T>
void Dense<T>::gram(M a, M c, double alpha) {
  if (a.empty() || alpha == 0) return copy(c, c, 0);
  if (const auto small = if_small(a))
    return small_loops().gram(small, if_small(c), static_cast<float>(alpha));
  pick<T>(cblas_ssyrk, cblas_dsyrk)(order_of(c), CblasLower,
                                    a.transposed != c.transposed ? CblasTrans : CblasNoTrans,
                                    narrow(a.rows), narrow(a.columns), static_cast<T>(alpha),
                                    a.data, narrow(a.pitch), 0, c.data, narrow(c.pitch));
  mirror(c);
}

template <class T>
bool Dense<T>::cholesky(M a) {
  if (const auto small = if_small(a)) return small_loops().cholesky(small);
  return on_lower_triangle(pick<T>(LAPACKE_spotrf_work, LAPACKE_dpotrf_work), a);
}

template <class T>
bool Dense<T>::invert_from_cholesky(M a) {
  if (const auto small = if_small(a)) return small_loops().invert_from_cholesky(small);
  return on_lower_triangle(pick<T>(LAPACKE_spotri_work, LAPACKE_dpotri_work), a);
}

template <class T>
bool Dense<T>::factor(M a, int* pivots) {
  if (const auto small = if_small(a)) return small_loops().factor(small, pivots);
  const auto getrf = pick<T>(LAPACKE_sgetrf_work, LAPACKE_dgetrf_work);
  const int n = narrow(a.rows);
  return n == 0 || getrf(LAPACK_COL_MAJOR, n, n, a.data, narrow(a.pitch), pivots) == 0;
}

template <class T>
void Dense<T>::invert_factors(M a, const int* pivots, std::span<T> work) {
  if (a.empty()) return;
  if (const auto small = if_small(a)) return small_loops().invert_factors(small, pivots);
  const auto getri = pick<T>(LAPACKE_sgetri_work, LAPACKE_dgetri_work);
  getri(LAPACK_COL_MAJOR, narrow(a.rows), a.data, narrow(a.pitch), pivots, work.data(),
        narrow(std::ssize(work)));
}

/// geqrf and orgqr take the last 128 reflections, and each panel, one by one through matrix-vector
/// products. These routines use matrix products throughout.
template <class T>
void lq_in_blocks(Matrix<T> q, Matrix<T> l, std::span<T> work) {
  constexpr int kBlock = kPanel / 2;
  const int m = narrow(q.rows);
  const int n = narrow(q.columns);
  T* const factors = work.data();
  T* const room = factors + kBlock * q.rows;
  const Matrix<T> v{room + kBlock * q.rows, m, n};
  Dense<T>::copy(q, v);
  pick<T>(LAPACKE_sgeqrt_work, LAPACKE_dgeqrt_work)(LAPACK_COL_MAJOR, n, m, kBlock, v.data, n,
                                                    factors, kBlock, room);
  Dense<T>::copy({v.data, m, m, v.pitch}, l);
  Dense<T>::isolate({l});
  Dense<T>::copy(q, q, 0);
  for (int i = 0; i < m; ++i) q(i, i) = 1;
  for (int i = (m - 1) / kBlock * kBlock; i >= 0; i -= kBlock) {
    pick<T>(LAPACKE_slarfb_work, LAPACKE_dlarfb_work)(
        LAPACK_COL_MAJOR, 'L', 'N', 'F', 'C', n - i, m - i, std::min(kBlock, m - i), &v(i, i), n,
        factors + int64_t{kBlock} * i, kBlock, &q(i, i), narrow(q.pitch), room, m);
  }
}

template <class T>
void Dense<T>::lq(M q, M l, std::span<T> work) {
  if (q.empty()) return;
  if (const auto small = if_small(q)) return small_loops().lq(small, if_small(l));
  if (q.rows >= kPanel) return lq_in_blocks(q, l, work);
  const auto geqrf = pick<T>(LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work);
  const auto orgqr = pick<T>(LAPACKE_sorgqr_work, LAPACKE_dorgqr_work);
  const int m = narrow(q.rows);
  const int n = narrow(q.columns);
  const int pitch = narrow(q.pitch);
  const int rest = narrow(std::ssize(work) - m);
  T* const reflectors = work.data();
  geqrf(LAPACK_COL_MAJOR, n, m, q.data, pitch, reflectors, reflectors + m, rest);
  copy({q.data, m, m, q.pitch}, l);
  isolate({l});
  orgqr(LAPACK_COL_MAJOR, n, m, m, q.data, pitch, reflectors, reflectors + m, rest);
}

template <class T>
bool Dense<T>::eigen(M u, T* values, Workspace<T> work) {
  const auto syevd = pick<T>(LAPACKE_ssyevd_work, LAPACKE_dsyevd_work);
  return u.empty() || syevd(LAPACK_COL_MAJOR, 'V', 'U', narrow(u.rows), u.data, narrow(u.pitch),
                            values, work.values.data(), narrow(std::ssize(work.values)),
                            work.integers.data(), narrow(std::ssize(work.integers))) == 0;
}

template struct Dense<float>;
template struct Dense<double>;

}  // namespace opperf::linalg
