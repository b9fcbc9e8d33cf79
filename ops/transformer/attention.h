// What the kernels of scaled_dot_product_attention share.
//
// The query heads that share a key head lie side by side, so they count as one head with that many
// times the rows. That is all there is to grouped heads.
#pragma once

#include <limits>
#include <optional>

#include "ops/common/broadcast.h"
#include "ops/common/groups.h"
#include "runtime/plan.h"

namespace opperf::attention {

enum Input : uint8_t { kQuery, kKey, kValue, kMask };
/// The log of the softmax's denominator lets the backward pass find the weights block by block.
enum Output : uint8_t { kOutput, kLogSumExp };

/// A larger sum of float32 scores has lost digits that the weights need. So a larger log is not
/// used, and a mask is levelled.
inline constexpr float kLargestSafeScore = 128;

inline constexpr int64_t kMostDecodingRows = 8;

struct Settings {
  bool use_attn_mask = false;
  double dropout_p = 0;
  bool is_causal = false;
  std::optional<double> scale;
  bool enable_gqa = false;

  static void describe(Fields<Settings>& f);
};

/// A block of one head's scores, or of their gradients.
template <class T>
struct Block {
  int64_t head;
  Range rows;
  Range keys;
  T* data;
  int64_t row_stride;
  int64_t key_stride;

  int64_t row_count() const { return rows.end - rows.begin; }
  int64_t key_count() const { return keys.end - keys.begin; }
};

/// Query i sees the keys from i + lowest to i + highest.
struct Band {
  static constexpr int64_t kFar = int64_t{1} << 61;
  int64_t lowest = -kFar;
  int64_t highest = kFar;
};

/// Keys and values that lie token by token, with the heads of each side by side, in pages.
struct Pages {
  const int64_t* starts = nullptr;  ///< the first token of each page
  int64_t size = 0;
};

class Problem {
 public:
  /// Of a call of scaled_dot_product_attention.
  explicit Problem(const Call& call);
  /// Of any call with such operands.
  Problem(const Call& call, std::optional<double> given_scale, Band seen);

  int64_t heads;    ///< of the keys, in the whole batch
  int64_t queries;  ///< of one query head
  int64_t rows;     ///< of all the query heads that share a key head
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  double scale;
  Band band;
  /// Only for a tuned decoding step, whose key and value then merely give the sizes.
  Pages pages;

  bool is_causal() const { return band.highest == 0; }

  // Row `row` of a head, in the tensor given or in one of the same shape.
  template <class T>
  T* query_row(const Tensor& tensor, int64_t head, int64_t row) const {
    return tensor.as<T>() + (head * rows + row) * depth;
  }
  template <class T>
  T* output_row(const Tensor& tensor, int64_t head, int64_t row) const {
    return tensor.as<T>() + (head * rows + row) * value_depth;
  }
  template <class T>
  T* key_row(const Tensor& tensor, int64_t head, int64_t row) const {
    return tensor.as<T>() + (head * keys + row) * tensor.shape.back();
  }

  /// With more rows to a head, filling lanes with queries beats dot products. With these, the tuned
  /// forward pass reads keys and values in any of its dtypes.
  bool is_decode() const { return rows <= kMostDecodingRows; }
  /// Otherwise only the plain kernel serves.
  bool suits_floats() const;

  /// None of the rows sees any other key.
  Range keys_seen_by(Range some_rows) const;
  /// Where a float32 mask lowers all of a row's scores by much, `mask` adds only its differences
  /// from the row's highest. Returns whether there is such a row.
  bool level_mask(Call& call);
  /// What `mask` leaves out of the row's scores.
  float mask_level(int64_t head, int64_t row) const {
    return mask_levels_ == nullptr ? 0 : mask_levels_[mask_rows_.offset(head * rows + row)];
  }
  /// Makes hidden scores minus infinity, and adds a floating mask.
  template <class T>
  void mask(const Block<T>& scores) const;
  /// Null unless it is wanted.
  const Tensor& mask_gradient() const { return mask_gradient_; }
  /// Whether several scores add to one element of the mask's gradient.
  bool shares_mask_gradient() const { return mask_gradient_ && is_mask_stretched_; }
  template <class T>
  void add_to_mask_gradient(const Block<T>& gradients) const;

 private:
  int64_t mask_offset(int64_t head, int64_t row, int64_t key) const {
    return mask_rows_.offset(head * rows + row) * mask_width_ + key * mask_step_;
  }

  Tensor mask_;
  Tensor mask_gradient_;
  const float* mask_levels_ = nullptr;
  Strides mask_rows_;
  int64_t mask_width_ = 0;
  int64_t mask_step_ = 0;
  bool is_mask_stretched_ = false;
};

/// The scale that is given, or else the usual one for the depth.
double scale_for(std::optional<double> given, int64_t depth);
/// Throws unless it is finite.
void require_scale(std::optional<double> given);
/// Throws unless the query heads can share the key heads.
void require_heads(int64_t query_heads, int64_t heads, bool enable_gqa);
/// Operations for each pair of a query and a key that it sees.
double flops_per_pair(Pass pass, int64_t depth, int64_t value_depth);

void plain(Call& call, const Problem& problem);
/// See `OpDef::terms`.
void terms(Call& call, const Problem& problem);
// The problem must suit floats.
void tuned_forward(Call& call, const Problem& problem);
void tuned_backward(Call& call, const Problem& problem);

}  // namespace opperf::attention
