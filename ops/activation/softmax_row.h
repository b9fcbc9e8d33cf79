// The softmax of one row, for kernels that need it as a step. The overload for double is the plain
// one, and that for float uses SIMD.
#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/portable.h"

namespace opperf {

/// log(sum(exp(x))), in two parts so that a large maximum costs the rest no precision.
struct LogSum {
  double top;
  double rest;

  OPPERF_HD double log_probability(double x) const { return (x - top) - rest; }
};

/// The size of the terms behind a probability. The exponential magnifies the rounding of its
/// argument by the argument's size.
inline double probability_terms(double y) { return y > 0 ? y * (2 - std::log(y)) : 0; }

/// Unless it is null, `y` gets `weight` times the softmax of x. It may be x.
LogSum softmax_row(const double* x, int64_t n, double* y, double weight);
LogSum softmax_row(const float* x, int64_t n, float* y, double weight);

}  // namespace opperf
