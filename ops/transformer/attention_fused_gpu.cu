// The forward pass keeps a running softmax: each row's highest score so far, and sums relative to
// it.
#include "ops/transformer/attention_fused_gpu.h"

namespace opperf::gpu {
namespace {

using namespace attention;
using namespace fused;

template <class Stored, int kDepth>
struct Forward {
  static constexpr int kStep = 64;

  struct Shared {
    SharedTile<Stored, kBlockRows, kDepth> query;
    SharedTile<Stored, kStep, kDepth> key;
    SharedTile<Stored, kStep, kDepth> value;
  };

  Walk w;
  const Stored* query;
  const Stored* key;
  const Stored* value;
  Stored* out;  ///< null where it only sums again
  float* log_sums;
  // By share and row, if there are several shares:
  float* partial_out;    ///< not yet divided by the sum
  float2* partial_sums;  ///< see `PartialSums`

  __device__ void operator()() const {
    Shared& shared = *shared_memory<Shared>();
    const Walk::Task task = w.task(false);
    const int64_t first = task.head * w.rows + task.first;
    const int rows = min(w.rows - task.first, kBlockRows);
    if (out == nullptr) {
      // Every warp looks at all rows, so the whole block agrees.
      bool is_fine = true;
      for (int row = lane_index(); row < rows; row += kWarp)
        is_fine = is_fine && !is_coarse(log_sums[first + row]);
      if (__all_sync(~0U, is_fine)) return;
    }
    const int begin = task.share * w.share_length;
    const int end = min(begin + w.share_length, static_cast<int>(w.sight.keys_seen(first, rows)));
    const auto start_load = [&](auto& tile, const Stored* from, int at, int width) {
      if (at < end) tile.start_load(from + (task.head * w.keys + at) * width, end - at, width);
    };
    shared.query.start_load(query + first * w.depth, rows, w.depth);
    start_load(shared.key, key, begin, w.depth);

    Strip<kDepth> totals;
    Row own[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (totals.row(half) < rows) own[half] = Row::of(w.sight, first + totals.row(half));
    }
    float tops[2] = {kHiddenScore, kHiddenScore};
    float sums[2] = {};
    const bool has_rows = warp_row() < rows;
    // Values arrive while the keys are multiplied, and the next keys while the values are.
    for (int at = begin; at < end; at += kStep) {
      finish_copies();
      start_load(shared.value, value, at, w.value_depth);
      Strip<kStep> weights;
      if (has_rows) shared.query.times_transposed(shared.key, weights);
      finish_copies();
      start_load(shared.key, key, at + kStep, w.depth);
      if (!has_rows) continue;
      score<Stored>(
          w, weights, [&](int i) { return own[weights.half_of(i)]; },
          [&](int i) { return at + weights.column(i); });
      exponentiate(weights, tops, sums, totals);
      // Where values cancel, the rounding of 16-bit weights alone would exceed the tolerance.
      shared.value.template weigh<true>(weights, totals);
    }
    finish_copies();
#pragma unroll
    for (float& total : totals.values) total *= 1 / shared.value.kSplitGain;

    const int64_t partial_first = task.share * w.heads * w.rows + first;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      sums[half] = merge_row(sums[half], [](float a, float b) { return a + b; });
      const int row = totals.row(half);
      if (row >= rows || lane_index() % 4 != 0) continue;
      if (partial_sums != nullptr) {
        partial_sums[partial_first + row] = {tops[half], sums[half]};
      } else {
        log_sums[first + row] = softmax_base(tops[half]) + logf(sums[half]);
      }
    }
    if (out == nullptr) return;
    if (partial_sums != nullptr)
      return totals.store(partial_out + partial_first * w.value_depth, rows, w.value_depth);
    const float inverses[2] = {sums[0] == 0 ? 0 : 1 / sums[0], sums[1] == 0 ? 0 : 1 / sums[1]};
#pragma unroll
    for (int i = 0; i < totals.kCount; ++i) totals[i] *= inverses[totals.half_of(i)];
    shared.query.store(totals, out + first * w.value_depth, rows, w.value_depth);
  }

