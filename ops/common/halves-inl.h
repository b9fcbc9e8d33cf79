// Converts the 16-bit and 8-bit dtypes in registers. Included once per SIMD target.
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

/// Rounds floats to bfloat16, as `BFloat16::from` does.
class Narrower {
 public:
  /// Writes two vectors.
  HWY_INLINE void operator()(Vec first, Vec second, BFloat16* to) const {
#if HWY_TARGET == HWY_AVX3
    // The instruction gives 0 for a subnormal. Neither Highway 1.0 nor this target has its name.
    constexpr int kSubnormal = 0x20;
    // NOLINTBEGIN(portability-simd-intrinsics)
    if (has_instruction_ &&
        _kortestz_mask16_u8(_mm512_fpclass_ps_mask(first.raw.raw, kSubnormal),
                            _mm512_fpclass_ps_mask(second.raw.raw, kSubnormal)) != 0) {
      __m512i both;
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first.raw.raw), "v"(second.raw.raw));
      return _mm512_storeu_si512(to, both);
    }
    // NOLINTEND(portability-simd-intrinsics)
#endif
    write(first, to);
    write(second, to + kLanes);
  }

 private:
  static HWY_INLINE void write(Vec x, BFloat16* to) {
    const hn::RebindToUnsigned<FloatTag> tag;
    const auto bits = hn::BitCast(tag, x.raw);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
    const auto rounded = hn::IfThenElse(hn::RebindMask(tag, hn::Eq(x.raw, x.raw)),
                                        hn::Add(hn::Add(bits, odd), hn::Set(tag, 0x7fff)),
                                        hn::Or(bits, hn::Set(tag, 0x400000)));
    hn::StoreU(hn::DemoteTo(HalfTag(), hn::BitCast(IntTag(), hn::ShiftRight<16>(rounded))),
               HalfTag(), reinterpret_cast<uint16_t*>(to));
  }

#if HWY_TARGET == HWY_AVX3
  bool has_instruction_ = __builtin_cpu_supports("avx512bf16") != 0;
#endif
};

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
