// Each block's weights are computed again from the log of the softmax's denominator. The gradient
// of a score is its weight times the distance of the weight's gradient from their weighted mean,
// and that mean is the dot product of the output and its gradient.
#include <array>
#include <cmath>
#include <utility>

#include "ops/common/copy.h"
#include "ops/transformer/attention_blocks.h"

namespace opperf::attention {
namespace {

/// The gradients that one visit to the blocks adds to.
struct Targets {
  bool query = false;
  bool keys_and_values = false;
  bool mask = false;
};

class Backward {
 public:
  Backward(Call& call, const Problem& p)
      : call_(call), p_(p), loops_(active_loops()), blocks_(ceil_div(p_.rows, kPanelWidth)) {}

  void run() {
    for (const Tensor& gradient : call_.in_grad) zero_tensor(gradient);
    const std::span log_sums(call_.out[kLogSumExp].as<float>(), p_.heads * p_.rows);
    const auto is_coarse = [](float x) { return std::abs(x) > kLargestSafeScore && x != kHidden; };
    if (p_.level_mask(call_) || std::ranges::any_of(log_sums, is_coarse)) sum_again();
    const bool query = static_cast<bool>(call_.in_grad[kQuery]);
    const bool keys = call_.in_grad[kKey] || call_.in_grad[kValue];
    const bool own_mask = p_.mask_gradient() && !p_.shares_mask_gradient();
    const bool shared = is_worth_sharing(p_);
    // Two visits take 7 products for the 5 of one, but can be shared out within a head.
    if (const int threads = thread_count(); !shared || 7 * p_.heads >= 5 * int64_t{threads}) {
      by_keys({query, keys, own_mask}, 1, shared);
    } else {
      by_keys({.keys_and_values = keys}, ceil_div(4 * int64_t{threads}, p_.heads), true);
      by_rows({.query = query, .mask = own_mask}, true);
    }
    if (p_.shares_mask_gradient()) by_rows({.mask = true}, false);
  }

 private:
  int64_t space_floats() const {
    return (2 * (p_.depth + kBlockKeys) + p_.value_depth) * kPanelWidth;
  }
  static bool any(Targets targets) {
    return targets.query || targets.keys_and_values || targets.mask;
  }

  /// Finds each row's highest score and its sum apart, from the very scores that `visit` gets.
  void sum_again() {
    softmaxes_ = call_.scratch<Softmaxes>(p_.heads * blocks_);
    run_tasks(call_, p_.heads * blocks_, is_worth_sharing(p_),
              (p_.depth + kBlockKeys) * kPanelWidth, [&](int64_t task, float* panel) {
                const Range rows = block_of_rows(p_, task % blocks_);
                softmaxes_[task] = run_softmaxes(
                    call_, p_, loops_, task / blocks_, rows, panel,
                    [](const Block<float>& /*weights*/, const Softmaxes& /*so_far*/) {});
              });
  }

  void by_keys(Targets targets, int64_t most_shares, bool shared) {
    if (!any(targets)) return;
    const int64_t width = ceil_div(p_.keys, most_shares * kBlockKeys) * kBlockKeys;
    const int64_t shares = ceil_div(p_.keys, width);
    run_tasks(call_, p_.heads * shares, shared, space_floats(), [&](int64_t task, float* space) {
      const int64_t first = task % shares * width;
      for (int64_t block = 0; block < blocks_; ++block) {
        visit(targets, task / shares, block_of_rows(p_, block), {first, first + width}, space);
      }
    });
  }

  void by_rows(Targets targets, bool shared) {
    if (!any(targets)) return;
    run_tasks(call_, p_.heads * blocks_, shared, space_floats(), [&](int64_t task, float* space) {
      visit(targets, task / blocks_, block_of_rows(p_, task % blocks_), {0, p_.keys}, space);
    });
  }