  /// Makes powers of the scores, and brings all that is summed so far to the new maximum.
  __device__ static void exponentiate(Strip<kStep>& scores, float (&tops)[2], float (&sums)[2],
                                      Strip<kDepth>& totals) {
    float highest[2] = {tops[0], tops[1]};
#pragma unroll
    for (int i = 0; i < scores.kCount; ++i)
      highest[scores.half_of(i)] = fmaxf(highest[scores.half_of(i)], scores[i]);
    float bases[2];
    float fades[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float top = merge_row(highest[half], [](float a, float b) { return fmaxf(a, b); });
      bases[half] = softmax_base(top);
      fades[half] = quick_exp(tops[half] - bases[half]);
      tops[half] = top;
      sums[half] *= fades[half];
    }
#pragma unroll
    for (int i = 0; i < totals.kCount; ++i) totals[i] *= fades[totals.half_of(i)];
#pragma unroll
    for (int i = 0; i < scores.kCount; ++i) {
      scores[i] = quick_exp(scores[i] - bases[scores.half_of(i)]);
      sums[scores.half_of(i)] += scores[i];
    }
  }
};

struct MergeSoftmaxes {
  const float* partial_out;
  PartialSums parts;
  Divisor width;
  Elements out;
  float* log_sums;

  __device__ void operator()(int64_t i) const {
    const auto [row, column] = width.split(i);
    const auto [top, sum] = parts.merged(row);
    float total = 0;
    for (int share = 0; share < parts.shares; ++share) {
      total += quick_exp(parts.of(share, row).x - top) *
               partial_out[share * parts.rows * width.value() + i];
    }
    out.set(i, sum == 0 ? 0 : total / sum);
    if (column == 0) log_sums[row] = top + logf(sum);
  }
};

template <class Stored, int kDepth>
PartialSums forward(Call& call, const Problem& p) {
  using Body = Forward<Stored, kDepth>;
  const Tensor& out = call.out[kOutput];
  Body body{Walk(call, p, false, Body::kStep),
            call.in[kQuery].as<Stored>(),
            call.in[kKey].as<Stored>(),
            call.in[kValue].as<Stored>(),
            call.is_backward ? nullptr : out.as<Stored>(),
            call.out[kLogSumExp].as<float>()};
  PartialSums parts{nullptr, body.w.shares.value(), p.heads * p.rows};
  const bool merges = parts.shares > 1 && !call.is_backward;
  if (merges) body.partial_out = call.scratch<float>(parts.shares * out.size());
  if (merges || call.is_backward)
    body.partial_sums = parts.sums = call.scratch<float2>(parts.shares * parts.rows);
  launch_walk(call, body);
  if (merges) {
    for_each(call, out.size(),
             MergeSoftmaxes{body.partial_out, parts, p.value_depth, out, body.log_sums});
  }
  return parts;
}

PartialSums run_forward(Call& call, const Problem& p) {
  PartialSums parts{};
  with_tiles(call, p, [&](auto stored, auto depth) {
    parts = forward<decltype(stored), decltype(depth)::value>(call, p);
  });
  return parts;
}

bool fits(const Call& call, const Problem& p) {
  const DType dtype = call.dtype();
  bool fits = is_half(dtype) && has_tensor_tiles() && !p.mask_gradient() &&
              std::max({p.rows, p.keys, mask_of(call).size()}) < int64_t{1} << 30;
  for (const int64_t depth : {p.depth, p.value_depth})
    fits = fits && depth > 0 && depth <= kMostDepth && depth % 8 == 0;
  for (const auto tensors : {call.in.first(3), call.out.first(1), call.out_grad, call.in_grad}) {
    for (const Tensor& tensor : tensors) fits = fits && can_pack(dtype, 8, {tensor});
  }
  return fits;
}

}  // namespace

PartialSums fused::sum_again(Call& call, const Problem& p) { return run_forward(call, p); }

bool attend_fused(Call& call, const Problem& p) {
  if (!fits(call, p)) return false;
  if (call.is_backward) {
    run_backward(call, p);
  } else {
    run_forward(call, p);
  }
  call.impl = "cuda:tensor_cores";
  return true;
}

}  // namespace opperf::gpu
