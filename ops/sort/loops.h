// The SIMD loops of the sorting operators.
#pragma once

#include <cstdint>

namespace opperf {

/// A key in the high half, offset so that it compares as unsigned, and a position in the low half.
using SortItem = uint64_t;

inline SortItem sort_item(int32_t key, int64_t position) {
  return uint64_t{static_cast<uint32_t>(key) ^ 0x80000000U} << 32 | static_cast<uint64_t>(position);
}

/// The most items that `SortLoops::rank` takes.
inline constexpr int64_t kMostRanked = 96;

struct SortLoops {
  /// Integers in the order of the floats, or in the opposite one if every bit of `flip` is set.
  void (*float_keys)(const float* x, int32_t* keys, int64_t n, int32_t flip);
  /// The least key of each residue of the position modulo `groups`, which is at most n.
  void (*minima)(const int32_t* keys, int64_t n, int32_t* minima, int64_t groups);
  /// The items of the keys that are at most `bound`, in order. Returns their number.
  int64_t (*collect)(const int32_t* keys, int64_t n, int32_t bound, SortItem* items);
  /// Sorts a few items stably by key, without a branch that depends on them.
  void (*rank)(const SortItem* items, int64_t n, SortItem* sorted);
  /// For each of `width` adjacent columns, the first row with the largest value times `sign`, or
  /// with NaN, and that product. Rows start `pitch` apart, and `where` has room for whole vectors.
  void (*best_rows)(const float* x, int32_t rows, int64_t width, int64_t pitch, float sign,
                    float* best, int32_t* where);
  /// The same for the columns of each of `rows` rows.
  void (*best_columns)(const float* x, int64_t rows, int32_t width, int64_t pitch, float sign,
                       float* best, int32_t* where);
};

/// Those of the active target.
const SortLoops& sort_loops();

}  // namespace opperf
