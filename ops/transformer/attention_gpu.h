// What the GPU's kernels of scaled_dot_product_attention share.
#pragma once

#include <limits>
#include <utility>

#include "ops/cuda/block.h"
#include "ops/cuda/elements.h"
#include "ops/cuda/indexer.h"
#include "ops/transformer/attention.h"

namespace opperf::gpu {

inline constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

/// Which keys each query sees. Rows are numbered within their head, or through all heads.
class Sight {
 public:
  /// `mask` stands for the call's, and may be null.
  Sight(const Call& call, const attention::Problem& p, const Tensor& mask)
      : mask_(mask), queries_(p.queries), keys_(p.keys), is_causal_(p.is_causal()) {
    if (!mask) return;
    Shape rows = mask.shape.rank() == 0 ? Shape{1} : mask.shape;
    mask_width_ = std::exchange(rows[rows.rank() - 1], 1);
    mask_rows_ = Strides::broadcast(rows, call.out[attention::kLogSumExp].shape);
  }

  /// No key from this one on is seen by the row, or by any of `count` rows from it on.
  __device__ int64_t keys_seen(int64_t row, int count = 1) const {
    if (!is_causal_) return keys_;
    return min(keys_, min(queries_.split(row).remainder + count, queries_.value()));
  }

  __device__ bool has_mask() const { return static_cast<bool>(mask_); }
  /// Where the mask of a row, numbered through all heads, begins.
  __device__ int64_t mask_row(int64_t row) const { return mask_rows_(row) * mask_width_; }
  __device__ int64_t mask_offset(int64_t mask_row, int64_t key) const {
    return mask_width_ == 1 ? mask_row : mask_row + key;
  }

  /// The mask holds bools, float32 or `Stored`.
  template <class Stored, class T>
  __device__ T masked(T score, int64_t mask_row, int64_t key) const {
    const int64_t at = mask_offset(mask_row, key);
    if (mask_.dtype == DType::boolean)
      return static_cast<const uint8_t*>(mask_.data)[at] != 0 ? score : kHiddenScore;
    return score + (mask_.dtype == DType::float32 ? Packed<float>::get(mask_, at)
                                                  : Packed<Stored>::get(mask_, at));
  }

 private:
  Elements mask_;
  Indexer mask_rows_;
  int64_t mask_width_ = 0;
  Divisor queries_;
  int64_t keys_;
  bool is_causal_;
};

inline Tensor mask_of(const Call& call) {
  return call.in.size() > attention::kMask ? call.in[attention::kMask] : Tensor{};
}

/// What a row's scores are taken from, given their maximum, which is hidden if all of them are.
template <class T>
__device__ T softmax_base(T top) {
  return top == kHiddenScore ? 0 : top;
}

/// Either pass. Its band is everything or causal.
void attend(Call& call, const attention::Problem& p);

/// Either pass on tensor cores. Returns false, having done nothing, for a call that it does not
/// cover.
bool attend_fused(Call& call, const attention::Problem& p);

}  // namespace opperf::gpu
