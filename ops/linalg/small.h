// float32 routines for matrices so small that BLAS and LAPACK spend most of their time on calls and
// locks. Each does what its namesake in dense.h does.
#pragma once

#include "ops/linalg/dense.h"

namespace opperf::linalg {

inline constexpr int64_t kSmallSide = 64;

constexpr bool is_small(int64_t rows, int64_t columns) {
  return rows <= kSmallSide && columns <= kSmallSide;
}

struct SmallLoops {
  bool (*cholesky)(Matrix<float> a);
  bool (*invert_from_cholesky)(Matrix<float> a);
  bool (*factor)(Matrix<float> a, int* pivots);
  void (*invert_factors)(Matrix<float> a, const int* pivots);
  void (*lq)(Matrix<float> q, Matrix<float> l);
  void (*multiply)(Matrix<float> a, Matrix<float> b, Matrix<float> c, bool accumulate);
  void (*gram)(Matrix<float> a, Matrix<float> c, float alpha);
};

/// Those of the active SIMD target, for matrices that are small.
const SmallLoops& small_loops();

}  // namespace opperf::linalg
