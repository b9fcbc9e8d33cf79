// Keys come a block at a time, and each query keeps a running softmax: when its largest score
// grows, what it has summed so far is scaled down.
#include <array>
#include <cmath>
#include <utility>

#include "ops/indexing/indices.h"
#include "ops/transformer/attention_blocks.h"

namespace opperf::attention {
namespace {

constexpr int64_t kLeastKeysToSplit = 256;

class Forward {
 public:
  Forward(Call& call, const Problem& p) : call_(call), p_(p), loops_(active_loops()) {
    p_.level_mask(call);
  }

  void run() { p_.is_decode() ? decode() : prefill(); }

 private:
  /// A head's rows are scattered, which memory serves slowly. So each head fetches an unbroken
  /// share of the tokens that come next, for all of them.
  // GCC drops a call that only prefetches.
  [[gnu::always_inline]] void fetch_share(NarrowRows tokens, int64_t head, int64_t key,
                                          int64_t count) const {
    if (key >= p_.keys) return;
    const int64_t token = p_.pages.starts[key / p_.pages.size] + key % p_.pages.size;
    const int64_t bytes = count * tokens.stride / p_.heads * size_of(tokens.dtype);
    const char* share = static_cast<const char*>(tokens.from(token, 0).data) + head * bytes;
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(share + at, 0, 2);
  }

  /// Calls `body(rows, first, count)` for each evenly spaced run of a block's keys or values.
  template <class Body>
  void for_each_run(Input which, const Block<float>& block, const Body& body) const {
    const Tensor& tensor = call_.in[which];
    const int64_t depth = tensor.shape.back();
    if (p_.pages.starts == nullptr) {
      const NarrowRows all{tensor.data, tensor.dtype, depth};
      return body(all.from(block.head * p_.keys + block.keys.begin, 0), 0, block.key_count());
    }
    const NarrowRows tokens{tensor.data, tensor.dtype, p_.heads * depth};
    for_each_line(block.keys.begin, block.keys.end, p_.pages.size,
                  [&](int64_t page, int64_t begin, int64_t end) {
                    const int64_t token = p_.pages.starts[page] + begin - page * p_.pages.size;
                    fetch_share(tokens, block.head, begin + kBlockKeys, end - begin);
                    body(tokens.from(token, block.head * depth), begin - block.keys.begin,
                         end - begin);
                  });
  }

  /// Adds a block's weighted values to the sums in `output`.
  void add_values(const Block<float>& weights, bool is_first, const Softmaxes& softmaxes,
                  float* output) const {
    const int64_t rows = weights.row_count();
    const int64_t width = p_.value_depth;
    if (!is_first) loops_.scale_rows(output, rows, width, softmaxes.decay.data());
    const blas::Matrix<const float> all{weights.data, weights.row_stride, weights.key_stride};
    for_each_run(kValue, weights, [&](NarrowRows values, int64_t first, int64_t count) {
      multiply_tile(rows, width, count, all.from(0, first), values, {output, width, 1},
                    !is_first || first > 0);
    });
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
    bool is_first = true;
    Softmaxes softmaxes =
        run_softmaxes(call_, p_, loops_, head, rows, panel,
                      [&](const Block<float>& weights, const Softmaxes& so_far) {
                        add_values(weights, std::exchange(is_first, false), so_far, output);
                      });
    if (is_first) std::fill_n(output, (rows.end - rows.begin) * p_.value_depth, 0.0F);
    finish(head, rows, softmaxes);
  }

