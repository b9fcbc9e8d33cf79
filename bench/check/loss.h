// The tolerance of a problem file follows from what its reference loses in the case's dtype.
#pragma once

#include "bench/check/answers.h"

namespace opperf::bench {

/// Widens the comparison by the distance from `rounded` to its expected values, which it may
/// change. The result holds the terms that the comparison then points at.
std::vector<double> allow_for_loss(CheckedTensor& comparison, const Tensor& rounded, DType dtype,
                                   Flavour flavour, Pass pass = Pass::forward);

/// An update may be too small for the tolerance of the values that it changes. Throws `Fault` if
/// that of the input at the index is wrong all the same.
void require_right_change(const CheckedTensor& comparison, Answers& answers, size_t index);

/// Whether the outputs for one draw of the inputs would nearly pass for those of another. Throws
/// `Fault`.
bool is_degenerate(const Case& chosen, const Device& device, uint64_t seed);

}  // namespace opperf::bench
