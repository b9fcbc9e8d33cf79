#include "ops/common/simd.h"
#include "ops/optimizer/rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

template <class T, class Lanes>
struct Vectors {
  Lanes lanes;
  Access<T> access;

  Vec read(Floats from, int64_t i) const { return access.read(lanes, from, i); }
  void write(Vec x, Floats to, int64_t i) const { access.write(lanes, x, to, i); }
};

template <class Formula, class Kept, class Passing>
HWY_FLATTEN void update_vectors(const fn::Rates& shared_rates,
                                const fn::UpdateSpan<Floats>& shared_span) {
  // Copies stay in registers, whereas a store might change the originals.
  const fn::Rates rates = shared_rates;
  const fn::UpdateSpan<Floats> span = shared_span;
  constexpr std::make_index_sequence<Formula::kStates> kStates;
  const Vectors<Kept, AllLanes> kept;
  const Vectors<Passing, AllLanes> passing;
  int64_t i = 0;
  for (; i + kLanes <= span.count; i += kLanes)
    fn::update_at<Formula>(rates, span, i, kept, passing, kStates);
  if (i == span.count) return;
  const FirstLanes last{static_cast<size_t>(span.count - i)};
  fn::update_at<Formula>(rates, span, i, Vectors<Kept, FirstLanes>{last},
                         Vectors<Passing, FirstLanes>{last}, kStates);
}

fn::UpdateLoop<Floats> find_update_loop(optimizer::Rule rule, const fn::UpdateSpan<Floats>& span) {
  const auto kept = common_dtype({span.weight, span.states[0], span.states[1], span.states[2]});
  const auto passing = common_dtype({span.grad, span.out});
  return fn::visit_rule(rule, [&]<class Formula>(Formula /*formula*/) {
    if (kept == DType::float32 && passing == DType::bfloat16)
      return &update_vectors<Formula, float, BFloat16>;
    return visit_floats(kept == passing ? kept : std::nullopt,
                        []<class T>(T) { return &update_vectors<Formula, T, T>; });
  });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

fn::UpdateLoop<Floats> fn::simd_update_loop(optimizer::Rule rule,
                                            const fn::UpdateSpan<Floats>& span) {
  return OPPERF_SIMD(find_update_loop)(rule, span);
}

}  // namespace opperf
#endif
