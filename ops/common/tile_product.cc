#include "ops/common/tile_product.h"

#include <algorithm>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/tile_product.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/halves-inl.h"
#include "ops/common/square-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

template <class T>
struct Panel {
  int64_t m;
  int64_t k;
  blas::Matrix<const float> a;
  blas::Matrix<const T> b;
  blas::Matrix<float> c;
  bool accumulate;
};

/// `kRows` by `kVectors` sums, which stay in registers.
template <int64_t kRows, int64_t kVectors, class T, class Lanes>
HWY_INLINE void multiply_rows(const Panel<T>& p, int64_t first, Lanes lanes) {
  const FloatTag tag;
  hn::Vec<FloatTag> sums[kRows * kVectors];
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(tag);
  const blas::Matrix<const float> a = p.a.from(first, 0);
  const blas::Matrix<float> c = p.c.from(first, 0);
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i)
    __builtin_prefetch(c.data + i / kVectors * c.row_stride + i % kVectors * kLanes, 1);
  for (int64_t l = 0; l < p.k; ++l) {
    hn::Vec<FloatTag> right[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      right[v] = widen(lanes, p.b.data + l * p.b.row_stride + v * kLanes).raw;
    }
#pragma GCC unroll 6
    for (int64_t row = 0; row < kRows; ++row) {
      const auto left = hn::Set(tag, a.data[row * a.row_stride + l * a.column_stride]);
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        sums[row * kVectors + v] = hn::MulAdd(left, right[v], sums[row * kVectors + v]);
      }
    }
  }
  const bool accumulate = p.accumulate;
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) {
    float* to = c.data + i / kVectors * c.row_stride + i % kVectors * kLanes;
    lanes.write(accumulate ? Vec(sums[i]) + lanes.read(to) : Vec(sums[i]), to);
  }
}

template <int64_t kVectors, class T, class Lanes>
HWY_NOINLINE void multiply_panel(const Panel<T>& p, Lanes lanes) {
  int64_t row = 0;
  // Eight rows are better taken as two fours than as six and two.
  for (; p.m - row >= 6 && p.m - row != 8; row += 6) multiply_rows<6, kVectors>(p, row, lanes);
  for (; p.m - row >= 4; row += 4) multiply_rows<4, kVectors>(p, row, lanes);
  for (; row < p.m; ++row) multiply_rows<1, kVectors>(p, row, lanes);
}

template <class T>
void multiply_panels(Panel<T> p, int64_t n) {
  constexpr int64_t kVectors = kRegisters / 8;
  while (n > 0) {
    int64_t width = std::min(n, kLanes);
    if (n >= kVectors * kLanes) {
      width = kVectors * kLanes;
      multiply_panel<kVectors>(p, AllLanes());
    } else if (n >= 2 * kLanes) {
      width = 2 * kLanes;
      multiply_panel<2>(p, AllLanes());
    } else {
      multiply_panel<1>(p, FirstLanes{static_cast<size_t>(width)});
    }
    p.b.data += width;
    p.c.data += width;
    n -= width;
  }
}

template <class T>
void tile_loop(int64_t m, int64_t n, int64_t k, blas::Matrix<const float> a,
               blas::Matrix<const T> b, blas::Matrix<float> c, bool accumulate) {
  multiply_panels<T>({m, k, a, b, c, accumulate}, n);
}

void pack_rows(int64_t k, int64_t n, blas::Matrix<const float> b, float* panels, int64_t width) {
  // A few rows at a time, so that the source is read in runs and each panel written in one.
  constexpr int64_t kRows = 8;
  for (int64_t top = 0; top < k; top += kRows) {
    for (int64_t column = 0; column < n; column += width) {
      for (int64_t row = top; row < std::min(top + kRows, k); ++row) {
        const float* from = b.data + row * b.row_stride + column;
        float* to = panels + column * k + row * width;
        for_each_vector(0, std::min(width, n - column), [&](int64_t i, auto lanes) HWY_ATTR {
          lanes.write(lanes.read(from + i), to + i);
        });
      }
    }
  }
}

void pack_loop(int64_t k, int64_t n, blas::Matrix<const float> b, float* panels, int64_t width) {
  if (b.column_stride == 1) return pack_rows(k, n, b, panels, width);
  for (int64_t column = 0; column < n; column += width) {
    transpose_floats(std::min(width, n - column), k, b.from(0, column).data, b.column_stride,
                     panels + column * k, width);
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

void multiply_tile(int64_t m, int64_t n, int64_t k, blas::Matrix<const float> a,
                   blas::Matrix<const float> b, blas::Matrix<float> c, bool accumulate) {
  OPPERF_SIMD(tile_loop<float>)(m, n, k, a, b, c, accumulate);
}

void multiply_tile(int64_t m, int64_t n, int64_t k, blas::Matrix<const float> a, NarrowRows b,
                   blas::Matrix<float> c, bool accumulate) {
  b.visit([&]<class T>(const T* rows) {
    OPPERF_SIMD(tile_loop<T>)(m, n, k, a, {rows, b.stride, 1}, c, accumulate);
  });
}

void pack_panels(int64_t k, int64_t n, blas::Matrix<const float> b, float* panels, int64_t width) {
  OPPERF_SIMD(pack_loop)(k, n, b, panels, width);
}

}  // namespace opperf
#endif
