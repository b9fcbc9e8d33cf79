// Sums of exponentials. The overloads for double are the plain ones, and those for float use SIMD.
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

/// to[i] = log(exp(from[i]) + exp(from[i - 1]) + exp(from[i - 2] + skip[i])), for values that are
/// not NaN. The last argument is the type in which what is added to the largest term is computed.
void add_paths(const long double* from, const double* skip, int64_t n, long double* to, double);
void add_paths(const double* from, const double* skip, int64_t n, double* to, float);

}  // namespace opperf
