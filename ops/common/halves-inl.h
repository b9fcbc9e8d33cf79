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

/// Whether Highway converts float16. Its emulation loses infinities and NaN.
inline constexpr bool kHasFloat16 =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON;

template <class Tag, class Word>
HWY_INLINE hn::Vec<Tag> read_words(Tag tag, AllLanes /*lanes*/, const Word* from) {
  return hn::LoadU(tag, from);
}

template <class Tag, class Word>
HWY_INLINE hn::Vec<Tag> read_words(Tag tag, FirstLanes lanes, const Word* from) {
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(tag, lanes.count), tag, from);
#else
  Word words[kLanes];
  for (size_t i = 0; i < kLanes; ++i) words[i] = i < lanes.count ? from[i] : 0;
  return hn::LoadU(tag, words);
#endif
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> from_float16(Tag tag, hn::Vec<hn::Rebind<uint16_t, Tag>> bits) {
  if constexpr (kHasFloat16) {
    return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), bits));
  } else {
    uint16_t halves[kLanes];
    float values[kLanes];
    hn::StoreU(bits, hn::Rebind<uint16_t, Tag>(), halves);
    for (size_t i = 0; i < hn::MaxLanes(tag); ++i) values[i] = Float16{halves[i]}.value();
    return hn::LoadU(tag, values);
  }
}

/// Reads float32, float16 or bfloat16 into lanes of float or double.
template <class Tag, class Lanes, class T>
HWY_INLINE hn::Vec<Tag> widen(Tag tag, Lanes lanes, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return lanes.read(tag, from);
  } else {
    const hn::Rebind<float, Tag> floats;
    const auto bits =
        read_words(hn::Rebind<uint16_t, Tag>(), lanes, reinterpret_cast<const uint16_t*>(from));
    if constexpr (std::is_same_v<T, BFloat16>) {
      const auto words = hn::PromoteTo(hn::Rebind<uint32_t, Tag>(), bits);
      return from_floats(tag, hn::BitCast(floats, hn::ShiftLeft<16>(words)));
    } else {
      return from_floats(tag, from_float16(floats, bits));
    }
  }
}

template <class Lanes, class T>
requires(sizeof(T) > 1) HWY_INLINE Vec widen(Lanes lanes, const T* from) {
  return Vec(widen(FloatTag(), lanes, from));
}

template <class Lanes>
HWY_INLINE Vec widen(Lanes lanes, const int8_t* from) {
  const auto bytes = read_words(hn::Rebind<int8_t, FloatTag>(), lanes, from);
  return Vec(hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), bytes)));
}

template <class Lanes, int kExponentBits>
HWY_INLINE Vec widen(Lanes lanes, const Float8<kExponentBits>* from) {
  const HalfTag tag;
  const auto bytes =
      read_words(hn::Rebind<int8_t, FloatTag>(), lanes, reinterpret_cast<const int8_t*>(from));
  const auto extended = hn::BitCast(tag, hn::PromoteTo(hn::RebindToSigned<HalfTag>(), bytes));
  if constexpr (kExponentBits == 5)
    return Vec(from_float16(FloatTag(), hn::ShiftLeft<8>(extended)));
  // Bit 14 repeats the sign. It must be set for NaN alone, where adding 1 carries into it.
  const auto bits = hn::ShiftLeft<7>(extended);
  const auto repair = hn::And(hn::Add(bits, hn::Set(tag, 0x80)), hn::Set(tag, 0x4000));
  return Vec(from_float16(FloatTag(), hn::Xor(bits, repair))) * Vec(256);
}

/// Writes vectors as float32, or rounds them as `BFloat16::from` and `Float16::from` do.
class Narrower {
 public:
  template <class Lanes>
  HWY_INLINE void write(Lanes lanes, Vec x, float* to) const {
    lanes.write(x, to);
  }

