// The backward pass finds the weights again from the log of the softmax's denominator.
#include "ops/cuda/tensors.h"
#include "ops/transformer/attention_fused_gpu.h"

namespace opperf::gpu::fused {
namespace {

using namespace attention;

/// A row's mean gradient is the dot product of its output and that output's gradient.
template <class Stored>
struct DescribeRows {
  static constexpr int kTeam = kMostDepth / 8;

  Sight sight;
  int64_t count;
  int width;
  Elements out;
  Elements out_grad;
  const float* log_sums;
  PartialSums parts;
  Row* rows;

  __device__ void operator()() const {
    const int64_t index = thread_index() / kTeam;
    const int column = threadIdx.x % kTeam * 8;
    float mean = 0;
    if (index < count && column < width) {
      const auto y = Packed<Stored>::load(out, index * width + column);
      const auto g = Packed<Stored>::load(out_grad, index * width + column);
#pragma unroll
      for (int i = 0; i < 8; ++i) mean += y[i] * g[i];
    }
    mean = team_sum(mean, kTeam);
    if (index >= count || column != 0) return;
    Row row = Row::of(sight, index);
    row.base = log_sums[index];
    if (is_coarse(row.base)) {
      const auto [top, sum] = parts.merged(index);
      row.base = top;
      row.rest = logf(sum);
    }
    row.mean = mean;
    rows[index] = row;
  }
};

/// By rows it gives the gradient of the queries. By keys it works on transposed scores, and gives
/// those of the keys and values. Two walks take 7 products for the 5 of one, but need no atomics.
template <class Stored, int kDepth, bool kByKeys>
struct Backward {
  static constexpr int kStep = 32;

  /// Queries and the output's gradients, or keys and values.
  template <int kLines>
  struct Tiles {
    SharedTile<Stored, kLines, kDepth> scoring;
    SharedTile<Stored, kLines, kDepth> weighed;

    __device__ void start_load(const Walk& w, const std::array<const Stored*, 2>& from,
                               int64_t first, int count) {
      scoring.start_load(from[0] + first * w.depth, count, w.depth);
      weighed.start_load(from[1] + first * w.value_depth, count, w.value_depth);
    }
  };

  struct Shared {
    Tiles<kBlockRows> own;
    Tiles<kStep> others[2];
    Row rows[2][kStep];
  };

  Walk w;
  std::array<const Stored*, 2> own;
  std::array<const Stored*, 2> others;
  const Row* rows;
  std::array<void*, 2> results;  ///< float32, by share, if there are several shares
  /// Multiplies the weights, which among many keys would be subnormal in float16.
  float lift;

  __device__ void operator()() const {
    Shared& shared = *shared_memory<Shared>();
    const Walk::Task task = w.task(kByKeys);
    const int lines = kByKeys ? w.keys : w.rows;
    const int64_t first = task.head * lines + task.first;
    const int count = min(lines - task.first, kBlockRows);
    const int begin = task.share * w.share_length;
    const int end = min(begin + w.share_length,
                        kByKeys ? w.rows : static_cast<int>(w.sight.keys_seen(first, count)));
    // Starts to load the first step from `at` on that a causal mask leaves, and returns it.
    const auto start_load = [&](int at, int buffer) {
      while (kByKeys && at < end && w.sight.keys_seen(at, kStep) <= task.first) at += kStep;
      if (at >= end) return at;
      const int64_t line = task.head * (kByKeys ? w.rows : w.keys) + at;
      shared.others[buffer].start_load(w, others, line, end - at);
      constexpr int kPieces = sizeof(Row) / sizeof(uint4);
      if (const int i = threadIdx.x; kByKeys && i < kStep * kPieces) {
        const bool exists = at + i / kPieces < end;
        start_copy(reinterpret_cast<uint4*>(shared.rows[buffer]) + i,
                   reinterpret_cast<const uint4*>(rows + line) + (exists ? i : 0), exists);
      }
      return at;
    };
    shared.own.start_load(w, own, first, count);

    Strip<kDepth> scoring_grad;
    Strip<kDepth> weighed_grad;
    Row own_rows[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (!kByKeys && scoring_grad.row(half) < count)
        own_rows[half] = rows[first + scoring_grad.row(half)];
    }
    for (int buffer = 0, at = start_load(begin, 0); at < end; buffer ^= 1) {
      finish_copies();
      const int next = start_load(at + kStep, buffer ^ 1);
      Tiles<kStep>& other = shared.others[buffer];
      Strip<kStep> weights;
      Strip<kStep> slopes;
      shared.own.scoring.times_transposed(other.scoring, weights);
      shared.own.weighed.times_transposed(other.weighed, slopes);
      const auto row_of = [&](int i) {
        return kByKeys ? shared.rows[buffer][weights.column(i)] : own_rows[weights.half_of(i)];
      };
      score<Stored>(w, weights, row_of, [&](int i) {
        return kByKeys ? task.first + weights.row(weights.half_of(i)) : at + weights.column(i);
      });
#pragma unroll
      for (int i = 0; i < weights.kCount; ++i) {
        const bool is_hidden = weights[i] == kHiddenScore;
        const float excess = weights[i] - row_of(i).base - row_of(i).rest;
        weights[i] = is_hidden ? 0 : lift * quick_exp(excess);
        slopes[i] = is_hidden ? 0 : weights[i] * (slopes[i] - row_of(i).mean);
      }
      if constexpr (kByKeys) {
        other.weighed.template weigh<false>(weights, weighed_grad);
        keep_finite(other.scoring, shared.rows[buffer]);
      }
      other.scoring.template weigh<false>(slopes, scoring_grad);
      at = next;
    }
    finish_copies();

    const auto store = [&](Strip<kDepth>& strip, void* to, int width, float factor) {
      if (to == nullptr) return;
#pragma unroll
      for (float& value : strip.values) value *= factor;
      const int64_t at = (task.share * w.heads * lines + first) * width;
      if (w.shares.value() > 1) return strip.store(static_cast<float*>(to) + at, count, width);
      shared.own.scoring.store(strip, static_cast<Stored*>(to) + at, count, width);
    };
    store(scoring_grad, results[0], w.depth, w.scale / lift);
    if constexpr (kByKeys) store(weighed_grad, results[1], w.value_depth, 1 / lift);
  }

