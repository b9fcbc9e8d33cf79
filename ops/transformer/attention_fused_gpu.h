// Attention in float16 and bfloat16 on tensor cores, where the scores never leave the registers.
#pragma once

#include "ops/transformer/attention_gpu.h"
#include "ops/transformer/tiles_gpu.h"

namespace opperf::gpu::fused {

using attention::Problem;

inline constexpr int kMostDepth = 128;

/// To about 2^-20 wherever the result matters in 16 bits.
__device__ inline float quick_exp(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.442695041F));
  return power;
}

/// The sizes of a call, and how its blocks are numbered. A block owns `kBlockRows` lines of a head,
/// which are rows or keys, and walks over one share of the lines of the other kind.
struct Walk {
  struct Task {
    int64_t head;
    int first;  ///< of its own lines
    int share;
  };

  Walk(const Call& call, const Problem& p, bool by_keys, int step)
      : sight(call, p, mask_of(call)),
        heads(p.heads),
        rows(p.rows),
        keys(p.keys),
        depth(p.depth),
        value_depth(p.value_depth),
        scale(p.scale),
        tiles(ceil_div(by_keys ? p.keys : p.rows, kBlockRows)) {
    // A multiprocessor has registers for two blocks. With fewer, as in decoding, the walk is shared
    // out and the results are merged.
    const int64_t others = by_keys ? p.rows : p.keys;
    const int64_t wanted = 2 * facts().multiprocessors / (heads * tiles.value());
    const int64_t count = std::clamp<int64_t>(std::min(wanted, others / 128), 1, 64);
    share_length = ceil_div(others, count * step) * step;
    shares = ceil_div(others, share_length);
  }

  int64_t blocks() const { return heads * tiles.value() * shares.value(); }

  /// With a causal mask the last rows and the first keys have the most work, so they start first.
  __device__ Task task(bool by_keys) const {
    const auto [rest, share] = shares.split(blockIdx.x);
    const auto [head, tile] = tiles.split(rest);
    return {head, static_cast<int>(by_keys ? tile : tiles.value() - 1 - tile) * kBlockRows,
            static_cast<int>(share)};
  }

  Sight sight;
  int64_t heads;
  int rows;
  int keys;
  int depth;
  int value_depth;
  float scale;
  Divisor tiles;
  Divisor shares;
  int share_length;
};

/// What a block needs to know of a row. One that does not exist is all zeros, and so sees nothing.
struct alignas(16) Row {
  int keys_seen;
  int mask_row;
  float mean;  ///< of the gradients of its weights, by those weights
  // A weight is exp((score - base) - rest).
  float base;
  float rest;

  __device__ static Row of(const Sight& sight, int64_t row) {
    return {static_cast<int>(sight.keys_seen(row)), static_cast<int>(sight.mask_row(row))};
  }
};

/// Whether the log of a row's sum is too large to give its weights again.
__device__ inline bool is_coarse(float log_sum) {
  return fabsf(log_sum) > attention::kLargestSafeScore && isfinite(log_sum);
}

/// By share and row: the highest score, and the sum of the powers relative to it.
struct PartialSums {
  float2* sums;
  int64_t shares;
  int64_t rows;

  __device__ float2 of(int64_t share, int64_t row) const { return sums[share * rows + row]; }
  /// The same for all shares together.
  __device__ float2 merged(int64_t row) const {
    float top = kHiddenScore;
    for (int share = 0; share < shares; ++share) top = fmaxf(top, of(share, row).x);
    top = softmax_base(top);
    float sum = 0;
    for (int share = 0; share < shares; ++share)
      sum += quick_exp(of(share, row).x - top) * of(share, row).y;
    return {top, sum};
  }
};

/// Turns products into scores. `row_of(i)` and `key_of(i)` say where element i lies.
template <class Stored, int kColumns, class RowOf, class KeyOf>
__device__ void score(const Walk& w, Strip<kColumns>& strip, const RowOf& row_of,
                      const KeyOf& key_of) {
#pragma unroll
  for (int i = 0; i < strip.kCount; ++i)
    strip[i] = key_of(i) < row_of(i).keys_seen ? strip[i] * w.scale : kHiddenScore;
  if (!w.sight.has_mask()) return;
#pragma unroll
  for (int i = 0; i < strip.kCount; ++i) {
    if (key_of(i) < row_of(i).keys_seen)
      strip[i] = w.sight.masked<Stored>(strip[i], row_of(i).mask_row, key_of(i));
  }
}

template <class Body>
void launch_walk(Call& call, const Body& body) {
  launch<kTileThreads>(call, {body.w.blocks(), kTileThreads, sizeof(typename Body::Shared)}, body);
}

/// Calls `visitor` with a value of the stored type, and the depth of the tiles as a constant.
template <class Visitor>
void with_tiles(const Call& call, const Problem& p, const Visitor& visitor) {
  const auto with_depth = [&](auto stored) {
    if (std::max(p.depth, p.value_depth) > kMostDepth / 2)
      return visitor(stored, std::integral_constant<int, kMostDepth>());
    visitor(stored, std::integral_constant<int, kMostDepth / 2>());
  };
  call.dtype() == DType::float16 ? with_depth(Float16{}) : with_depth(BFloat16{});
}

/// Repeats the forward pass for the rows whose log is coarse, and writes only their sums.
PartialSums sum_again(Call& call, const Problem& p);
void run_backward(Call& call, const Problem& p);

}  // namespace opperf::gpu::fused
