// The passes of top_k_top_p_sampling over a row: with SIMD for float, and plain for double.
#pragma once

#include <cstdint>

namespace opperf::rng {

inline constexpr int64_t kTokenBlock = 256;

template <class T>
struct TokenLoops {
  /// The highest of each block of `size`. Returns false if there is a NaN.
  bool (*find_tops)(const T* x, int64_t n, int64_t size, T* tops);
  /// exp((x - top) scale)
  void (*weigh)(const T* x, int64_t n, T top, T scale, T* weights);
  /// For each block of `kTokenBlock`, the sum of the weights whose x is above `floor`.
  void (*sum_above)(const T* x, const T* weights, int64_t n, T floor, double* sums);
};

template <class T>
TokenLoops<T> token_loops();

}  // namespace opperf::rng
