// Widens float16 and bfloat16 in registers. Included once per SIMD target.
#if defined(OPPERF_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_HALVES_INL_H
#undef OPPERF_HALVES_INL_H
#else
#define OPPERF_HALVES_INL_H
#endif

#include "ops/common/lanes-inl.h"
#include "runtime/half.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <class Lanes>
HWY_INLINE Vec widen(Lanes lanes, const float* from) {
  return lanes.read(from);
}

HWY_INLINE Vec widen(AllLanes /*lanes*/, const BFloat16* from) {
  const auto halves =
      hn::LoadU(hn::Rebind<uint16_t, FloatTag>(), reinterpret_cast<const uint16_t*>(from));
  const auto words = hn::PromoteTo(hn::RebindToUnsigned<FloatTag>(), halves);
  return Vec(hn::BitCast(FloatTag(), hn::ShiftLeft<16>(words)));
}

HWY_INLINE Vec widen(AllLanes /*lanes*/, const Float16* from) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  return Vec(
      hn::PromoteTo(FloatTag(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from))));
#else
  // The other targets emulate float16 in a way that loses infinities and NaN.
  float values[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) values[i] = from[i].value();
  return load(values);
#endif
}

template <class Half>
requires(sizeof(Half) == 2) HWY_INLINE Vec widen(FirstLanes lanes, const Half* from) {
#if HWY_TARGET == HWY_AVX3
  const hn::Rebind<uint16_t, FloatTag> tag;
  uint16_t bits[kLanes];
  hn::StoreU(
      hn::MaskedLoad(hn::FirstN(tag, lanes.count), tag, reinterpret_cast<const uint16_t*>(from)),
      tag, bits);
#else
  uint16_t bits[kLanes];
  for (size_t i = 0; i < kLanes; ++i) bits[i] = i < lanes.count ? from[i].bits : 0;
#endif
  return widen(AllLanes(), reinterpret_cast<const Half*>(bits));
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
