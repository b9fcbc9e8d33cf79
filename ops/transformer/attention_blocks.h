// What the two tuned passes of attention share.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "ops/common/dot_rows.h"
#include "ops/common/parallel.h"
#include "ops/common/tile_product.h"
#include "ops/transformer/attention.h"
#include "ops/transformer/attention_loops.h"

namespace opperf::attention {

/// With `kPanelWidth` queries, their scores take 24 KiB. It is a multiple of a tile's rows.
inline constexpr int64_t kBlockKeys = 96;

inline constexpr float kHidden = -std::numeric_limits<float>::infinity();

struct Softmaxes {
  using Lanes = std::array<float, kPanelWidth>;
  Lanes top{};
  Lanes sum{};
  Lanes decay{};

  Softmaxes() { top.fill(kHidden); }
  Running from(int64_t row) { return {top.data() + row, sum.data() + row, decay.data() + row}; }
};

inline int64_t padded(int64_t queries) { return ceil_div(queries, kQueryStep) * kQueryStep; }

inline Range block_of_rows(const Problem& p, int64_t index) {
  return {index * kPanelWidth, std::min((index + 1) * kPanelWidth, p.rows)};
}

/// Transposes rows into a panel, times a factor, and pads it with 0.
inline void pack_rows(const float* from, int64_t rows, int64_t depth, float factor, float* panel) {
  for (int64_t l = 0; l < depth; ++l) {
    float* line = panel + l * kPanelWidth;
    for (int64_t i = 0; i < rows; ++i) line[i] = from[i * depth + l] * factor;
    std::fill(line + rows, line + padded(rows), 0.0F);
  }
}

/// Fills a block with the masked scores of the queries in `panel`.
inline void score_block(const Call& call, const Problem& p, const float* panel,
                        const Block<float>& block) {
  multiply_tile(block.key_count(), padded(block.row_count()), p.depth,
                {p.key_row<float>(call.in[kKey], block.head, block.keys.begin), p.depth, 1},
                {panel, kPanelWidth, 1}, {block.data, kPanelWidth, 1}, false);
  p.mask(block);
}

/// Takes some rows through all the keys that they see, and calls `use(weights, softmaxes)` for each
/// block. The panel has room for their queries and for one block.
template <class Use>
Softmaxes run_softmaxes(const Call& call, const Problem& p, const Loops& loops, int64_t head,
                        Range rows, float* panel, const Use& use) {
  Block<float> block = {head, rows, {}, panel + p.depth * kPanelWidth, 1, kPanelWidth};
  pack_rows(p.query_row<float>(call.in[kQuery], head, rows.begin), block.row_count(), p.depth,
            static_cast<float>(p.scale), panel);
  Softmaxes softmaxes;
  const Range seen = p.keys_seen_by(rows);
  for (int64_t key = seen.begin; key < seen.end; key += kBlockKeys) {
    block.keys = {key, std::min(key + kBlockKeys, seen.end)};
    score_block(call, p, panel, block);
    loops.weigh_block(block.data, block.key_count(), padded(block.row_count()), softmaxes.from(0));
    use(block, softmaxes);
  }
  return softmaxes;
}

/// Whether there is enough work for more than one thread.
inline bool is_worth_sharing(const Problem& p) {
  constexpr double kLeastProducts = 1 << 17;
  return static_cast<double>(p.heads * p.rows) *
             static_cast<double>(p.keys * (p.depth + p.value_depth)) >
         kLeastProducts;
}

/// Calls `body(task, space)` for each task, with `floats` of its thread's own. Threads take tasks
/// as they come free, since a causal mask makes them unequal.
template <class Body>
void run_tasks(Call& call, int64_t count, bool shared, int64_t floats, const Body& body) {
  const int parts = shared ? part_count(count, 1) : 1;
  const int64_t pitch = padded(floats);
  auto* space = call.scratch<float>(parts * pitch);
  std::atomic<int64_t> next = 0;
  parallel_parts(parts, parts, [&](int part, int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t task = next++; task < count; task = next++) body(task, space + part * pitch);
  });
}

}  // namespace opperf::attention
