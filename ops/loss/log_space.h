// Sums of probabilities that are kept as logarithms. The overload for float uses SIMD.
#pragma once

#include <cstdint>

namespace opperf {

/// to[i] = log(exp(from[i]) + exp(from[i - 1]) + exp(from[i - 2] + skip[i])), for values that are
/// not NaN. The last argument is the type in which what is added to the largest term is computed.
void add_paths(const long double* from, const double* skip, int64_t n, long double* to, double);
void add_paths(const double* from, const double* skip, int64_t n, double* to, float);

}  // namespace opperf