  /// The cost is reading the keys and values once, so a task takes all the heads that lie side by
  /// side. Where that makes fewer tasks than threads, the threads share out the keys.
  void decode() {
    const Range seen = p_.keys_seen_by({0, p_.rows});
    const int64_t count = seen.end - seen.begin;
    const int64_t together = p_.pages.starts != nullptr ? p_.heads : 1;
    const int64_t groups = p_.heads / together;
    const int64_t shares = std::clamp<int64_t>(count * together / kLeastKeysToSplit, 1,
                                               std::min(count, ceil_div(thread_count(), groups)));
    const int64_t size = p_.rows * p_.value_depth;
    auto* softmaxes = call_.scratch<Softmaxes>(p_.heads * shares);
    auto* sums = shares > 1 ? call_.scratch<float>(p_.heads * shares * size)
                            : call_.out[kOutput].as<float>();
    const int64_t space_floats = p_.rows * (together * p_.depth + kBlockKeys);
    run_tasks(call_, groups * shares, is_worth_sharing(p_), space_floats,
              [&](int64_t task, float* space) {
                const int64_t share = task % shares;
                const Range heads = {task / shares * together, (task / shares + 1) * together};
                decode_keys(heads,
                            {seen.begin + count * share / shares,
                             seen.begin + count * (share + 1) / shares},
                            space, softmaxes + share * p_.heads, sums + share * p_.heads * size);
                for (int64_t head = heads.begin; shares == 1 && head < heads.end; ++head)
                  finish(head, {0, p_.rows}, softmaxes[head]);
              });
    for (int64_t head = 0; shares > 1 && head < p_.heads; ++head)
      merge(head, shares, softmaxes, sums);
  }

  /// `softmaxes` and `sums` have room for every head.
  void decode_keys(Range heads, Range keys, float* space, Softmaxes* softmaxes, float* sums) const {
    const float* given = p_.query_row<float>(call_.in[kQuery], heads.begin, 0);
    float* queries = space + p_.rows * kBlockKeys;
    const auto scale = static_cast<float>(p_.scale);
    for (int64_t i = 0; i < (heads.end - heads.begin) * p_.rows * p_.depth; ++i)
      queries[i] = given[i] * scale;
    std::fill(softmaxes + heads.begin, softmaxes + heads.end, Softmaxes());
    for (int64_t key = keys.begin; key < keys.end; key += kBlockKeys) {
      for (int64_t head = heads.begin; head < heads.end; ++head) {
        const Block<float> block = {
            head, {0, p_.rows}, {key, std::min(key + kBlockKeys, keys.end)}, space, kBlockKeys, 1};
        for_each_run(kKey, block, [&](NarrowRows rows, int64_t first, int64_t count) {
          dot_rows(queries + (head - heads.begin) * p_.rows * p_.depth, p_.rows, rows, count,
                   p_.depth, block.data + first, kBlockKeys);
        });
        p_.mask(block);
        for (int64_t row = 0; row < p_.rows; ++row)
          loops_.weigh_line(space + row * kBlockKeys, block.key_count(), softmaxes[head].from(row));
        add_values(block, key == keys.begin, softmaxes[head],
                   sums + head * p_.rows * p_.value_depth);
      }
    }
  }

  void merge(int64_t head, int64_t shares, const Softmaxes* softmaxes, const float* sums) const {
    Softmaxes whole;
    const int64_t width = p_.value_depth;
    const int64_t end = shares * p_.heads;
    for (int64_t row = 0; row < p_.rows; ++row) {
      float& top = whole.top[row];
      for (int64_t at = head; at < end; at += p_.heads) top = std::max(top, softmaxes[at].top[row]);
      float* output = p_.output_row<float>(call_.out[kOutput], head, row);
      std::fill_n(output, width, 0.0F);
      for (int64_t at = head; at < end; at += p_.heads) {
        const float decay = top == kHidden ? 0 : std::exp(softmaxes[at].top[row] - top);
        whole.sum[row] += softmaxes[at].sum[row] * decay;
        const float* from = sums + (at * p_.rows + row) * width;
        for (int64_t i = 0; i < width; ++i) output[i] += from[i] * decay;
      }
    }
    finish(head, {0, p_.rows}, whole);
  }

  Call& call_;
  Problem p_;
  Loops loops_;
};

}  // namespace

void tuned_forward(Call& call, const Problem& problem) { Forward(call, problem).run(); }

}  // namespace opperf::attention
