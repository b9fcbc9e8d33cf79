// A tensor seen as groups, each of the members that reduce to one value, and cut into
// two-dimensional tiles for SIMD loops. reduce.h and spread.h are built on it.
#pragma once

#include <algorithm>

#include "ops/common/broadcast.h"

namespace opperf {

/// `shape` with 1 at `axis`, or at every other axis.
Shape collapse_axis(const Shape& shape, int axis);
Shape collapse_other_axes(const Shape& shape, int axis);
/// `shape` with another extent on its last axis.
inline Shape with_last(Shape shape, int64_t extent) {
  shape[shape.rank() - 1] = extent;
  return shape;
}

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Rows of `width` adjacent elements that start `pitch` apart.
struct Tile {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t pitch = 0;
};

class Groups {
 public:
  /// `kept` is `shape` with 1 for each reduced axis, of which leading ones may be left out. The
  /// shape must not be empty.
  Groups(const Shape& shape, const Shape& kept);

  int64_t count() const { return count_; }
  /// The number of members of each group.
  int64_t length() const { return length_; }
  /// Whether each row of a tile belongs to one group. Otherwise each column does.
  bool by_rows() const { return within_.stride[0] == 1; }
  /// The number of adjacent members, if `by_rows`.
  int64_t row_width() const { return within_.extent[0]; }

  /// The number of threads to use, and whether they should share the members of every group
  /// instead of the groups.
  int parts() const { return parts_; }
  bool shares_members() const;

  /// Calls `body(offset, first_group, tile)` for tiles that cover these members of these groups.
  template <class Body>
  void for_each_tile(Range groups, Range members, const Body& body) const {
    for (int64_t group = groups.begin; group < groups.end;) {
      const int64_t across = std::min(run(across_, group, groups.end), kTileGroups);
      const int64_t first = across_.offset(group);
      for (int64_t member = members.begin; member < members.end;) {
        const int64_t within = run(within_, member, members.end);
        body(first + within_.offset(member), group,
             by_rows() ? Tile{across, within, across_.stride[0]}
                       : Tile{within, across, within_.stride[0]});
        member += within;
      }
      group += across;
    }
  }

 private:
  /// Keeps the values that a tile has for each group in the first-level cache.
  static constexpr int64_t kTileGroups = 1024;

  /// The number of positions from `position` on that are evenly spaced.
  static int64_t run(const Strides& strides, int64_t position, int64_t end) {
    if (strides.rank == 1) return end - position;
    return std::min(end - position, strides.extent[0] - position % strides.extent[0]);
  }

  Strides across_;
  Strides within_;
  int64_t count_;
  int64_t length_;
  int parts_;
};

/// Reads several rows of a narrow tile as one, so that its columns fill whole vectors.
class JoinedRows {
 public:
  static constexpr int64_t kMaxWidth = 1024;

  explicit JoinedRows(const Tile& tile) : tile_(tile), count_(count_for(tile)) {}

  /// The number of rows in each joined one, which is 1 where joining does not pay.
  int64_t count() const { return count_; }
  Tile joined() const { return {tile_.rows / count_, tile_.width * count_, tile_.pitch * count_}; }
  /// The rows that are left over, and where they start.
  Tile rest() const { return {tile_.rows % count_, tile_.width, tile_.pitch}; }
  int64_t rest_offset() const { return (tile_.rows - tile_.rows % count_) * tile_.pitch; }
  /// Fills `to` with the columns' values for a joined row and returns it, or null for null.
  float* repeat(const float* values, float* to) const;

 private:
  static int64_t count_for(const Tile& tile);

  Tile tile_;
  int64_t count_;
};

/// `pointer + offset`, or null for null.
template <class T>
T* advanced(T* pointer, int64_t offset) {
  return pointer != nullptr ? pointer + offset : nullptr;
}

}  // namespace opperf
