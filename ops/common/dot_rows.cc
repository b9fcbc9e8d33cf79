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
HWY_INLINE void dot_lines(const float* a, const T* const* lines, const int64_t* columns,
                          int64_t depth, int64_t ahead, float* products, int64_t pitch) {
  hn::Vec<FloatTag> sums[kRows * kLines];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows * kLines; ++i) sums[i] = hn::Zero(FloatTag());
  for_each_vector(0, depth, [&](int64_t l, auto lanes) HWY_ATTR {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kLines; ++j) {
      __builtin_prefetch(lines[j] + l + ahead);
      const Vec right = widen(lanes, lines[j] + l);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kRows; ++i) {
        sums[i * kLines + j] =
            hn::MulAdd(lanes.read(a + i * depth + l).raw, right.raw, sums[i * kLines + j]);
      }
    }
  });
#pragma GCC unroll 16
  for (int64_t i = 0; i < kRows * kLines; ++i)
    products[i / kLines * pitch + columns[i % kLines]] = sum_of_lanes(Vec(sums[i]));
}

template <class T>
HWY_FLATTEN void dot_loop(const float* a, int64_t a_rows, const T* b, int64_t stride,
                          int64_t b_rows, int64_t depth, float* products, int64_t pitch) {
  constexpr int64_t kRows = kRegisters / 8;
  // Memory serves a few long streams a fifth faster than rows that restart them. So each line
  // follows a stretch of its own, unless the stretches would be short too.
  constexpr int64_t kLongStretchBytes = 16 << 10;
  const int64_t steps = (b_rows + kLines - 1) / kLines;
  const bool is_spread =
      steps * stride * int64_t{sizeof(T)} >= kLongStretchBytes && stride == depth;
  const int64_t ahead = is_spread ? 1024 / sizeof(T) : std::max<int64_t>(kLines * stride, 2048);
  for (int64_t step = 0; step < steps; ++step) {
    int64_t columns[kLines];
    const T* lines[kLines];
    for (int64_t i = 0; i < kLines; ++i) {
      columns[i] = std::min(is_spread ? i * steps + step : step * kLines + i, b_rows - 1);
      lines[i] = b + columns[i] * stride;
    }
    int64_t i = 0;
    for (; i + kRows <= a_rows; i += kRows)
      dot_lines<kRows>(a + i * depth, lines, columns, depth, ahead, products + i * pitch, pitch);
    for (; i < a_rows; ++i)
      dot_lines<1>(a + i * depth, lines, columns, depth, ahead, products + i * pitch, pitch);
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
