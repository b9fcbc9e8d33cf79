#include "ops/common/reduce.h"

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/tile_product.h"

namespace opperf {
namespace {

/// Rows up to this width are cheaper to transpose than to total across the lanes of a vector.
constexpr int64_t kShortRow = 15;
/// The groups that are finished together, while their totals are still in the cache.
constexpr int64_t kFinishBlock = 1024;

Reduction moved(Reduction job, int64_t offset, int64_t group) {
  job.x = job.x + offset;
  job.weights = advanced(job.weights, offset);
  job.centers = advanced(job.centers, group);
  job.first += group;
  job.second = advanced(job.second, group);
  return job;
}

void clear(const Reduction& job, Range part) {
  std::fill(job.first + part.begin, job.first + part.end, identity_of(job.total));
  if (job.second != nullptr) std::fill(job.second + part.begin, job.second + part.end, 0.0);
}

/// Merges the totals of `from`, starting at its group `start`, into the first `count` of `into`.
void merge(const Reduction& into, const Reduction& from, int64_t start, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    into.first[i] = merge_totals(into.total, into.first[i], from.first[start + i]);
  }
  if (into.second == nullptr) return;
  for (int64_t i = 0; i < count; ++i) into.second[i] += from.second[start + i];
}

void choose_centers(const Groups& groups, const Reduction& job, Range part) {
  if (job.total != Total::deviations) return;
  groups.for_each_tile(part, {0, 1}, [&](int64_t offset, int64_t group, const Tile& tile) {
    const int64_t step = groups.by_rows() ? tile.pitch : 1;
    for (int64_t i = 0; i < tile.rows * tile.width; ++i) {
      job.centers[group + i] = center_near(job.x[offset + i * step]);
    }
  });
}

void reduce_short_rows(ReduceLoop column_loop, const Reduction& job, const Tile& tile) {
  constexpr int64_t kRows = 128;
  alignas(64) float buffers[2][kShortRow * kRows];
  for (int64_t start = 0; start < tile.rows; start += kRows) {
    const int64_t rows = std::min(kRows, tile.rows - start);
    const auto transposed = [&](Floats from, float* to) {
      alignas(64) float room[kShortRow * kRows];
      const float* values = static_cast<const float*>(from.data);
      int64_t pitch = tile.pitch;
      if (from.dtype != DType::float32) {
        const int64_t together = pitch == tile.width ? rows : 1;
        for (int64_t row = 0; row < rows; row += together)
          read_as(from + row * pitch, together * tile.width, room + row * tile.width);
        values = room;
        pitch = tile.width;
      }
      pack_panels(tile.width, rows, {values, 1, pitch}, to, kRows);
      return to;
    };
    Reduction block = moved(job, start * tile.pitch, start);
    block.x = transposed(block.x, buffers[0]);
    if (block.weights) block.weights = transposed(block.weights, buffers[1]);
    column_loop(block, {tile.width, rows, kRows});
  }
}

void reduce_columns(ReduceLoop loop, const Reduction& job, const Tile& tile) {
  const JoinedRows rows(tile);
  if (rows.count() == 1) return loop(job, tile);
  alignas(64) float centers[JoinedRows::kMaxWidth];
  alignas(64) double totals[2][JoinedRows::kMaxWidth];
  Reduction wide = job;
  wide.centers = rows.repeat(job.centers, centers);
  wide.first = totals[0];
  if (job.second != nullptr) wide.second = totals[1];
  clear(wide, {0, rows.joined().width});
  loop(wide, rows.joined());
  for (int64_t row = 0; row < rows.count(); ++row) merge(job, wide, row * tile.width, tile.width);
  loop(moved(job, rows.rest_offset(), 0), rows.rest());
}

/// Merges tiles of one orientation into the totals.
class TileLoop {
 public:
  TileLoop(const Reduction& job, bool by_rows, int64_t row_width)
      : by_rows_(by_rows),
        short_rows_(by_rows && row_width <= kShortRow),
        loop_(reduce_loop(job.total, by_rows && !short_rows_,
                          short_rows_ ? DType::float32 : common_dtype({job.x, job.weights}))) {}

  void operator()(const Reduction& job, const Tile& tile) const {
    if (short_rows_) return reduce_short_rows(loop_, job, tile);
    by_rows_ ? loop_(job, tile) : reduce_columns(loop_, job, tile);
  }

