#include "ops/common/dot_rows.h"

#include <algorithm>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/dot_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

/// Of `b` at a time, for as many chains of additions.
constexpr int64_t kLines = 4;

/// Meanwhile it fetches what lies `ahead` elements further on in each line.
template <int64_t kRows, class T>
HWY_INLINE void dot_lines(const float* a, const T* const* lines, int64_t count, int64_t depth,
                          int64_t ahead, float* products, int64_t pitch) {
  hn::Vec<FloatTag> sums[kRows * kLines];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows * kLines; ++i) sums[i] = hn::Zero(FloatTag());
  for_each_vector(0, depth, [&](int64_t l, auto lanes) HWY_ATTR {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kLines; ++j) {
      __builtin_prefetch(lines[j] + l + ahead, 0, 2);
      const Vec right = widen(lanes, lines[j] + l);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kRows; ++i) {
        sums[i * kLines + j] =
            hn::MulAdd(lanes.read(a + i * depth + l).raw, right.raw, sums[i * kLines + j]);
      }
    }
  });
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows * kLines; ++i) {
    if (i % kLines < count) products[i / kLines * pitch + i % kLines] = sum_of_lanes(Vec(sums[i]));
  }
}

template <class T>
HWY_FLATTEN void dot_loop(const float* a, int64_t a_rows, const T* b, int64_t stride,
                          int64_t b_rows, int64_t depth, float* products, int64_t pitch) {
  constexpr int64_t kRows = kRegisters / 8;
  constexpr int64_t kLeastAhead = 2048;
  const int64_t ahead = std::max(kLines * stride, kLeastAhead);
  for (int64_t j = 0; j < b_rows; j += kLines) {
    const int64_t count = std::min(kLines, b_rows - j);
    const T* lines[kLines];
    for (int64_t i = 0; i < kLines; ++i) lines[i] = b + (j + std::min(i, count - 1)) * stride;
    int64_t i = 0;
    for (; i + kRows <= a_rows; i += kRows)
      dot_lines<kRows>(a + i * depth, lines, count, depth, ahead, products + i * pitch + j, pitch);
    for (; i < a_rows; ++i)
      dot_lines<1>(a + i * depth, lines, count, depth, ahead, products + i * pitch + j, pitch);
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

void dot_rows(const float* a, int64_t a_rows, NarrowRows b, int64_t b_rows, int64_t depth,
              float* products, int64_t pitch) {
  b.visit_any([&]<class T>(const T* rows) {
    OPPERF_SIMD(dot_loop<T>)(a, a_rows, rows, b.stride, b_rows, depth, products, pitch);
  });
}

}  // namespace opperf
#endif
