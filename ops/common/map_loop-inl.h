// The SIMD loop of an elementwise expression.
// Included once per SIMD target.
#if defined(OPPERF_MAP_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_MAP_LOOP_INL_H
#undef OPPERF_MAP_LOOP_INL_H
#else
#define OPPERF_MAP_LOOP_INL_H
#endif

#include "ops/common/floats-inl.h"
#include "ops/common/formula.h"
#include "ops/common/map_driver.h"
#include "ops/common/vec_math-inl.h"
#include "ops/common/vec_sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <int64_t kWays>
struct MapStep {
  hn::Vec<FloatTag> ways[kWays];
};

template <class T, int64_t kWays, unsigned kUses, int kOperand>
HWY_INLINE MapStep<kWays> read_step(const MapArrays& x, int64_t i) {
  MapStep<kWays> step;
  if constexpr ((kUses >> kOperand & 1U) != 0) {
    const int64_t moves = (x.repeated >> kOperand & 1U) != 0 ? 0 : -1;
    Access<T>::at(x.in[kOperand], i & moves, [&](const auto* first) HWY_ATTR {
#pragma GCC unroll 4
      for (int64_t way = 0; way < kWays; ++way)
        step.ways[way] = widen(FloatTag(), AllLanes(), first + way * kLanes);
    });
  } else {
    for (auto& way : step.ways) way = Vec(0).raw;
  }
  return step;
}

template <class T, int64_t kWays>
HWY_INLINE void write_step(const Access<T>& access, const MapStep<kWays>& step, Floats to,
                           int64_t i) {
  if constexpr (kWays == 1) access.write(AllLanes(), Vec(step.ways[0]), to, i);
#pragma GCC unroll 2
  for (int64_t way = 1; way < kWays; way += 2)
    access.write_two(Vec(step.ways[way - 1]), Vec(step.ways[way]), to, i + (way - 1) * kLanes);
}

template <class Expression, class T>
HWY_FLATTEN void map_loop(const MapArrays& shared, int64_t count) {
  constexpr bool kIsPair = requires { typename Expression::Second; };
  // The compiler interleaves the vectors of a step, which hides the latency of a long formula.
  constexpr int64_t kWays = kLanes < 8 ? 1 : (kIsPair ? 2 : 4);
  // A copy stays in registers, whereas a store might change the original.
  MapArrays x = shared;
  alignas(64) uint32_t repeats[kMaxOperands][kWays * kLanes];
#pragma GCC unroll 3
  for (int k = 0; k < kMaxOperands; ++k) {
    if (((x.repeated & Expression::kUses) >> k & 1U) == 0) continue;
    const hn::RebindToUnsigned<FloatTag> tag;
    const auto words = hn::Set(tag, x.in[k].repeated_bits());
    for (int64_t way = 0; way < kWays; ++way) hn::StoreU(words, tag, repeats[k] + way * kLanes);
    x.in[k].data = repeats[k];
  }
  const Access<T> access;
  for (int64_t next = 0; next < count; next += kWays * kLanes) {
    const int64_t i = std::min(next, count - kWays * kLanes);
    const auto a = read_step<T, kWays, Expression::kUses, 0>(x, i);
    const auto b = read_step<T, kWays, Expression::kUses, 1>(x, i);
    const auto c = read_step<T, kWays, Expression::kUses, 2>(x, i);
    MapStep<kWays> first;
    [[maybe_unused]] MapStep<kWays> second;
#pragma GCC unroll 4
    for (int64_t way = 0; way < kWays; ++way) {
      const auto result = Expression::apply(Vec(a.ways[way]), Vec(b.ways[way]), Vec(c.ways[way]));
      if constexpr (kIsPair) {
        first.ways[way] = result[0].raw;
        second.ways[way] = result[1].raw;
      } else {
        first.ways[way] = result.raw;
      }
    }
    write_step(access, first, x.out[0], i);
    if constexpr (kIsPair) write_step(access, second, x.out[1], i);
  }
}

/// A costly formula hides the tests of the dtypes, so one loop serves them all.
template <class Expression>
FloatLoop find_map_loop(std::optional<DType> common) {
  if constexpr (Expression::kEffort == 1) {
    return visit_floats(common, []<class T>(T) { return &map_loop<Expression, T>; });
  } else {
    return map_loop<Expression, AnyFloat>;
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
