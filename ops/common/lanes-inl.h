// Lets one loop body serve both whole vectors and the last few elements of a row, without touching
// memory beyond them. Included once per SIMD target.
#if defined(OPPERF_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_LANES_INL_H
#undef OPPERF_LANES_INL_H
#else
#define OPPERF_LANES_INL_H
#endif

#include <type_traits>

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

using DoubleTag = hn::ScalableTag<double>;

template <class Tag>
HWY_INLINE hn::Vec<Tag> from_floats(Tag tag, hn::Vec<hn::Rebind<float, Tag>> floats) {
  if constexpr (std::is_same_v<Tag, FloatTag>) {
    return floats;
  } else {
    return hn::PromoteTo(tag, floats);
  }
}

struct AllLanes {
  /// Reads floats into lanes of float or double.
  template <class Tag>
  HWY_INLINE hn::Vec<Tag> read(Tag tag, const float* from) const {
    return from_floats(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
  }
  HWY_INLINE Vec read(const float* from) const { return load(from); }
  HWY_INLINE void write(Vec v, float* to) const { store(v, to); }
  /// `inside` in the lanes that are in use, and `outside` in the others.
  template <class Tag, class V>
  HWY_INLINE V blend(Tag /*tag*/, V inside, V /*outside*/) const {
    return inside;
  }
  HWY_INLINE Vec or_zero(Vec v) const { return v; }
};

/// As `AllLanes`, for the first `count`. The others read as 0.
struct FirstLanes {
  size_t count;

  template <class Tag>
  HWY_INLINE hn::Vec<Tag> read(Tag tag, const float* from) const {
    const hn::Rebind<float, Tag> floats;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return from_floats(tag, hn::MaskedLoad(hn::FirstN(floats, count), floats, from));
#else
    float lanes[kLanes] = {};
    for (size_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0;
    return from_floats(tag, hn::LoadU(floats, lanes));
#endif
  }
  HWY_INLINE Vec read(const float* from) const { return Vec(read(FloatTag(), from)); }
  HWY_INLINE void write(Vec v, float* to) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(v.raw, hn::FirstN(FloatTag(), count), FloatTag(), to);
#elif HWY_TARGET == HWY_AVX2
    // A masked store is microcoded on AMD's cores.
    if (count >= kLanes) return store(v, to);
    const hn::Half<FloatTag> half;
    auto rest = hn::LowerHalf(half, v.raw);
    if ((count & 4) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, v.raw);
    }
    if ((count & 2) != 0) {
      hn::StoreU(hn::LowerHalf(rest), hn::Half<decltype(half)>(), to + (count & 4));
      rest = hn::ConcatUpperUpper(half, rest, rest);
    }
    if ((count & 1) != 0) to[count - 1] = hn::GetLane(rest);
#else
    float lanes[kLanes];
    store(v, lanes);
    for (size_t i = 0; i < kLanes; ++i) {
      if (i < count) to[i] = lanes[i];
    }
#endif
  }
  template <class Tag, class V>
  HWY_INLINE V blend(Tag tag, V inside, V outside) const {
    return hn::IfThenElse(hn::FirstN(tag, count), inside, outside);
  }
  HWY_INLINE Vec or_zero(Vec v) const { return Vec(blend(FloatTag(), v.raw, Vec(0).raw)); }
};

/// Calls `body(i, lanes)` for each vector of [begin, end). A lambda needs HWY_ATTR.
template <int64_t kStep = kLanes, class Body>
HWY_INLINE void for_each_vector(int64_t begin, int64_t end, const Body& body) {
  int64_t i = begin;
  for (; i + kStep <= end; i += kStep) body(i, AllLanes());
  if (kStep > 1 && i < end) body(i, FirstLanes{static_cast<size_t>(end - i)});
}

HWY_INLINE float sum_of_lanes(Vec v) { return hn::GetLane(hn::SumOfLanes(FloatTag(), v.raw)); }

/// The number of elements that one vector of floats may add up before the sum moves to a double.
inline constexpr int64_t kFloatSumBlock = 16 * kLanes;

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