  template <class Half>
  requires(sizeof(Half) == 2) HWY_INLINE void write(AllLanes /*lanes*/, Vec x, Half* to) const {
    hn::StoreU(bits(x, Half{}), HalfTag(), reinterpret_cast<uint16_t*>(to));
  }

  template <class Half>
  requires(sizeof(Half) == 2) HWY_INLINE void write(FirstLanes lanes, Vec x, Half* to) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(bits(x, Half{}), hn::FirstN(HalfTag(), lanes.count), HalfTag(),
                     reinterpret_cast<uint16_t*>(to));
#else
    Half values[kLanes];
    write(AllLanes(), x, values);
    for (size_t i = 0; i < kLanes; ++i) {
      if (i < lanes.count) to[i] = values[i];
    }
#endif
  }

  template <class T>
  HWY_INLINE void write_two(Vec x, Vec next, T* to) const {
#if HWY_TARGET == HWY_AVX3
    if constexpr (std::is_same_v<T, BFloat16>) {
      if (HWY_LIKELY(suits_instruction(x, next))) {
        hn::Vec<IntTag> both;
        asm volatile("vcvtne2ps2bf16 %1, %2, %0"
                     : "=v"(both.raw)
                     : "v"(x.raw.raw), "v"(next.raw.raw));
        return hn::StoreU(both, IntTag(), reinterpret_cast<int32_t*>(to));
      }
      hn::StoreU(rounded(x), HalfTag(), reinterpret_cast<uint16_t*>(to));
      return hn::StoreU(rounded(next), HalfTag(), reinterpret_cast<uint16_t*>(to + kLanes));
    }
#endif
    write(AllLanes(), x, to);
    write(AllLanes(), next, to + kLanes);
  }

 private:
  static HWY_INLINE hn::Vec<HalfTag> rounded(Vec x) {
    const hn::RebindToUnsigned<FloatTag> tag;
    const auto bits = hn::BitCast(tag, x.raw);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
    const auto nearest = hn::IfThenElse(hn::RebindMask(tag, hn::Eq(x.raw, x.raw)),
                                        hn::Add(hn::Add(bits, odd), hn::Set(tag, 0x7fff)),
                                        hn::Or(bits, hn::Set(tag, 0x400000)));
    return hn::DemoteTo(HalfTag(), hn::BitCast(IntTag(), hn::ShiftRight<16>(nearest)));
  }

  HWY_INLINE hn::Vec<HalfTag> bits(Vec x, BFloat16 /*type*/) const {
#if HWY_TARGET == HWY_AVX3
    if (HWY_LIKELY(suits_instruction(x, x))) {
      hn::Vec<HalfTag> halves;
      asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(x.raw.raw));
      return halves;
    }
#endif
    return rounded(x);
  }

  static HWY_INLINE hn::Vec<HalfTag> bits(Vec x, Float16 /*type*/) {
    if constexpr (kHasFloat16) {
      return hn::BitCast(HalfTag(), hn::DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>(), x.raw));
    } else {
      float values[kLanes];
      uint16_t halves[kLanes];
      store(x, values);
      for (int64_t i = 0; i < kLanes; ++i) halves[i] = Float16::from(values[i]).bits;
      return hn::LoadU(HalfTag(), halves);
    }
  }

#if HWY_TARGET == HWY_AVX3
  /// It gives 0 for a subnormal. Neither Highway 1.0 nor this target has its name.
  HWY_INLINE bool suits_instruction(Vec x, Vec y) const {
    constexpr int kSubnormal = 0x20;
    // NOLINTBEGIN(portability-simd-intrinsics)
    return has_instruction_ &&
           _kortestz_mask16_u8(_mm512_fpclass_ps_mask(x.raw.raw, kSubnormal),
                               _mm512_fpclass_ps_mask(y.raw.raw, kSubnormal)) != 0;
    // NOLINTEND(portability-simd-intrinsics)
  }

  bool has_instruction_ = __builtin_cpu_supports("avx512bf16") != 0;
#endif
};

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
