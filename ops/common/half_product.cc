#include "ops/common/half_product.h"

#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/dot_rows.h"
#include "ops/common/pair_product.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/tile_product.h"
#include "runtime/text.h"

namespace opperf {
namespace {

/// With more, the arithmetic takes longer than the reading, and packing pays.
constexpr int64_t kMostLines = 8;
/// Threads share out the long factor's lines in groups of so many.
constexpr int64_t kGroup = 64;
/// The terms that are added at a time, where each is a row that is read in order.
constexpr int64_t kStreams = 8;

/// `few` compact lines of floats, times `many` lines of halves.
struct Thin {
  int64_t few;
  int64_t many;
  int64_t k;
  bool has_lines_in_rows;

  /// The sums of the lines [begin, end) of `halves`.
  void multiply(const float* floats, NarrowRows halves, int64_t begin, int64_t end,
                float* sums) const {
    if (has_lines_in_rows)
      return dot_rows(floats, few, halves.from(begin, 0), end - begin, k, sums + begin, many);
    for (int64_t l = 0; l < k; l += kStreams) {
      multiply_tile(few, end - begin, std::min(kStreams, k - l), {floats + l, k, 1},
                    halves.from(l, begin), {sums + begin, many, 1}, l > 0);
    }
  }
};

/// Adds the bias to the sums, and rounds them into the result.
void round_sums(const Product& p, const HalfOperands& x, float* sums) {
  parallel_for(p.batch * p.m, grain_for(p.n), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end && x.bias != nullptr; ++row) {
      for (int64_t j = 0; j < p.n; ++j) sums[row * p.n + j] += x.bias[j];
    }
    convert_fast(sums + begin * p.n, DType::float32, x.c.as<uint16_t>() + begin * p.n, x.c.dtype,
                 (end - begin) * p.n);
  });
}

/// The terms and the columns of a block of b, whose floats stay in the second-level cache.
constexpr int64_t kBlockSide = 256;

/// Puts `depth` terms of `width` columns of b into panels, as floats. `room` holds one panel.
void widen_panels(const Product& p, NarrowRows b, int64_t depth, int64_t width, int64_t panel,
                  float* panels, float* room) {
  const auto widen = [&](int64_t row, int64_t column, int64_t count, float* to) {
    convert_fast(b.from(row, column).data, b.dtype, to, DType::float32, count);
  };
  if (p.transpose_b) {
    for (int64_t left = 0; left < width; left += panel) {
      const int64_t columns = std::min(panel, width - left);
      for (int64_t j = 0; j < columns; ++j) widen(left + j, 0, depth, room + j * depth);
      pack_panels(depth, columns, {room, 1, depth}, panels + left * depth, panel);
    }
    return;
  }
  for (int64_t l = 0; l < depth; ++l) {
    widen(l, 0, width, room);
    for (int64_t left = 0; left < width; left += panel)
      std::copy_n(room + left, std::min(panel, width - left), panels + left * depth + l * panel);
  }
}

}  // namespace

bool multiply_thin(Call& call, const Product& p, const HalfOperands& x) {
  const bool is_a_thin = p.m == 1 || (p.m <= kMostLines && p.n > 1 && !p.transpose_a);
  if (!is_a_thin && p.n > 1) return false;
  const Thin thin = is_a_thin ? Thin{p.m, p.n, p.k, p.transpose_b || p.n == 1}
                              : Thin{1, p.m, p.k, !p.transpose_a};
  const Tensor& few = is_a_thin ? x.a : x.b;
  const Tensor& many = is_a_thin ? x.b : x.a;
  const Tensor floats = in_dtype(call, few, DType::float32);
  auto* sums = call.scratch<float>(p.batch * p.m * p.n);
  const int64_t groups = ceil_div(thin.many, kGroup);
  const int64_t grain = grain_for(std::min(kGroup, thin.many) * p.k / 4);
  parallel_for(p.batch * groups, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin / groups; i * groups < end; ++i) {
      const NarrowRows halves{many.as<uint16_t>() + i * thin.many * p.k, many.dtype,
                              thin.has_lines_in_rows ? p.k : thin.many};
      thin.multiply(floats.as<float>() + i * thin.few * p.k, halves,
                    std::max<int64_t>(begin - i * groups, 0) * kGroup,
                    std::min((end - i * groups) * kGroup, thin.many), sums + i * p.m * p.n);
    }
  });
  round_sums(p, x, sums);
  call.impl = cat(simd::active_name(), ":thin");
  return true;
}

bool multiply_by_pairs(Call& call, const Product& p, const HalfOperands& x) {
  // Fewer rows only wait for the memory, and more pay for packing.
  constexpr int64_t kLeastRows = 6;
  constexpr int64_t kMostRows = 32;
  constexpr int64_t kLeastTerms = 256;
  if (p.batch > 1 || p.transpose_a || !p.transpose_b || p.m < kLeastRows || p.m > kMostRows ||
      p.k < kLeastTerms || p.n == 1)
    return false;
  auto* sums = call.scratch<float>(p.m * p.n);
  if (!multiply_pairs(p, x.a, x.b, sums)) return false;
  round_sums(p, x, sums);
  call.impl = cat(simd::active_name(), ":pairs");
  return true;
}

bool multiply_flat(Call& call, const Product& p, const HalfOperands& x) {
  constexpr int64_t kMostRows = 64;
  constexpr int64_t kLeastSize = int64_t{1} << 20;
  if (p.m > kMostRows || p.n < kBlockSide || p.n * p.k < kLeastSize) return false;
  const auto* floats = in_dtype(call, x.a, DType::float32).as<float>();
  auto* sums = call.scratch<float>(p.batch * p.m * p.n);
  const int64_t panel = simd::active() == simd::Target::avx512 ? kPanelWidth : 16;
  const int64_t groups = ceil_div(p.n, kGroup);
  const int parts = part_count(groups, 1);
  const int64_t room = (kBlockSide + panel) * kBlockSide;
  auto* rooms = call.scratch<float>(parts * room);
  // Few rows of b, as it is stored, are read side by side.
  const int64_t columns = p.transpose_b ? kGroup : kBlockSide;
  parallel_parts(groups, parts, [&](int part, int64_t begin, int64_t end) {
    float* panels = rooms + part * room;
    const int64_t right = std::min(end * kGroup, p.n);
    for (int64_t i = 0; i < p.batch; ++i) {
      const blas::Matrix<const float> a{floats + i * p.m * p.k, p.transpose_a ? 1 : p.k,
                                        p.transpose_a ? p.m : 1};
      const NarrowRows b{x.b.as<uint16_t>() + i * p.k * p.n, x.b.dtype, p.transpose_b ? p.k : p.n};
      for (int64_t left = begin * kGroup; left < right; left += columns) {
        const int64_t width = std::min(columns, right - left);
        for (int64_t front = 0; front < p.k; front += kBlockSide) {
          const int64_t depth = std::min(kBlockSide, p.k - front);
          widen_panels(p, p.transpose_b ? b.from(left, front) : b.from(front, left), depth, width,
                       panel, panels, panels + kBlockSide * kBlockSide);
          for (int64_t j = 0; j < width; j += panel) {
            multiply_tile(p.m, std::min(panel, width - j), depth, a.from(0, front),
                          {panels + j * depth, panel, 1}, {sums + i * p.m * p.n + left + j, p.n, 1},
                          front > 0);
          }
        }
      }
    }
  });
  round_sums(p, x, sums);
  call.impl = cat(simd::active_name(), ":blocks");
  return true;
}

}  // namespace opperf
