#include "ops/common/simd.h"
#include "ops/optimizer/rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

struct VectorAccess {
  Vec read(const float* from) const { return load(from); }
  void write(Vec v, float* to) const { store(v, to); }
};

/// The count is a multiple of `kLanes`.
template <class Formula>
HWY_FLATTEN void update_vectors(const fn::Rates& shared_rates,
                                const fn::UpdateSpan<float>& shared_span) {
  // Copies stay in registers, whereas a store might change the originals.
  const fn::Rates rates = shared_rates;
  const fn::UpdateSpan<float> span = shared_span;
  for (int64_t i = 0; i < span.count; i += kLanes) {
    fn::update_at<Formula>(rates, span, i, VectorAccess(),
                           std::make_index_sequence<Formula::kStates>());
  }
}

static_assert(fn::kUpdateLanes % kLanes == 0);

fn::UpdateLoop<float> find_update_loop(optimizer::Rule rule) {
  return fn::visit_rule(rule, [](auto formula) -> fn::UpdateLoop<float> {
    return update_vectors<decltype(formula)>;
  });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

fn::UpdateLoop<float> fn::simd_update_loop(optimizer::Rule rule) {
  return OPPERF_SIMD(find_update_loop)(rule);
}

}  // namespace opperf
#endif
