#include "ops/common/pair_product.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"

#ifdef __x86_64__
#include <immintrin.h>

// Highway 1.0 has no target with this instruction.
#define OPPERF_PAIRS __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512bf16")))
// NOLINTBEGIN(portability-simd-intrinsics)
namespace opperf {
namespace {

constexpr int64_t kStep = 32;  // the terms in a vector
constexpr int64_t kPairRows = 6;
constexpr int64_t kPairColumns = 4;
/// So many terms of `kColumns` rows of b stay in the first-level cache.
constexpr int64_t kPairDepth = 2048;

struct PairTile {
  const uint16_t* a;
  std::array<const uint16_t*, kPairColumns> b;
  float* sums;
  __mmask8 columns;
  int64_t k;
  int64_t n;
  int64_t depth;
  bool accumulates;
  /// The weights that come next are fetched meanwhile, so many bytes with each step.
  const char* ahead;
  int64_t pace;
};

OPPERF_PAIRS inline __m128 totals_of(const __m512* four) {
  const auto weave = [](__m512 x, __m512 y) OPPERF_PAIRS {
    // GCC 12 warns about the forms without a mask.
    return _mm512_maskz_unpacklo_ps(0xffff, x, y) + _mm512_maskz_unpackhi_ps(0xffff, x, y);
  };
  const __m512 first = weave(four[0], four[1]);
  const __m512 last = weave(four[2], four[3]);
  const __m512 all = _mm512_shuffle_ps(first, last, 0x44) + _mm512_shuffle_ps(first, last, 0xee);
  const __m256 half = _mm512_extractf32x8_ps(all, 0) + _mm512_extractf32x8_ps(all, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

template <int64_t kCount>
[[gnu::always_inline]] OPPERF_PAIRS inline void add_step(const PairTile& t, int64_t l,
                                                         __mmask32 terms, __m512* sums) {
  __m512i right[kPairColumns];
#pragma GCC unroll 4
  for (int64_t j = 0; j < kPairColumns; ++j) right[j] = _mm512_maskz_loadu_epi16(terms, t.b[j] + l);
#pragma GCC unroll 6
  for (int64_t row = 0; row < kCount; ++row) {
    const __m512i left = _mm512_maskz_loadu_epi16(terms, t.a + row * t.k + l);
#pragma GCC unroll 4
    for (int64_t j = 0; j < kPairColumns; ++j)
      asm("vdpbf16ps %2, %1, %0" : "+v"(sums[row * kPairColumns + j]) : "v"(left), "v"(right[j]));
  }
}

template <int64_t kCount>
OPPERF_PAIRS void multiply_rows(const PairTile& shared) {
  const PairTile t = shared;
  __m512 sums[kCount * kPairColumns];
#pragma GCC unroll 24
  for (__m512& sum : sums) sum = _mm512_setzero_ps();
  const char* ahead = t.ahead;
  int64_t l = 0;
  for (; l + kStep <= t.depth; l += kStep, ahead += t.pace) {
    __builtin_prefetch(ahead, 0, 2);
    __builtin_prefetch(ahead + t.pace / 2, 0, 2);
    add_step<kCount>(t, l, ~0U, sums);
  }
  if (l < t.depth) add_step<kCount>(t, l, (1U << (t.depth - l)) - 1, sums);
#pragma GCC unroll 6
  for (int64_t row = 0; row < kCount; ++row) {
    float* to = t.sums + row * t.n;
    const __m128 before = _mm_maskz_loadu_ps(t.accumulates ? t.columns : 0, to);
    _mm_mask_storeu_ps(to, t.columns, before + totals_of(sums + row * kPairColumns));
  }
}

/// The sums of a with the rows of b from `column` on, at most `kColumns`.
void multiply_columns(const Product& p, const uint16_t* a, const uint16_t* b, int64_t column,
                      float* sums) {
  static constexpr std::array kLoops = {multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                                        multiply_rows<4>, multiply_rows<5>, multiply_rows<6>};
  const int64_t passes = ceil_div(p.m, kPairRows);
  const int64_t width = std::min(kPairColumns, p.n - column);
  PairTile t{.columns = static_cast<__mmask8>((1U << width) - 1),
             .k = p.k,
             .n = p.n,
             .ahead = reinterpret_cast<const char*>(b + (column + kPairColumns) * p.k),
             .pace = ceil_div(kPairColumns * kStep * 2, passes)};
  for (int64_t front = 0; front < p.k; front += kPairDepth) {
    t.depth = std::min(kPairDepth, p.k - front);
    t.accumulates = front > 0;
    for (int64_t j = 0; j < kPairColumns; ++j)
      t.b[j] = b + (column + std::min(j, width - 1)) * p.k + front;
    for (int64_t pass = 0, row = 0; pass < passes; ++pass) {
      const int64_t rows = ceil_div(p.m - row, passes - pass);
      t.a = a + row * p.k + front;
      t.sums = sums + row * p.n + column;
      kLoops[rows - 1](t);
      t.ahead += t.depth / kStep * t.pace;
      row += rows;
    }
  }
}

}  // namespace

bool multiply_pairs(const Product& p, const Tensor& a, const Tensor& b, float* sums) {
  if (simd::active() != simd::Target::avx512) return false;
  parallel_for(
      ceil_div(p.n, kPairColumns), grain_for(p.m * p.k / 8), [&](int64_t begin, int64_t end) {
        for (int64_t group = begin; group < end; ++group)
          multiply_columns(p, a.as<uint16_t>(), b.as<uint16_t>(), group * kPairColumns, sums);
      });
  return true;
}

}  // namespace opperf
// NOLINTEND(portability-simd-intrinsics)
#else
bool opperf::multiply_pairs(const Product& /*product*/, const Tensor& /*a*/, const Tensor& /*b*/,
                            float* /*sums*/) {
  return false;
}
#endif
