// A vector holds a word of eight codes in each lane. They are taken out place by place, without
// moving between lanes, so the rows of a are reordered once to match.
#include <algorithm>
#include <bit>

#include "ops/common/copy.h"
#include "ops/common/dot_rows.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/quantized/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantized/nibble_product.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

constexpr int64_t kPlaces = 8;
/// Rows of the weight that are read side by side, each from a stretch of its own.
constexpr int64_t kLines = 4;

template <int kPlace>
HWY_INLINE hn::Vec<FloatTag> code_at(hn::Vec<IntTag> words) {
#if HWY_TARGET == HWY_AVX3
  // A vector holds all 16 values, and its permutation reads only the low 4 bits of an index.
  const auto values = hn::Iota(FloatTag(), -quantized::kNibbleBias);
  return hn::TableLookupLanes(values, {hn::ShiftRight<4 * kPlace>(words).raw});
#else
  // Sets the code into the mantissa of a float in which its last bit counts 1.
  constexpr int kShift = 4 * (kPlace % 4);
  constexpr float kBase = 1 << (23 - kShift);
  const auto half = kPlace < 4 ? words : hn::ShiftRight<16>(words);
  const auto sum = hn::OrAnd(hn::Set(IntTag(), same_bits<int32_t>(kBase)), half,
                             hn::Set(IntTag(), 15 << kShift));
  return hn::Sub(hn::BitCast(FloatTag(), sum), hn::Set(FloatTag(), kBase + quantized::kNibbleBias));
#endif
}

/// The lines take turns at each place, so that no addition waits for the one before it.
template <int64_t kRows, int kPlace = 0>
HWY_INLINE void add_places(const hn::Vec<IntTag>* words, const float* a, int64_t pitch,
                           hn::Vec<FloatTag>* sums) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < kRows * kLines; ++i) {
    const auto code = code_at<kPlace>(words[i % kLines]);
    const auto x = load(a + i / kLines * pitch + kPlace * kLanes).raw;
    sums[i] = kPlace == 0 ? hn::Mul(code, x) : hn::MulAdd(code, x, sums[i]);
  }
  if constexpr (kPlace + 1 < kPlaces) add_places<kRows, kPlace + 1>(words, a, pitch, sums);
}

struct Lines {
  const float* words[kLines];  ///< the bits of the codes
  const float* scales[kLines];
  int64_t word_count;
  int group_shift;  ///< from the number of a word to that of its group
};

template <int64_t kRows>
HWY_INLINE void dot_lines(const Lines& lines, const float* a, int64_t pitch,
                          float (*sums)[kLines]) {
  constexpr int64_t kAhead = 256;
  const FloatTag tag;
  const auto groups =
      hn::IndicesFromVec(tag, hn::ShiftRightSame(hn::Iota(IntTag(), 0), lines.group_shift));
  hn::Vec<FloatTag> totals[kRows * kLines];
#pragma GCC unroll 8
  for (auto& total : totals) total = hn::Zero(tag);
  for_each_vector(0, lines.word_count, [&](int64_t at, auto lanes) HWY_ATTR {
    hn::Vec<IntTag> words[kLines];
#pragma GCC unroll 4
    for (int64_t j = 0; j < kLines; ++j) {
      __builtin_prefetch(lines.words[j] + at + kAhead);
      words[j] = hn::BitCast(IntTag(), lanes.read(lines.words[j] + at).raw);
    }
    hn::Vec<FloatTag> parts[kRows * kLines];
    add_places<kRows>(words, a + at * kPlaces, pitch, parts);
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows * kLines; ++i) {
      const Vec scales = load(lines.scales[i % kLines] + (at >> lines.group_shift));
      totals[i] = hn::MulAdd(parts[i], hn::TableLookupLanes(scales.raw, groups), totals[i]);
    }
  });
#pragma GCC unroll 8
  for (int64_t i = 0; i < kRows * kLines; ++i)
    sums[i / kLines][i % kLines] = sum_of_lanes(Vec(totals[i]));
}

