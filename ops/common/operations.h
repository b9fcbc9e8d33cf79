// What a function such as exp counts as, among an operator's FLOPs.
#pragma once

namespace opperf {

/// About what reducing the argument and evaluating a polynomial take for float32, with a fused
/// multiply-add as two: our exp takes 23, and our log 27. erf, the gamma functions and a power
/// count as two such functions.
inline constexpr double kFunctionFlops = 24;

}  // namespace opperf
