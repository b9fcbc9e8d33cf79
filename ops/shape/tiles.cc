// A copy is cut into two-dimensional tiles that fit the first-level cache. The columns are the axis
// along which the target is densest. The rows are the axis along which the source is, if that is
// another, so that both sides use whole cache lines.
#include "ops/shape/tiles.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/common/parallel.h"

namespace opperf {
namespace {

constexpr int64_t kTileBytes = 16384;
constexpr int64_t kMemcpyTileBytes = 65536;
/// A loop over fewer elements than this costs more to enter than to run.
constexpr int64_t kShortLine = 8;
constexpr int64_t kVectorBytes = 16;

/// An axis of both views, with strides in bytes.
struct Step {
  int64_t extent = 1;
  int64_t from = 0;
  int64_t to = 0;
};

struct Tile {
  const char* from;
  char* to;
  Step rows;
  Step columns;
};

/// Two views with their axes ordered by the target's strides, innermost first, and merged.
struct Walk {
  Walk(const View& source, const View& target);

  void remove(int axis) {
    std::copy(steps.begin() + axis + 1, steps.begin() + rank, steps.begin() + axis);
    steps[--rank] = {};
  }

  int64_t bytes;  ///< of an element
  const char* from;
  char* to;
  int rank = 0;
  std::array<Step, size_t{2} * Shape::kMaxRank> steps;
};

Walk::Walk(const View& source, const View& target)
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

template <class T>
T load(const char* from) {
  T value;
  memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void store(T value, char* to) {
  memcpy(to, &value, sizeof(T));
}

/// Inlined, so that the compiler vectorises it for each pair of constant strides.
template <class T, bool kAdds>
[[gnu::always_inline]] inline void move_lines(const Tile tile, int64_t from_step, int64_t to_step) {
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    const char* __restrict from = tile.from + row * tile.rows.from;
    char* __restrict to = tile.to + row * tile.rows.to;
    for (int64_t i = 0; i < tile.columns.extent; ++i) {
      T value = load<T>(from + i * from_step);
      if constexpr (kAdds) value += load<T>(to + i * to_step);
      store(value, to + i * to_step);
    }
  }
}

template <class T, bool kAdds = false>
void move_strided(const Tile& given) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  Tile tile = given;
  if (tile.columns.extent < std::min(kShortLine, tile.rows.extent)) {
    std::swap(tile.rows, tile.columns);
  }
  const Step& line = tile.columns;
  if (line.to == kSize) {
    if (line.from == kSize) return move_lines<T, kAdds>(tile, kSize, kSize);
    if (line.from == 2 * kSize) return move_lines<T, kAdds>(tile, 2 * kSize, kSize);
    if constexpr (!kAdds) {
      if (line.from == -kSize) return move_lines<T, kAdds>(tile, -kSize, kSize);
      if (line.from == 0) return move_lines<T, kAdds>(tile, 0, kSize);
    }
  }
  move_lines<T, kAdds>(tile, line.from, line.to);
}

/// Weaves `kLines` dense lines of the source into one of the target.
template <class T, int64_t kLines>
void interleave(const Tile& tile) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const char* __restrict from = tile.from;
  char* __restrict to = tile.to;
  const int64_t pitch = tile.columns.from;
  for (int64_t i = 0, count = tile.rows.extent; i < count; ++i) {
    for (int64_t line = 0; line < kLines; ++line) {
      store(load<T>(from + line * pitch + i * kSize), to + (i * kLines + line) * kSize);
    }
  }
}

void copy_runs(const Tile& tile) {
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    memcpy(tile.to + row * tile.rows.to, tile.from + row * tile.rows.from,
           tile.columns.extent * tile.columns.to);
  }
}

void zero_runs(const Tile& tile) {
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    memset(tile.to + row * tile.rows.to, 0, tile.columns.extent * tile.columns.to);
  }
}

/// The vectors that every 64-bit CPU has. Wider ones gain nothing, since memory is the limit.
template <class T>
struct Lanes {
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  static constexpr int64_t kCount = kVectorBytes / sizeof(T);

  template <size_t kFirst, size_t... kLane>
  static Vector zip(Vector a, Vector b, std::index_sequence<kLane...> /*lanes*/) {
    return Vector{(kLane % 2 == 0 ? a : b)[kFirst + kLane / 2]...};
  }