/// The columns [begin, end) of the product. `room` has `kLines` rows of `room_pitch` zeros.
HWY_FLATTEN void multiply_columns(const quantized::ScaledProduct& p, const float* a, int64_t pitch,
                                  int64_t begin, int64_t end, float* room, int64_t room_pitch,
                                  float* sums) {
  const int64_t m = p.m();
  const int64_t n = p.n();
  const int64_t groups = p.k() / p.weight.run;
  const int64_t stretch = ceil_div(end - begin, kLines);
  Lines lines{.word_count = p.k() / kPlaces,
              .group_shift = std::countr_zero(static_cast<uint64_t>(p.weight.run / kPlaces))};
  for (int64_t first = begin; first < begin + stretch; ++first) {
    int64_t columns[kLines];
    for (int64_t j = 0; j < kLines; ++j) {
      columns[j] = std::min(first + j * stretch, end - 1);
      lines.words[j] = p.weight.codes.as<float>() + columns[j] * lines.word_count;
      lines.scales[j] = room + j * room_pitch;
      convert_fast(p.weight.scales.address(columns[j] * groups), p.weight.scales.dtype,
                   room + j * room_pitch, DType::float32, groups);
    }
    for (int64_t i = 0; i < m; i += 2) {
      float found[2][kLines];
      i + 1 < m ? dot_lines<2>(lines, a + i * pitch, pitch, found)
                : dot_lines<1>(lines, a + i * pitch, pitch, found);
      for (int64_t row = i; row < std::min(i + 2, m); ++row) {
        for (int64_t j = 0; j < kLines; ++j) sums[row * n + columns[j]] = found[row - i][j];
      }
    }
  }
}

/// Gives each group of a row its sum. Returns whether they are all finite.
bool sum_groups(const float* a, int64_t groups, int64_t size, float* sums) {
  bool is_finite = true;
  for (int64_t group = 0; group < groups; ++group) {
    Vec sum(0);
    for_each_vector(group * size, (group + 1) * size,
                    [&](int64_t i, auto lanes) HWY_ATTR { sum = sum + lanes.read(a + i); });
    is_finite &= std::isfinite(sums[group] = sum_of_lanes(sum));
  }
  return is_finite;
}

void reorder(const float* __restrict row, int64_t k, float* __restrict to) {
  constexpr int64_t kChunk = kPlaces * kLanes;
  for (int64_t first = 0; first < k; first += kChunk) {
    alignas(64) float padded[kChunk];
    const float* chunk = row + first;
    if (k - first < kChunk) {
      std::fill(std::copy(chunk, row + k, padded), padded + kChunk, 0.0F);
      chunk = padded;
    }
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      for (int64_t place = 0; place < kPlaces; ++place)
        to[first + place * kLanes + lane] = chunk[lane * kPlaces + place];
    }
  }
}

bool nibble_product(Call& call, const quantized::ScaledProduct& p, const float* a, float* sums) {
  const int64_t m = p.m();
  const int64_t n = p.n();
  const int64_t k = p.k();
  const int64_t size = p.weight.run;
  const bool is_aligned = reinterpret_cast<uintptr_t>(p.weight.codes.data) % alignof(float) == 0;
  if (size < kPlaces || !std::has_single_bit(static_cast<uint64_t>(size)) || !is_aligned)
    return false;
  const int64_t groups = k / size;
  const Tensor& zeros = p.weight.zeros;
  auto* group_sums = call.scratch<float>(zeros ? m * groups : 0);
  if (zeros && (zeros.dtype == DType::float64 || !sum_groups(a, m * groups, size, group_sums)))
    return false;
  const int64_t pitch = ceil_div(k, kPlaces * kLanes) * kPlaces * kLanes;
  auto* reordered = call.scratch<float>(m * pitch);
  for (int64_t i = 0; i < m; ++i) reorder(a + i * k, k, reordered + i * pitch);
  const int parts = part_count(n, grain_for(k / 4));
  const int64_t room_pitch = ceil_div(groups + kLanes, 16) * 16;
  auto* rooms = call.scratch<float>(parts * kLines * room_pitch);
  auto* offsets = call.scratch<float>(zeros ? m * n : 0);
  parallel_parts(n, parts, [&](int part, int64_t begin, int64_t end) {
    float* room = rooms + part * kLines * room_pitch;
    std::fill_n(room, kLines * room_pitch, 0.0F);
    multiply_columns(p, reordered, pitch, begin, end, room, room_pitch, sums);
    if (!zeros) return;
    dot_rows(group_sums, m, NarrowRows{zeros.data, zeros.dtype, groups}.from(begin, 0), end - begin,
             groups, offsets + begin, n);
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = begin; j < end; ++j) sums[i * n + j] += offsets[i * n + j];
    }
  });
  return true;
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

bool quantized::multiply_nibbles(Call& call, const ScaledProduct& product, const float* a,
                                 float* sums) {
  return OPPERF_SIMD(nibble_product)(call, product, a, sums);
}

}  // namespace opperf
#endif
