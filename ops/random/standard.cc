#include "ops/random/standard.h"

#include <numbers>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/random/standard.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using rng::kPartner;

template <int kBits>
HWY_INLINE Vec leading_bits(const uint32_t* words) {
  const auto bits = hn::ShiftRight<32 - kBits>(hn::LoadU(WordTag(), words));
  return Vec(hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), bits)));
}

/// At most 22.2. A float has room for all the bits of a small uniform draw, which make the tail.
HWY_INLINE Vec exponential(const uint32_t* words) {
  const Vec unit = mul_add(leading_bits<31>(words), Vec(0x1p-31), Vec(0x1p-32));
  return Vec(0) - detail::natural_log(detail::log_parts(unit), Vec(0));
}

HWY_INLINE void normal_pair(const uint32_t* words, float* draws) {
  const Vec radius = sqrt(Vec(2) * exponential(words));
  // The angle covers the right half of the circle, and the last bit may mirror it.
  const Vec angle = mul_add(leading_bits<31>(words + kPartner), Vec(std::numbers::pi * 0x1p-31),
                            Vec(-std::numbers::pi / 2));
  const auto mirror = hn::ShiftLeft<31>(hn::LoadU(WordTag(), words + kPartner));
  const Vec square = angle * angle;
  const Vec sine = angle * detail::polynomial(square, -1.0 / 39916800, 1.0 / 362880, -1.0 / 5040,
                                              1.0 / 120, -1.0 / 6, 1.0);
  const Vec cosine = detail::polynomial(square, 1.0 / 479001600, -1.0 / 3628800, 1.0 / 40320,
                                        -1.0 / 720, 1.0 / 24, -0.5, 1.0);
  store(Vec(hn::Xor((radius * cosine).raw, hn::BitCast(FloatTag(), mirror))), draws);
  store(radius * sine, draws + kPartner);
}

HWY_FLATTEN void transform_words(rng::Law law, const uint32_t* words, float* draws, int64_t count) {
  if (law == rng::Law::uniform) {
    for (int64_t i = 0; i < count; i += kLanes)
      store(leading_bits<24>(words + i) * Vec(0x1p-24), draws + i);
  } else if (law == rng::Law::exponential) {
    for (int64_t i = 0; i < count; i += kLanes) store(exponential(words + i), draws + i);
  } else {
    for (int64_t start = 0; start < count; start += 2 * kPartner) {
      for (int64_t i = start; i < start + kPartner; i += kLanes) normal_pair(words + i, draws + i);
    }
  }
}

/// In double, so that nothing overflows on the way and the result is rounded once.
void place_draws(rng::Placement placement, const float* draws, float* out, int64_t count) {
  const double shift = placement.shift;
  const double scale = placement.scale;
  const auto least = static_cast<float>(placement.least);
  const auto most = static_cast<float>(placement.most);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const auto x = static_cast<float>(shift + scale * draws[i]);
    const float raised = x < least ? least : x;
    out[i] = raised > most ? most : raised;
  }
}

template <bool kIsUniform>
bool place_each_draw(const float* a, const float* b, const float* draws, float* out,
                     int64_t count) {
  int is_plain = 1;
#pragma omp simd reduction(& : is_plain)
  for (int64_t i = 0; i < count; ++i) {
    const double scale = kIsUniform ? static_cast<double>(b[i]) - a[i] : b[i];
    const auto x = static_cast<float>(a[i] + scale * draws[i]);
    out[i] = x;
    is_plain &=
        static_cast<int>(std::abs(x) < INFINITY) & static_cast<int>(!kIsUniform || x != b[i]);
  }
  return is_plain != 0;
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::rng {
namespace {

int64_t in_whole_pairs(int64_t count) { return ceil_div(count, 2 * kPartner) * 2 * kPartner; }

}  // namespace

void standard_draws(const Bits& bits, Law law, int64_t first, int64_t count, float* draws) {
  count = in_whole_pairs(count);
  alignas(64) Words words;
  bits.words(0, first, count, words.data());
  OPPERF_SIMD(transform_words)(law, words.data(), draws, count);
}

void standard_draws(const Bits& bits, Law law, int64_t first, int64_t count, double* draws) {
  count = in_whole_pairs(count);
  alignas(64) Words leading;
  alignas(64) Words trailing;
  bits.words(0, first, count, leading.data());
  bits.words(1, first, count, trailing.data());
  const auto unit = [&](int64_t i) { return fine_unit(leading[i], trailing[i]); };
  for (int64_t i = 0; i < count; ++i) {
    if (law != Law::normal) {
      draws[i] = law == Law::uniform ? unit(i) : -std::log(unit(i));
    } else if (i / kPartner % 2 == 0) {
      const double radius = std::sqrt(-2 * std::log(unit(i)));
      const double angle = std::numbers::pi * (unit(i + kPartner) - 0.5);
      draws[i] = (leading[i + kPartner] % 2 == 0 ? radius : -radius) * std::cos(angle);
      draws[i + kPartner] = radius * std::sin(angle);
    }
  }
}

void place(const Placement& placement, const float* draws, float* out, int64_t count) {
  OPPERF_SIMD(place_draws)(placement, draws, out, count);
}

bool place_each(Law law, const float* a, const float* b, const float* draws, float* out,
                int64_t count) {
  return (law == Law::uniform ? OPPERF_SIMD(place_each_draw<true>)
                              : OPPERF_SIMD(place_each_draw<false>))(a, b, draws, out, count);
}

}  // namespace opperf::rng
#endif
