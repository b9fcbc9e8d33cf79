// Reads and writes `Floats` as vectors, so that one loop serves float32, float16 and bfloat16
// without a pass that converts. Included once per SIMD target.
#if defined(OPPERF_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_FLOATS_INL_H
#undef OPPERF_FLOATS_INL_H
#else
#define OPPERF_FLOATS_INL_H
#endif

#include "ops/common/floats.h"
#include "ops/common/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

/// Stands for each array's own dtype, which a loop then tests at every access.
struct AnyFloat {};

/// For arrays that all hold T: float, BFloat16 or AnyFloat.
template <class T>
class Access {
 public:
  /// Calls `body` with a pointer to element `i`. A lambda needs HWY_ATTR.
  template <class Body>
  static HWY_INLINE auto at(Floats array, int64_t i, const Body& body) {
    if constexpr (std::is_same_v<T, AnyFloat>) {
      if (array.dtype == DType::float32) return body(static_cast<float*>(array.data) + i);
      if (array.dtype == DType::bfloat16) return body(static_cast<BFloat16*>(array.data) + i);
      return body(static_cast<Float16*>(array.data) + i);
    } else {
      return body(static_cast<T*>(array.data) + i);
    }
  }

  /// Into lanes of float or double.
  template <class Tag, class Lanes>
  static HWY_INLINE hn::Vec<Tag> read(Tag tag, Lanes lanes, Floats from, int64_t i) {
    return at(from, i, [&](const auto* first) HWY_ATTR { return widen(tag, lanes, first); });
  }
  template <class Lanes>
  static HWY_INLINE Vec read(Lanes lanes, Floats from, int64_t i) {
    return Vec(read(FloatTag(), lanes, from, i));
  }

  template <class Lanes>
  HWY_INLINE void write(Lanes lanes, Vec x, Floats to, int64_t i) const {
    at(to, i, [&](auto* first) HWY_ATTR { narrower_.write(lanes, x, first); });
  }
  /// Two adjacent vectors, which is quicker than one after the other.
  HWY_INLINE void write_two(Vec x, Vec next, Floats to, int64_t i) const {
    at(to, i, [&](auto* first) HWY_ATTR { narrower_.write_two(x, next, first); });
  }

  static HWY_INLINE void prefetch(Floats array, int64_t i) {
    const int64_t bytes = std::is_same_v<T, AnyFloat> ? array.element_bytes() : sizeof(T);
    __builtin_prefetch(static_cast<const char*>(array.data) + i * bytes);
  }

 private:
  Narrower narrower_;
};

/// Calls `body` with a value of the T whose `Access` is the quickest for arrays of that
/// `common_dtype`.
template <class Body>
auto visit_floats(std::optional<DType> common, const Body& body) {
  if (common == DType::float32) return body(float{});
  if constexpr (kLanes >= 8) {
    if (common == DType::bfloat16) return body(BFloat16{});
  }
  return body(AnyFloat{});
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