  /// Each round of perfect shuffles rotates the bits of (vector, lane) by one place.
  static void transpose_square(const char* from, int64_t from_pitch, char* to, int64_t to_pitch) {
    constexpr std::make_index_sequence<kCount> kAll;
    Vector lines[kCount];
    for (int64_t i = 0; i < kCount; ++i) lines[i] = load<Vector>(from + i * from_pitch);
#pragma GCC unroll 4
    for (int64_t done = 1; done < kCount; done *= 2) {
      Vector next[kCount];
      for (int64_t i = 0; i < kCount / 2; ++i) {
        next[2 * i] = zip<0>(lines[i], lines[i + kCount / 2], kAll);
        next[2 * i + 1] = zip<kCount / 2>(lines[i], lines[i + kCount / 2], kAll);
      }
      for (int64_t i = 0; i < kCount; ++i) lines[i] = next[i];
    }
    for (int64_t i = 0; i < kCount; ++i) store(lines[i], to + i * to_pitch);
  }
};

constexpr int64_t square_side(int64_t bytes) { return bytes > 4 ? 32 : 64; }

/// Goes through a buffer, so that neither side has more than a few cache lines in use at a time.
/// With a pitch that is a power of two, they all compete for one set of the cache.
template <class T>
void transpose(const Tile& given) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  constexpr int64_t kCount = Lanes<T>::kCount;
  constexpr int64_t kPitch = square_side(kSize) * kSize;
  const Tile tile = given;
  if (std::min(tile.rows.extent, tile.columns.extent) < kCount) return move_strided<T>(tile);
  alignas(64) char buffer[square_side(kSize) * kPitch];
  // The last square of each direction overlaps its neighbour, so there are no remainders.
  for (int64_t j = 0; j < tile.columns.extent; j += kCount) {
    const int64_t column = std::min(j, tile.columns.extent - kCount);
    for (int64_t i = 0; i < tile.rows.extent; i += kCount) {
      const int64_t row = std::min(i, tile.rows.extent - kCount);
      Lanes<T>::transpose_square(tile.from + column * tile.columns.from + row * kSize,
                                 tile.columns.from, buffer + row * kPitch + column * kSize, kPitch);
    }
  }
  copy_runs({buffer, tile.to, {tile.rows.extent, kPitch, tile.rows.to}, tile.columns});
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

template <class T>
Method choose_method(const Walk& walk) {
  const Step& columns = walk.steps[0];
  const Step& rows = walk.steps[1];
  const bool is_dense = columns.to == walk.bytes;
  if (is_dense && columns.extent >= kShortLine) {
    if (columns.from == walk.bytes) return by_lines(walk, copy_runs, "memcpy", kMemcpyTileBytes);
    const bool is_constant = std::all_of(walk.steps.begin(), walk.steps.begin() + walk.rank,
                                         [](const Step& step) { return step.from == 0; });
    if (is_constant && load<T>(walk.from) == 0) {
      return by_lines(walk, zero_runs, "memset", kMemcpyTileBytes);
    }
  }
  if (is_dense && rows.from == walk.bytes && rows.to == columns.extent * walk.bytes) {
    if (columns.extent == 2) return by_lines(walk, interleave<T, 2>, "interleave", kTileBytes);
    if (columns.extent == 3) return by_lines(walk, interleave<T, 3>, "interleave", kTileBytes);
    if (columns.extent == 4) return by_lines(walk, interleave<T, 4>, "interleave", kTileBytes);
  }
  if (std::abs(rows.from) != walk.bytes || std::abs(columns.from) <= walk.bytes) {
    return by_lines(walk, move_strided<T>, "strided", kTileBytes);
  }
  const int64_t side = square_side(walk.bytes);
  if (is_dense && rows.from > 0 &&
      std::min(rows.extent, columns.extent) >= std::max<int64_t>(Lanes<T>::kCount, 4)) {
    return {transpose<T>, "blocked transpose", side, side};
  }
  const int64_t width = std::min(columns.extent, side * side / std::min(rows.extent, side));
  return {move_strided<T>, "strided", side * side / width, width};
}

}  // namespace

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
  Method method{};
  visit_element_size(walk.bytes, [&]<class T>(T) { method = choose_method<T>(walk); });
  for_each_tile(walk, method.rows, method.columns, method.loop);
  return method.name;
}

const char* sum_tiles(const View& from, std::span<const int64_t> offsets, const View& to) {
  const Walk walk(from, to);
  const Method method = by_lines(walk, move_strided<float, true>, "strided sum", kTileBytes / 4);
  for_each_tile(walk, method.rows, method.columns, [&](const Tile& tile) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Tile term{tile.from + offsets[i] * walk.bytes, tile.to, tile.rows, tile.columns};
      i == 0 ? move_strided<uint32_t>(term) : method.loop(term);
    }
  });
  return method.name;
}

}  // namespace opperf