 private:
  bool by_rows_;
  bool short_rows_;
  ReduceLoop loop_;
};

void reduce_part(const Groups& groups, const Reduction& job, Range part, Range members) {
  const TileLoop loop(job, groups.by_rows(), groups.row_width());
  clear(job, part);
  groups.for_each_tile(part, members, [&](int64_t offset, int64_t group, const Tile& tile) {
    loop(moved(job, offset, group), tile);
  });
}

/// Each thread takes whole groups, `block` at a time.
void reduce_by_groups(const Groups& groups, const Reduction& job, int64_t block,
                      const FinishGroups& finish) {
  parallel_parts(groups.count(), groups.parts(), [&](int /*part*/, int64_t begin, int64_t end) {
    for (int64_t start = begin; start < end; start += block) {
      const Range part = {start, std::min(start + block, end)};
      choose_centers(groups, job, part);
      reduce_part(groups, job, part, {0, groups.length()});
      finish(part.begin, part.end);
    }
  });
}

/// Each thread takes some members of every group, and has totals of its own.
void reduce_by_members(Call& call, const Groups& groups, const Reduction& job,
                       const FinishGroups& finish) {
  const int64_t count = groups.count();
  const int parts = groups.parts();
  const int64_t pitch = ceil_div(count, 16) * 16;  // no two threads write to one cache line
  Reduction shares = job;
  shares.first = call.scratch<double>(parts * pitch);
  if (job.second != nullptr) shares.second = call.scratch<double>(parts * pitch);
  choose_centers(groups, job, {0, count});
  parallel_parts(groups.length(), parts, [&](int part, int64_t begin, int64_t end) {
    Reduction share = shares;
    share.first += part * pitch;
    share.second = advanced(share.second, part * pitch);
    reduce_part(groups, share, {0, count}, {begin, end});
  });
  parallel_for(count, grain_for(parts), [&](int64_t begin, int64_t end) {
    clear(job, {begin, end});
    for (int part = 0; part < parts; ++part) {
      merge(moved(job, 0, begin), shares, part * pitch + begin, end - begin);
    }
    finish(begin, end);
  });
}

}  // namespace

Reduction make_reduction(Call& call, const Groups& groups, Total total, Floats x) {
  Reduction job{.total = total, .x = x, .first = call.scratch<double>(groups.count())};
  if (is_pair(total)) job.second = call.scratch<double>(groups.count());
  if (total == Total::deviations) job.centers = call.scratch<float>(groups.count());
  return job;
}

void reduce(Call& call, const Groups& groups, const Reduction& job, const FinishGroups& finish) {
  call.impl = simd::active_name();
  if (groups.shares_members()) return reduce_by_members(call, groups, job, finish);
  reduce_by_groups(groups, job, kFinishBlock, finish);
}

void reduce_and_spread(Call& call, const Groups& groups, const Reduction& job,
                       const FinishGroups& finish, const Spread& then) {
  if (groups.shares_members()) {
    reduce(call, groups, job, finish);
    return spread(groups, then);
  }
  // Few groups fit the cache better, but their rows together must be long enough to prefetch.
  constexpr int64_t kAdjacent = 2048;
  const int64_t block = groups.by_rows() ? ceil_div(kAdjacent, groups.row_width()) : kFinishBlock;
  call.impl = simd::active_name();
  reduce_by_groups(groups, job, block, [&](int64_t begin, int64_t end) {
    finish(begin, end);
    spread_part(groups, then, {begin, end}, {0, groups.length()});
  });
}

void reduce_stretch(const Strides& groups, const Reduction& job, Range positions) {
  const int64_t row = groups.extent[0];
  const int64_t run = groups.rank > 1 ? groups.extent[1] : 1;
  const TileLoop loop(job, groups.stride[0] == 0, row);
  for (int64_t at = positions.begin; at < positions.end;) {
    const int64_t left = positions.end - at;
    const int64_t width = std::min(row - at % row, left);
    const int64_t rows = width < row ? 1 : std::min(left / row, run - at / row % run);
    loop(moved(job, at - positions.begin, groups.offset(at)), {rows, width, width});
    at += rows * width;
  }
}

}  // namespace opperf
