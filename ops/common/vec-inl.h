// A vector of floats that behaves like a number, so that a formula written for scalars runs on it.
// Included once per SIMD target.
#if defined(OPPERF_VEC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_VEC_INL_H
#undef OPPERF_VEC_INL_H
#else
#define OPPERF_VEC_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
inline constexpr int64_t kLanes = hn::MaxLanes(FloatTag());
inline constexpr int64_t kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;
/// Whether `Min` and `Max` give their second argument if either is NaN.
inline constexpr bool kKeepsSecondOfNan =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4;

// The functions here are `inline` but never forced inline. Their callers include formulas that take
// on this target's instruction set only once they have been inlined into a loop themselves.
struct Mask {
  hn::Mask<FloatTag> raw;
};

struct Vec {
  hn::Vec<FloatTag> raw;

  explicit Vec(hn::Vec<FloatTag> lanes) : raw(lanes) {}
  explicit Vec(double value) : raw(hn::Set(FloatTag(), static_cast<float>(value))) {}
};

inline Vec load(const float* from) { return Vec(hn::LoadU(FloatTag(), from)); }
inline void store(Vec v, float* to) { hn::StoreU(v.raw, FloatTag(), to); }

inline Vec operator+(Vec a, Vec b) { return Vec(hn::Add(a.raw, b.raw)); }
inline Vec operator-(Vec a, Vec b) { return Vec(hn::Sub(a.raw, b.raw)); }
inline Vec operator*(Vec a, Vec b) { return Vec(hn::Mul(a.raw, b.raw)); }
inline Vec operator/(Vec a, Vec b) { return Vec(hn::Div(a.raw, b.raw)); }
inline Vec operator-(Vec a) { return Vec(hn::Neg(a.raw)); }

inline Mask operator==(Vec a, Vec b) { return {hn::Eq(a.raw, b.raw)}; }
/// True for NaN, as it is for scalars and unlike Highway's own.
inline Mask operator!=(Vec a, Vec b) { return {hn::Not(hn::Eq(a.raw, b.raw))}; }
inline Mask operator<(Vec a, Vec b) { return {hn::Lt(a.raw, b.raw)}; }
inline Mask operator<=(Vec a, Vec b) { return {hn::Le(a.raw, b.raw)}; }
inline Mask operator>(Vec a, Vec b) { return {hn::Gt(a.raw, b.raw)}; }
inline Mask operator>=(Vec a, Vec b) { return {hn::Ge(a.raw, b.raw)}; }
inline Mask operator&&(Mask a, Mask b) { return {hn::And(a.raw, b.raw)}; }
inline Mask operator||(Mask a, Mask b) { return {hn::Or(a.raw, b.raw)}; }
inline Mask operator!=(Mask a, Mask b) { return {hn::Xor(a.raw, b.raw)}; }
inline Mask operator!(Mask a) { return {hn::Not(a.raw)}; }

inline bool any(Mask mask) { return !hn::AllFalse(FloatTag(), mask.raw); }
inline Vec select(Mask mask, Vec yes, Vec no) {
  return Vec(hn::IfThenElse(mask.raw, yes.raw, no.raw));
}

/// Gives `otherwise` if either is NaN.
inline Vec if_larger(Vec x, Vec otherwise) {
  if constexpr (kKeepsSecondOfNan) return Vec(hn::Max(x.raw, otherwise.raw));
  return select(x > otherwise, x, otherwise);
}
inline Vec zero_unless(Mask mask, Vec x) { return Vec(hn::IfThenElseZero(mask.raw, x.raw)); }

/// a * b + c, rounded once where the target has the instruction.
inline Vec mul_add(Vec a, Vec b, Vec c) { return Vec(hn::MulAdd(a.raw, b.raw, c.raw)); }
inline Vec abs(Vec x) { return Vec(hn::Abs(x.raw)); }
inline Vec copysign(Vec magnitude, Vec sign) { return Vec(hn::CopySign(magnitude.raw, sign.raw)); }
inline Vec floor(Vec x) { return Vec(hn::Floor(x.raw)); }
inline Vec ceil(Vec x) { return Vec(hn::Ceil(x.raw)); }
inline Vec trunc(Vec x) { return Vec(hn::Trunc(x.raw)); }
inline Vec sqrt(Vec x) {
#if HWY_TARGET == HWY_SCALAR
  return Vec(__builtin_sqrtf(x.raw.raw));  // Highway's scalar root is only an estimate
#else
  return Vec(hn::Sqrt(x.raw));
#endif
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
