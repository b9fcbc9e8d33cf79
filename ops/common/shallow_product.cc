#include "ops/common/shallow_product.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/shallow_product.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

/// Four rows of c, two vectors at a time. The last pair of vectors overlaps the one before it.
HWY_INLINE void shallow_rows(const Product& p, const std::array<const float*, 4>& a, int64_t a_step,
                             const float* b, const float* bias, const std::array<float*, 4>& c) {
  const int64_t n = p.n;
  const int64_t k = p.k;
  for (int64_t next = 0; next < n; next += 2 * kLanes) {
    const int64_t j = std::min(next, n - 2 * kLanes);
    const Vec low = bias != nullptr ? load(bias + j) : Vec(0);
    const Vec high = bias != nullptr ? load(bias + j + kLanes) : Vec(0);
    std::array<Vec, 8> sums = {low, high, low, high, low, high, low, high};
    for (int64_t l = 0; l < k; ++l) {
      const Vec b_low = load(b + l * n + j);
      const Vec b_high = load(b + l * n + j + kLanes);
      for (size_t row = 0; row < 4; ++row) {
        const Vec factor(hn::Set(FloatTag(), a[row][l * a_step]));
        sums[2 * row] = mul_add(factor, b_low, sums[2 * row]);
        sums[2 * row + 1] = mul_add(factor, b_high, sums[2 * row + 1]);
      }
    }
    for (size_t row = 0; row < 4; ++row) {
      store(sums[2 * row], c[row] + j);
      store(sums[2 * row + 1], c[row] + j + kLanes);
    }
  }
}

/// Rows [begin, end) of one product, whose b is k by n whatever `p` says.
void shallow_loop(const Product& p, const float* a, const float* b, const float* bias, float* c,
                  int64_t begin, int64_t end) {
  for (int64_t first = begin; first < end; first += 4) {
    std::array<const float*, 4> from{};
    std::array<float*, 4> to{};
    for (int64_t i = 0; i < 4; ++i) {
      const int64_t row = std::min(first + i, end - 1);
      from[i] = a + row * (p.transpose_a ? 1 : p.k);
      to[i] = c + row * p.n;
    }
    shallow_rows(p, from, p.transpose_a ? p.m : 1, b, bias, to);
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

bool multiply_shallow(Call& call, const Product& p, const float* a, const float* b, float* c,
                      const float* bias) {
  constexpr int64_t kMostTerms = 16;
  constexpr int64_t kLeastColumns = 32;  // two of the widest vectors
  constexpr int64_t kLeastRows = 32;     // to outweigh transposing b
  constexpr int64_t kCachedSize = 65536;
  const int64_t b_size = p.k * p.n;
  if (p.k > kMostTerms || p.n < kLeastColumns || p.m < kLeastRows || b_size > kCachedSize) {
    return false;
  }
  const int parts = part_count(p.batch * p.m, grain_for(p.n));
  float* const transposed = p.transpose_b ? call.scratch<float>(parts * b_size) : nullptr;
  const auto loop = OPPERF_SIMD(shallow_loop);
  parallel_parts(p.batch * p.m, parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t item = begin / p.m; item * p.m < end; ++item) {
      const float* right = b + item * b_size;
      if (transposed != nullptr) {
        float* const own = transposed + part * b_size;
        for (int64_t l = 0; l < p.k; ++l) {
          for (int64_t j = 0; j < p.n; ++j) own[l * p.n + j] = right[j * p.k + l];
        }
        right = own;
      }
      const int64_t first = item * p.m;
      loop(p, a + first * p.k, right, bias, c + first * p.n, std::max<int64_t>(begin - first, 0),
           std::min(end - first, p.m));
    }
  });
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf
#endif
