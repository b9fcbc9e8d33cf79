#include "bench/check/tolerance.h"

#include <algorithm>
#include <cmath>

namespace opperf::bench {
namespace {

bool reads_outputs(const Plan& plan) {
  const Reads reads = plan.backward_reads();
  for (size_t i = 0; i < plan.out.size(); ++i) {
    if (reads.outputs.contains(i)) return true;
  }
  return false;
}

/// About how many terms are added up for each element of a result.
double terms_per_element(const Plan& plan, Pass pass, int64_t result_size) {
  double terms = plan.cost(pass).flops / 2;
  for (const TensorType& input : plan.in)
    terms = std::max(terms, static_cast<double>(input.size()));
  return terms / static_cast<double>(std::max<int64_t>(result_size, 1));
}

}  // namespace

Accuracy accuracy_of(const Plan& plan, Pass pass) {
  return pass == Pass::forward ? plan.op->accuracy : plan.op->gradient.accuracy;
}

Tolerance tolerance_for(const Plan& plan, Pass pass, DType dtype) {
  const Accuracy accuracy = accuracy_of(plan, pass);
  if (!is_floating(dtype)) return {};
  if (accuracy.kind == Accuracy::Kind::exact) return {.epsilon = float_limits(dtype).epsilon};
  double coarsest = 0;
  for (const DType involved : {dtype, plan.dtype(), plan.out.empty() ? dtype : plan.out[0].dtype}) {
    // Operands of float8 are widened without loss, so only a result of it is coarse.
    if (is_float8(involved) && involved != dtype) continue;
    if (is_floating(involved)) coarsest = std::max(coarsest, float_limits(involved).epsilon);
  }
  // 16-bit values are stored in their dtype but computed in float32.
  const double epsilon = std::min(coarsest, float_limits(DType::float32).epsilon);
  const double storing = coarsest > epsilon ? coarsest : 0;
  const bool is_wide = epsilon == float_limits(DType::float64).epsilon;
  const double computing = std::max(accuracy.ulps, is_wide ? accuracy.float64_ulps : 0) * epsilon;
  // A gradient that reads the stored outputs inherits their rounding, as it does float32's.
  const bool inherits = pass == Pass::backward && reads_outputs(plan);
  const bool magnifies = accuracy.kind == Accuracy::Kind::elementwise && accuracy.ulps > 32;
  const double inherited = inherits ? (magnifies ? 8 : 4) * storing : 0;

  Tolerance tolerance{.relative = computing + storing + inherited, .epsilon = coarsest};
  tolerance.absolute = tolerance.relative * float_limits(dtype).smallest_normal +
                       (computing + inherited / 2) * accuracy.floor;
  if (accuracy.kind == Accuracy::Kind::summed) {
    tolerance.of_typical = computing + storing;
    tolerance.of_largest = inherited / 4;
    tolerance.of_terms = 4 * epsilon;
  } else {
    tolerance.most_typical = 1;
  }
  return tolerance;
}

Tolerance sound_tolerance(Tolerance own, const Plan& plan, Pass pass, int64_t result_size,
                          bool is_exact) {
  const Accuracy accuracy = accuracy_of(plan, pass);
  if (accuracy.kind == Accuracy::Kind::exact) return own;
  const bool sums = accuracy.kind == Accuracy::Kind::summed;
  // In 16 bits there is little room between a few more roundings and another formula.
  double ulps = sums ? 4 : 2;
  if (own.epsilon <= float_limits(DType::float32).epsilon) {
    // The next narrower dtype is off by 4096 or more. A sum taken in order drifts as a random walk.
    const double drift = sums ? 2 * std::sqrt(terms_per_element(plan, pass, result_size)) : 0;
    ulps = is_exact ? 128 : std::clamp(drift, 512.0, 2048.0);
  }
  own.relative = std::max(own.relative, ulps * own.epsilon);
  own.of_typical = std::max(own.of_typical, ulps * own.epsilon);
  return own;
}

}  // namespace opperf::bench
