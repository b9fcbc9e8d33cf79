#include "ops/shape/tile_loops.h"

#include <algorithm>
#include <cstring>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/shape/tile_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/square-inl.h"
#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using namespace tiles;

template <class T>
T read(const char* from) {
  T value;
  memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void write(T value, char* to) {
  memcpy(to, &value, sizeof(T));
}

/// Inlined, so that the compiler vectorises it for each pair of constant strides.
template <class T, bool kAdds>
HWY_INLINE void move_lines(const Tile tile, int64_t from_step, int64_t to_step) {
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    const char* __restrict from = tile.from + row * tile.rows.from;
    char* __restrict to = tile.to + row * tile.rows.to;
#pragma GCC unroll 4
    for (int64_t i = 0; i < tile.columns.extent; ++i) {
      T value = read<T>(from + i * from_step);
      if constexpr (kAdds) value += read<T>(to + i * to_step);
      write(value, to + i * to_step);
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
      if (line.from == 3 * kSize) return move_lines<T, kAdds>(tile, 3 * kSize, kSize);
      if (line.from == 4 * kSize) return move_lines<T, kAdds>(tile, 4 * kSize, kSize);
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
      write(read<T>(from + line * pitch + i * kSize), to + (i * kLines + line) * kSize);
    }
  }
}

/// Moves runs of `bytes` in the widest pieces that fit, of which the last overlaps.
template <int64_t kPiece>
HWY_INLINE void copy_short_runs(const Tile& tile, int64_t bytes) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return copy_short_runs<kPiece / 2>(tile, bytes);
  }
  const hn::CappedTag<uint8_t, kPiece> tag;
  const int64_t last = bytes - kPiece;
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    const auto* from = reinterpret_cast<const uint8_t*>(tile.from + row * tile.rows.from);
    auto* to = reinterpret_cast<uint8_t*>(tile.to + row * tile.rows.to);
    for (int64_t i = 0; i < last; i += kPiece) hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
    hn::StoreU(hn::LoadU(tag, from + last), tag, to + last);
  }
}

void copy_runs(const Tile& given) {
  constexpr int64_t kShortRun = 256;  // for which calling memcpy costs most of the time
  const Tile tile = given;
  const int64_t bytes = tile.columns.extent * tile.columns.to;
  constexpr int64_t kWidest = hn::MaxLanes(hn::ScalableTag<uint8_t>());
  if (kWidest > 1 && bytes <= kShortRun) return copy_short_runs<kWidest>(tile, bytes);
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    memcpy(tile.to + row * tile.rows.to, tile.from + row * tile.rows.from, bytes);
  }
}

void zero_runs(const Tile& tile) {
  for (int64_t row = 0; row < tile.rows.extent; ++row) {
    memset(tile.to + row * tile.rows.to, 0, tile.columns.extent * tile.columns.to);
  }
}

/// Goes through a buffer, so that neither side has more than a few cache lines in use at a time.
/// With a pitch that is a power of two, they all compete for one set of the cache.
template <class T, int64_t kCount>
void transpose(const Tile& given) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  constexpr int64_t kPitch = square_side(kSize) * kSize;
  const Tile tile = given;
  if (std::min(tile.rows.extent, tile.columns.extent) < kCount) {
    if constexpr (kCount * kSize > 16) return transpose<T, 16 / kSize>(tile);
    return move_strided<T>(tile);
  }
  alignas(64) char buffer[square_side(kSize) * kPitch];
  // The last square of each direction overlaps its neighbour, so there are no remainders.
  for (int64_t j = 0; j < tile.columns.extent; j += kCount) {
    const int64_t column = std::min(j, tile.columns.extent - kCount);
    for (int64_t i = 0; i < tile.rows.extent; i += kCount) {
      const int64_t row = std::min(i, tile.rows.extent - kCount);
      transpose_square<T, kCount>(tile.from + column * tile.columns.from + row * kSize,
                                  tile.columns.from, buffer + row * kPitch + column * kSize,
                                  kPitch);
    }
  }
  copy_runs({buffer, tile.to, {tile.rows.extent, kPitch, tile.rows.to}, tile.columns});
}

template <class T>
Loops loops_of() {
  constexpr int64_t kCount = sizeof(T) == 4 ? std::max<int64_t>(4, kLanes)
                                            : std::clamp<int64_t>(kLanes * 4, 16, 32) / sizeof(T);
  return {copy_runs,
          zero_runs,
          move_strided<T>,
          move_strided<float, true>,
          {interleave<T, 2>, interleave<T, 3>, interleave<T, 4>},
          transpose<T, kCount>};
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::tiles {

Loops loops_for(int64_t bytes) {
  if (bytes == 1) return HWY_STATIC_DISPATCH(loops_of<uint8_t>)();
  if (bytes == 2) return OPPERF_SIMD(loops_of<uint16_t>)();
  return bytes == 4 ? OPPERF_SIMD(loops_of<uint32_t>)() : HWY_STATIC_DISPATCH(loops_of<uint64_t>)();
}

}  // namespace opperf::tiles
#endif
