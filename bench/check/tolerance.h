// How far a result may lie from the reference; docs/checking.md gives the reasons.
#pragma once

#include <limits>

#include "runtime/plan.h"

namespace opperf::bench {

/// Element i may differ from its reference r[i] by
///   relative * |r[i]| + absolute + of_typical * typical|r| + of_largest * max|r| + of_terms *
///   |t[i]|,
/// where t is the total size of the terms behind each result.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double of_typical = 0;
  double of_largest = 0;
  double of_terms = 0;
  /// Near the end of the dtype's range, a step on the way may overflow although the result does
  /// not.
  bool allows_overflow = false;
  double most_typical = std::numeric_limits<double>::infinity();  ///< a limit on typical|r|
  /// Errors are reported in units of this times |r[i]| + typical|r|, unless it is 0.
  double epsilon = 0;
};

Accuracy accuracy_of(const Plan& plan, Pass pass);
/// What our own kernels keep to, for a result of `dtype`.
Tolerance tolerance_for(const Plan& plan, Pass pass, DType dtype);

/// Widens that to what any sound kernel keeps to. `is_exact` says that the sums need no rounding.
Tolerance sound_tolerance(Tolerance own, const Plan& plan, Pass pass, int64_t result_size,
                          bool is_exact);

}  // namespace opperf::bench
