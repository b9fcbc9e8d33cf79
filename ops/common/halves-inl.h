// Widens the 16-bit and 8-bit dtypes in registers. Included once per SIMD target.
#if defined(OPPERF_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_HALVES_INL_H
#undef OPPERF_HALVES_INL_H
#else
#define OPPERF_HALVES_INL_H
#endif

#include "ops/common/lanes-inl.h"
#include "runtime/float8.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

using HalfTag = hn::Rebind<uint16_t, FloatTag>;

template <class Lanes>
HWY_INLINE Vec widen(Lanes lanes, const float* from) {
  return lanes.read(from);
}

HWY_INLINE Vec widen(AllLanes /*lanes*/, const BFloat16* from) {
  const auto halves = hn::LoadU(HalfTag(), reinterpret_cast<const uint16_t*>(from));
  const auto words = hn::PromoteTo(hn::RebindToUnsigned<FloatTag>(), halves);
  return Vec(hn::BitCast(FloatTag(), hn::ShiftLeft<16>(words)));
}

HWY_INLINE Vec from_float16(hn::Vec<HalfTag> bits) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON
  return Vec(hn::PromoteTo(FloatTag(), hn::BitCast(hn::Rebind<hwy::float16_t, FloatTag>(), bits)));
#else
  // The other targets emulate float16 in a way that loses infinities and NaN.
  uint16_t halves[kLanes];
  float values[kLanes];
  hn::StoreU(bits, HalfTag(), halves);
  for (int64_t i = 0; i < kLanes; ++i) values[i] = Float16{halves[i]}.value();
  return load(values);
#endif
}

HWY_INLINE Vec widen(AllLanes /*lanes*/, const Float16* from) {
  return from_float16(hn::LoadU(HalfTag(), reinterpret_cast<const uint16_t*>(from)));
}

HWY_INLINE Vec widen(AllLanes /*lanes*/, const int8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<int8_t, FloatTag>(), from);
  return Vec(hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), bytes)));
}

template <int kExponentBits>
HWY_INLINE Vec widen(AllLanes /*lanes*/, const Float8<kExponentBits>* from) {
  const HalfTag tag;
  const auto bytes =
      hn::LoadU(hn::Rebind<int8_t, FloatTag>(), reinterpret_cast<const int8_t*>(from));
  const auto extended = hn::BitCast(tag, hn::PromoteTo(hn::RebindToSigned<HalfTag>(), bytes));
  if constexpr (kExponentBits == 5) return from_float16(hn::ShiftLeft<8>(extended));
  // Bit 14 repeats the sign. It must be set for NaN alone, where adding 1 carries into it.
  const auto bits = hn::ShiftLeft<7>(extended);
  const auto repair = hn::And(hn::Add(bits, hn::Set(tag, 0x80)), hn::Set(tag, 0x4000));
  return from_float16(hn::Xor(bits, repair)) * Vec(256);
}

template <class Narrow>
requires(sizeof(Narrow) <= 2) HWY_INLINE Vec widen(FirstLanes lanes, const Narrow* from) {
  Narrow values[kLanes];
#if HWY_TARGET == HWY_AVX3
  using Word = hwy::UnsignedFromSize<sizeof(Narrow)>;
  const hn::Rebind<Word, FloatTag> tag;
  hn::StoreU(hn::MaskedLoad(hn::FirstN(tag, lanes.count), tag, reinterpret_cast<const Word*>(from)),
             tag, reinterpret_cast<Word*>(values));
#else
  for (size_t i = 0; i < kLanes; ++i) values[i] = i < lanes.count ? from[i] : Narrow{};
#endif
  return widen(AllLanes(), values);
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
