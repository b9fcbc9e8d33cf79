// A copy is cut into two-dimensional tiles that fit the first-level cache. The columns are the axis
// along which the target is densest. The rows are the axis along which the source is, if that is
// another, so that both sides use whole cache lines.
#include "ops/shape/tiles.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/shape/walk.h"

namespace opperf {
namespace {

using namespace tiles;

constexpr int64_t kTileBytes = 16384;
constexpr int64_t kMemcpyTileBytes = 65536;

/// Calls `body(tile)` for tiles of at most that many rows and columns of the first two axes.
template <class Body>
void for_each_tile(const Walk& walk, int64_t rows, int64_t columns, const Body& body) {
  const Step& across = walk.steps[0];
  const Step& down = walk.steps[1];
  auto steps = walk.steps;
  steps[0] = {ceil_div(across.extent, columns), across.from * columns, across.to * columns};
  steps[1] = {ceil_div(down.extent, rows), down.from * rows, down.to * rows};
  const int rank = std::max(walk.rank, 2);
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= steps[axis].extent;
  const int64_t tile_bytes = std::min(rows, down.extent) * columns * walk.bytes;

  parallel_for(count, grain_for(ceil_div(tile_bytes, 4)), [&](int64_t begin, int64_t end) {
    std::array<int64_t, size_t{2} * Shape::kMaxRank> index{};
    int64_t from = 0;
    int64_t to = 0;
    int64_t rest = begin;
    for (int axis = 0; axis < rank; ++axis) {
      index[axis] = rest % steps[axis].extent;
      rest /= steps[axis].extent;
      from += index[axis] * steps[axis].from;
      to += index[axis] * steps[axis].to;
    }
    for (int64_t tile = begin; tile < end; ++tile) {
      body(Tile{walk.from + from,
                walk.to + to,
                {std::min(rows, down.extent - index[1] * rows), down.from, down.to},
                {std::min(columns, across.extent - index[0] * columns), across.from, across.to}});
      for (int axis = 0; axis < rank; ++axis) {
        from += steps[axis].from;
        to += steps[axis].to;
        if (++index[axis] < steps[axis].extent) break;
        index[axis] = 0;
        from -= steps[axis].extent * steps[axis].from;
        to -= steps[axis].extent * steps[axis].to;
      }
    }
  });
}

struct Method {
  void (*loop)(const Tile&);
  const char* name;
  int64_t rows;
  int64_t columns;
};

Method by_lines(const Walk& walk, void (*loop)(const Tile&), const char* name, int64_t tile_bytes) {
  const int64_t elements = tile_bytes / walk.bytes;
  const int64_t columns = std::min(walk.steps[0].extent, elements);
  return {loop, name, elements / columns, columns};
}

Method choose_method(const Walk& walk) {
  const Loops loops = loops_for(walk.bytes);
  const Step& columns = walk.steps[0];
  const Step& rows = walk.steps[1];
  const bool is_dense = columns.to == walk.bytes;
  if (is_dense && columns.from == walk.bytes)
    return by_lines(walk, loops.copy_runs, "memcpy", kMemcpyTileBytes);
  if (is_dense && columns.extent >= kShortLine) {
    const bool is_constant = std::all_of(walk.steps.begin(), walk.steps.begin() + walk.rank,
                                         [](const Step& step) { return step.from == 0; });
    if (is_constant && std::count(walk.from, walk.from + walk.bytes, 0) == walk.bytes) {
      return by_lines(walk, loops.zero_runs, "memset", kMemcpyTileBytes);
    }
  }
  if (is_dense && rows.from == walk.bytes && rows.to == columns.extent * walk.bytes &&
      columns.extent >= 2 && columns.extent <= 4) {
    return by_lines(walk, loops.interleave.at(columns.extent - 2), "interleave", kTileBytes);
  }
  if (std::abs(rows.from) != walk.bytes || std::abs(columns.from) <= walk.bytes) {
    Method method = by_lines(walk, loops.strided, "strided", kTileBytes);
    // Short lines are moved a column at a time, so their gaps must fit the cache too.
    constexpr int64_t kCacheLine = 64;
    const int64_t reach =
        std::min(std::max(std::abs(rows.from), rows.to), columns.extent * kCacheLine);
    if (columns.extent < kShortLine && reach > 0)
      method.rows = std::min(method.rows, kTileBytes / reach);
    return method;
  }
  const int64_t side = square_side(walk.bytes);
  if (is_dense && rows.from > 0 &&
      std::min(rows.extent, columns.extent) >= std::max<int64_t>(16 / walk.bytes, 4)) {
    return {loops.transpose, "blocked transpose", side, side};
  }
  const int64_t width = std::min(columns.extent, side * side / std::min(rows.extent, side));
  return {loops.strided, "strided", side * side / width, width};
}

}  // namespace

tiles::Walk::Walk(const View& source, const View& target)
    : bytes(size_of(target.dtype)),
      from(source.data + source.offset * bytes),
      to(target.data + target.offset * bytes) {
  for (int axis = target.rank - 1; axis >= 0; --axis) {
    Step step{target.axes[axis].extent, source.axes[axis].stride * bytes,
              target.axes[axis].stride * bytes};
    if (step.extent == 1) continue;
    if (step.to < 0) {
      from += (step.extent - 1) * step.from;
      to += (step.extent - 1) * step.to;
      step = {step.extent, -step.from, -step.to};
    }
    int place = rank++;
    for (; place > 0 && steps[place - 1].to > step.to; --place) steps[place] = steps[place - 1];
    steps[place] = step;
  }
  for (int axis = rank - 1; axis > 0; --axis) {
    Step& inner = steps[axis - 1];
    if (steps[axis].from == inner.extent * inner.from &&
        steps[axis].to == inner.extent * inner.to) {
      inner.extent *= steps[axis].extent;
      remove(axis);
    }
  }
}

const char* copy_tiles(const View& from, const View& to) {
  Walk walk(from, to);
  const Step& first = walk.steps[0];
  const int64_t run = first.extent * walk.bytes;
  if (first.from == walk.bytes && first.to == walk.bytes && (run == 2 || run == 4 || run == 8)) {
    walk.bytes = run;  // a short run moves as one element
    walk.remove(0);
  }
  for (int axis = 2; axis < walk.rank && std::abs(first.from) > walk.bytes; ++axis) {
    if (std::abs(walk.steps[axis].from) != walk.bytes) continue;
    std::rotate(walk.steps.begin() + 1, walk.steps.begin() + axis, walk.steps.begin() + axis + 1);
    break;
  }
  const Method method = choose_method(walk);
  for_each_tile(walk, method.rows, method.columns, method.loop);
  return method.name;
}

const char* sum_tiles(const View& from, std::span<const int64_t> offsets, const View& to) {
  const Walk walk(from, to);
  const Loops loops = loops_for(sizeof(float));
  const Method method = by_lines(walk, loops.add_floats, "strided sum", kTileBytes / 4);
  for_each_tile(walk, method.rows, method.columns, [&](const Tile& tile) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Tile term{tile.from + offsets[i] * walk.bytes, tile.to, tile.rows, tile.columns};
      i == 0 ? loops.strided(term) : method.loop(term);
    }
  });
  return method.name;
}

}  // namespace opperf
