#pragma once

#include <algorithm>
#include <type_traits>

#include "ops/common/parallel.h"
#include "ops/common/tile_product.h"
#include "runtime/call.h"

namespace opperf::rnn {

/// Products with a k by n matrix that is the same in every step. A library would pack it each time;
/// for float32 it is packed once, and each thread keeps its own panels in its cache.
template <class T>
class StepProduct {
 public:
  StepProduct(Call& call, int64_t k, int64_t n)
      : k_(k),
        n_(n),
        panels_(ceil_div(n, kPanelWidth)),
        packed_(kPacks ? call.scratch<float>(panels_ * k * kPanelWidth) : nullptr) {}

  void set(blas::Matrix<const T> weights) {
    weights_ = weights;
    if constexpr (kPacks) {
      parallel_for(panels_, grain_for(k_ * kPanelWidth), [&](int64_t begin, int64_t end) {
        for (int64_t panel = begin; panel < end; ++panel) pack(panel);
      });
    }
  }

  /// `a` is m by k, and `c` m by n.
  void run(int64_t m, const T* a, T* c, bool accumulate) const {
    if constexpr (kPacks) {
      constexpr int64_t kRows = 48;
      constexpr int64_t kProductsPerElement = 8;  // that take as long as one cheap element
      const int64_t blocks = ceil_div(m, kRows);
      const int64_t work = std::min(m, kRows) * k_ * kPanelWidth / kProductsPerElement;
      parallel_for(panels_ * blocks, grain_for(work), [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t row = task % blocks * kRows;
          const int64_t column = task / blocks * kPanelWidth;
          multiply_tile(std::min(kRows, m - row), std::min(kPanelWidth, n_ - column), k_,
                        {a + row * k_, k_, 1}, {packed_ + column * k_, kPanelWidth, 1},
                        {c + row * n_ + column, n_, 1}, accumulate);
        }
      });
    } else {
      blas::gemm<T>(m, n_, k_, {a, k_, 1}, weights_, {c, n_, 1}, accumulate);
    }
  }

 private:
  static constexpr bool kPacks = std::is_same_v<T, float>;

  void pack(int64_t panel) {
    const int64_t first = panel * kPanelWidth;
    const int64_t width = std::min(kPanelWidth, n_ - first);
    constexpr int64_t kLine = 16;  // a transposed source is read a cache line at a time
    for (int64_t start = 0; start < k_; start += kLine) {
      const blas::Matrix<const T> from = weights_.from(start, first);
      float* to = packed_ + first * k_ + start * kPanelWidth;
      const int64_t rows = std::min(kLine, k_ - start);
      for (int64_t j = 0; j < width; ++j) {
        for (int64_t l = 0; l < rows; ++l) to[l * kPanelWidth + j] = *from.from(l, j).data;
      }
    }
  }

  int64_t k_;
  int64_t n_;
  int64_t panels_;
  float* packed_;
  blas::Matrix<const T> weights_{};
};

}  // namespace opperf::rnn