  void visit(Targets targets, int64_t head, Range rows, Range keys, float* space) const {
    const Range seen = p_.keys_seen_by(rows);
    keys = {std::max(keys.begin, seen.begin), std::min(keys.end, seen.end)};
    if (keys.begin >= keys.end) return;
    const auto take = [&](int64_t lines) {
      return std::exchange(space, space + lines * kPanelWidth);
    };
    float* query_panel = take(p_.depth);
    float* gradient_panel = take(p_.value_depth);
    float* finite_queries = take(p_.depth);
    Block<float> weights = {head, rows, {}, take(kBlockKeys), 1, kPanelWidth};
    Block<float> gradients = {head, rows, {}, take(kBlockKeys), 1, kPanelWidth};

    const int64_t count = weights.row_count();
    const int64_t width = p_.value_depth;
    const auto scale = static_cast<float>(p_.scale);
    const float* queries = p_.query_row<float>(call_.in[kQuery], head, rows.begin);
    const float* out_grad = p_.output_row<float>(call_.out_grad[kOutput], head, rows.begin);
    pack_rows(queries, count, p_.depth, scale, query_panel);
    pack_rows(out_grad, count, width, 1, gradient_panel);
    // A query that is not finite spoils the keys that it sees through its scores, and no others.
    for (int64_t i = 0; i < count * p_.depth; ++i) {
      finite_queries[i] = (std::isfinite(queries[i]) ? queries[i] : 0) * scale;
    }
    std::array<float, kPanelWidth> bases{};
    std::array<float, kPanelWidth> rests{};
    std::array<float, kPanelWidth> means{};
    for (int64_t i = 0; i < count; ++i) {
      if (softmaxes_ == nullptr) {
        bases[i] = call_.out[kLogSumExp].as<float>()[head * p_.rows + rows.begin + i];
      } else {
        const Softmaxes& own = softmaxes_[head * blocks_ + rows.begin / kPanelWidth];
        bases[i] = own.top[i];
        rests[i] = std::log(own.sum[i]);
      }
      const float* output = p_.output_row<float>(call_.out[kOutput], head, rows.begin + i);
      dot_rows(out_grad + i * width, 1, {output, DType::float32, width}, 1, width, &means[i], 1);
    }

    for (int64_t key = keys.begin; key < keys.end; key += kBlockKeys) {
      weights.keys = gradients.keys = {key, std::min(key + kBlockKeys, keys.end)};
      score_block(call_, p_, query_panel, weights);
      multiply_tile(weights.key_count(), padded(count), width,
                    {p_.key_row<float>(call_.in[kValue], head, key), width, 1},
                    {gradient_panel, kPanelWidth, 1}, {gradients.data, kPanelWidth, 1}, false);
      loops_.through_softmax(weights.data, gradients.data, weights.key_count(), padded(count),
                             bases.data(), rests.data(), means.data());
      if (targets.mask) p_.add_to_mask_gradient(gradients);
      if (targets.query) add_to_queries(gradients);
      if (!targets.keys_and_values) continue;
      add_to_keys(call_.in_grad[kValue], weights, out_grad);
      add_to_keys(call_.in_grad[kKey], gradients, finite_queries);
    }
    if (!targets.query) return;
    means.fill(scale);
    loops_.scale_rows(p_.query_row<float>(call_.in_grad[kQuery], head, rows.begin), count, p_.depth,
                      means.data());
  }

  void add_to_queries(const Block<float>& block) const {
    multiply_tile(
        block.row_count(), p_.depth, block.key_count(), {block.data, 1, kPanelWidth},
        {p_.key_row<float>(call_.in[kKey], block.head, block.keys.begin), p_.depth, 1},
        {p_.query_row<float>(call_.in_grad[kQuery], block.head, block.rows.begin), p_.depth, 1},
        true);
  }

  /// Adds the block times `rows`, which has a row for each query.
  void add_to_keys(const Tensor& gradient, const Block<float>& block, const float* rows) const {
    if (!gradient) return;
    const int64_t width = gradient.shape.back();
    multiply_tile(block.key_count(), width, block.row_count(), {block.data, kPanelWidth, 1},
                  {rows, width, 1},
                  {p_.key_row<float>(gradient, block.head, block.keys.begin), width, 1}, true);
  }

  Call& call_;
  Problem p_;
  Loops loops_;
  int64_t blocks_;
  Softmaxes* softmaxes_ = nullptr;  ///< of each block of rows, where the logs do not serve
};

}  // namespace

void tuned_backward(Call& call, const Problem& problem) { Backward(call, problem).run(); }

}  // namespace opperf::attention
