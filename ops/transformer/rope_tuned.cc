#include "ops/common/simd.h"
#include "ops/transformer/rope.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/transformer/rope_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void turn_halves(const rope::Turn<Floats, float>& shared) {
  const rope::Turn<Floats, float> turn = shared;
  const Access<T> access;
  for_each_vector(0, turn.pairs, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec first = access.read(lanes, turn.from, i);
    const Vec second = access.read(lanes, turn.from, i + turn.pairs);
    const Vec cos = lanes.read(turn.cos + i);
    const Vec sin = lanes.read(turn.sin + i) * Vec(turn.sign);
    access.write(lanes, first * cos - second * sin, turn.to, i);
    access.write(lanes, second * cos + first * sin, turn.to, i + turn.pairs);
  });
}

#if HWY_TARGET == HWY_SCALAR
template <class T>
void turn_neighbours(const rope::Turn<Floats, float>& turn) {
  for (int64_t i = 0; i < turn.pairs; ++i)
    turn_halves<T>(
        {turn.from + 2 * i, turn.cos + i, turn.sin + i, turn.to + 2 * i, 1, false, turn.sign});
}
#else
HWY_INLINE hn::Vec<FloatTag> read_half(AllLanes /*lanes*/, const float* from) {
  return hn::ZeroExtendVector(FloatTag(), hn::LoadU(hn::Half<FloatTag>(), from));
}
HWY_INLINE hn::Vec<FloatTag> read_half(FirstLanes lanes, const float* from) {
  return FirstLanes{lanes.count / 2}.read(FloatTag(), from);
}

template <class T>
HWY_FLATTEN void turn_neighbours(const rope::Turn<Floats, float>& shared) {
  const rope::Turn<Floats, float> turn = shared;
  const Access<T> access;
  const FloatTag tag;
  const auto twice = hn::IndicesFromVec(tag, hn::ShiftRight<1>(hn::Iota(IntTag(), 0)));
  const Vec signs(hn::OddEven(Vec(turn.sign).raw, Vec(-turn.sign).raw));
  for_each_vector(0, 2 * turn.pairs, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec cos(hn::TableLookupLanes(read_half(lanes, turn.cos + i / 2), twice));
    const Vec sin(hn::TableLookupLanes(read_half(lanes, turn.sin + i / 2), twice));
    const Vec x = access.read(lanes, turn.from, i);
    access.write(lanes, x * cos + Vec(hn::Reverse2(tag, x.raw)) * (sin * signs), turn.to, i);
  });
}
#endif

rope::TurnLoop find_turn_loop(DType dtype, bool interleaved) {
  return visit_floats(
      dtype, [&]<class T>(T) { return interleaved ? &turn_neighbours<T> : &turn_halves<T>; });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

rope::TurnLoop rope::active_loop(DType dtype, bool interleaved) {
  return OPPERF_SIMD(find_turn_loop)(dtype, interleaved);
}

}  // namespace opperf
#endif