  /// A query that is not finite spoils the keys that it sees through its scores, and no others.
  /// Its `base` is not finite either, and every warp looks at all of those.
  __device__ static void keep_finite(SharedTile<Stored, kStep, kDepth>& queries,
                                     const Row (&rows)[kWarp]) {
    if (__all_sync(~0U, isfinite(rows[lane_index()].base))) return;
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < kStep * kDepth; i += kTileThreads) {
      Stored& cell = queries.cells[i / kDepth][i % kDepth];
      if (!isfinite(cell.value())) cell = {};
    }
    __syncthreads();
  }
};

template <class Stored, int kDepth, bool kByKeys>
void walk_backward(Call& call, const Problem& p, const Row* rows,
                   const std::array<Tensor, 2>& results) {
  using Body = Backward<Stored, kDepth, kByKeys>;
  if (!results[0] && !results[1]) return;
  const Walk walk(call, p, kByKeys, Body::kStep);
  const int64_t shares = walk.shares.value();
  std::array<Tensor, 2> stages = results;
  for (Tensor& stage : stages) {
    if (stage && shares > 1) stage = call.scratch({{shares, stage.size()}, DType::float32});
  }
  const std::array<const Stored*, 2> of_rows = {call.in[kQuery].as<Stored>(),
                                                call.out_grad[kOutput].as<Stored>()};
  const std::array<const Stored*, 2> of_keys = {call.in[kKey].as<Stored>(),
                                                call.in[kValue].as<Stored>()};
  const float lift = std::is_same_v<Stored, Float16> ? power_of_two(p.keys / 1024, 1024) : 1;
  launch_walk(call, Body{walk,
                         kByKeys ? of_keys : of_rows,
                         kByKeys ? of_rows : of_keys,
                         rows,
                         {stages[0].data, stages[1].data},
                         lift});
  for (int i = 0; i < 2 && shares > 1; ++i)
    sum_to(call, stages[i], {{{results[i].size()}, results[i].dtype}, results[i].data});
}

template <class Stored, int kDepth>
void backward(Call& call, const Problem& p) {
  const int64_t count = p.heads * p.rows;
  Row* const rows = call.scratch<Row>(count);
  launch(call, {ceil_div(count * DescribeRows<Stored>::kTeam, kBlockThreads)},
         DescribeRows<Stored>{Sight(call, p, mask_of(call)), count, static_cast<int>(p.value_depth),
                              call.out[kOutput], call.out_grad[kOutput],
                              call.out[kLogSumExp].as<float>(), sum_again(call, p), rows});
  walk_backward<Stored, kDepth, false>(call, p, rows, {call.in_grad[kQuery]});
  walk_backward<Stored, kDepth, true>(call, p, rows, {call.in_grad[kKey], call.in_grad[kValue]});
}

}  // namespace

void run_backward(Call& call, const Problem& p) {
  with_tiles(call, p, [&](auto stored, auto depth) {
    backward<decltype(stored), decltype(depth)::value>(call, p);
  });
}

}  // namespace opperf::gpu::fused
