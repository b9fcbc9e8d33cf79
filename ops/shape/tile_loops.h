// The loops that move one tile of a view; tiles.cc chooses among them.
#pragma once

#include <array>
#include <cstdint>

namespace opperf::tiles {

/// A loop over fewer elements than this costs more to enter than to run.
inline constexpr int64_t kShortLine = 8;

/// The most rows and columns that `transpose` takes, for elements of that size.
constexpr int64_t square_side(int64_t bytes) { return bytes > 4 ? 32 : 64; }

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

struct Loops {
  using Loop = void (*)(const Tile&);

  Loop copy_runs;  ///< both sides are dense along the columns
  Loop zero_runs;
  Loop strided;
  Loop add_floats;                 ///< as `strided`, but adds to the target
  std::array<Loop, 3> interleave;  ///< weaves 2, 3 or 4 dense lines of the source into one
  Loop transpose;
};

/// For elements of that size. Those of two or four bytes get the active SIMD target's vectors.
Loops loops_for(int64_t bytes);

}  // namespace opperf::tiles
