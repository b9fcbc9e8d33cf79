// Keys come a block at a time, and each query keeps a running softmax: when its largest score
// grows, what it has summed so far is scaled down.
#include <array>
#include <cmath>

#include "ops/transformer/attention_blocks.h"

namespace opperf::attention {
namespace {

constexpr int64_t kLeastKeysToSplit = 256;

class Forward {
 public:
  explicit Forward(Call& call) : call_(call), p_(call), loops_(active_loops()) {
    p_.level_mask(call);
  }

  void run() { p_.is_decode() ? decode() : prefill(); }

 private:
  NarrowRows keys_from(Input which, int64_t head, int64_t key) const {
    const Tensor& tensor = call_.in[which];
    return NarrowRows{tensor.data, tensor.dtype, tensor.shape.back()}.from(head * p_.keys + key, 0);
  }

  /// Adds a block's weighted values to the sums in `output`.
  void add_values(const Block<float>& weights, bool is_first, const Softmaxes& softmaxes,
                  float* output) const {
    const int64_t rows = weights.row_count();
    const int64_t width = p_.value_depth;
    if (!is_first) loops_.scale_rows(output, rows, width, softmaxes.decay.data());
    multiply_tile(
        rows, width, weights.key_count(), {weights.data, weights.row_stride, weights.key_stride},
        keys_from(kValue, weights.head, weights.keys.begin), {output, width, 1}, !is_first);
  }

  /// Divides the output by the sums of the weights.
  void finish(int64_t head, Range rows, Softmaxes& softmaxes) const {
    float* log_sums = call_.out[kLogSumExp].as<float>() + head * p_.rows + rows.begin;
    for (int64_t i = 0; i < rows.end - rows.begin; ++i) {
      const float sum = softmaxes.sum[i];
      log_sums[i] = softmaxes.top[i] + std::log(sum) + p_.mask_level(head, rows.begin + i);
      softmaxes.decay[i] = sum == 0 ? 1 : 1 / sum;
    }
    loops_.scale_rows(p_.output_row<float>(call_.out[kOutput], head, rows.begin),
                      rows.end - rows.begin, p_.value_depth, softmaxes.decay.data());
  }

  void prefill() {
    const int64_t blocks = ceil_div(p_.rows, kPanelWidth);
    run_tasks(call_, p_.heads * blocks, is_worth_sharing(p_), (p_.depth + kBlockKeys) * kPanelWidth,
              [&](int64_t task, float* space) {
                // The last rows see the most keys, so they go first.
                prefill_rows(task / blocks, block_of_rows(p_, blocks - 1 - task % blocks), space);
              });
  }

  void prefill_rows(int64_t head, Range rows, float* panel) const {
    float* output = p_.output_row<float>(call_.out[kOutput], head, rows.begin);
    Softmaxes softmaxes =
        run_softmaxes(call_, p_, loops_, head, rows, panel,
                      [&](const Block<float>& weights, const Softmaxes& so_far) {
                        add_values(weights, weights.keys.begin == 0, so_far, output);
                      });
    finish(head, rows, softmaxes);
  }

  /// The cost is reading the keys and values once. Where heads are fewer than threads, the threads
  /// share out a head's keys.
  void decode() {
    const int64_t seen = p_.keys_seen_by({0, p_.rows});
    const int64_t shares =
        std::clamp<int64_t>(seen / kLeastKeysToSplit, 1, ceil_div(thread_count(), p_.heads));
    const int64_t size = p_.rows * p_.value_depth;
    auto* softmaxes = call_.scratch<Softmaxes>(shares > 1 ? p_.heads * shares : 0);
    auto* sums = call_.scratch<float>(shares > 1 ? p_.heads * shares * size : 0);
    run_tasks(call_, p_.heads * shares, is_worth_sharing(p_), p_.rows * (p_.depth + kBlockKeys),
              [&](int64_t task, float* space) {
                const int64_t share = task % shares;
                const Range keys = {seen * share / shares, seen * (share + 1) / shares};
                if (shares > 1) {
                  softmaxes[task] = decode_keys(task / shares, keys, space, sums + task * size);
                  return;
                }
                Softmaxes whole = decode_keys(task, keys, space,
                                              p_.output_row<float>(call_.out[kOutput], task, 0));
                finish(task, {0, p_.rows}, whole);
              });
    for (int64_t head = 0; shares > 1 && head < p_.heads; ++head) {
      merge(head, {softmaxes + head * shares, static_cast<size_t>(shares)},
            sums + head * shares * size);
    }
  }

  Softmaxes decode_keys(int64_t head, Range keys, float* queries, float* output) const {
    const float* given = p_.query_row<float>(call_.in[kQuery], head, 0);
    const auto scale = static_cast<float>(p_.scale);
    for (int64_t i = 0; i < p_.rows * p_.depth; ++i) queries[i] = given[i] * scale;
    Block<float> block = {head, {0, p_.rows}, {}, queries + p_.rows * p_.depth, kBlockKeys, 1};
    Softmaxes softmaxes;
    for (int64_t key = keys.begin; key < keys.end; key += kBlockKeys) {
      block.keys = {key, std::min(key + kBlockKeys, keys.end)};
      dot_rows(queries, p_.rows, keys_from(kKey, head, key), block.key_count(), p_.depth,
               block.data, kBlockKeys);
      p_.mask(block);
      for (int64_t row = 0; row < p_.rows; ++row) {
        loops_.weigh_line(block.data + row * kBlockKeys, block.key_count(), softmaxes.from(row));
      }
      add_values(block, key == keys.begin, softmaxes, output);
    }
    return softmaxes;
  }

  void merge(int64_t head, std::span<const Softmaxes> shares, const float* sums) const {
    Softmaxes whole;
    const int64_t width = p_.value_depth;
    for (int64_t row = 0; row < p_.rows; ++row) {
      float& top = whole.top[row];
      for (const Softmaxes& share : shares) top = std::max(top, share.top[row]);
      float* output = p_.output_row<float>(call_.out[kOutput], head, row);
      std::fill_n(output, width, 0.0F);
      const float* from = sums + row * width;
      for (const Softmaxes& share : shares) {
        const float decay = top == kHidden ? 0 : std::exp(share.top[row] - top);
        whole.sum[row] += share.sum[row] * decay;
        for (int64_t i = 0; i < width; ++i) output[i] += from[i] * decay;
        if (&share != &shares.back()) from += p_.rows * width;
      }
    }
    finish(head, {0, p_.rows}, whole);
  }

  Call& call_;
  Problem p_;
  Loops loops_;
};

}  // namespace

void tuned_forward(Call& call) { Forward(call).run(); }

}  // namespace opperf::attention
