#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace opperf {

/// The extents of a dense, row-major tensor. An extent may be 0; no extents means one element.
class Shape {
 public:
  static constexpr int kMaxRank = 12;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const int64_t> extents);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return extents_[axis]; }
  int64_t& operator[](int axis) { return extents_[axis]; }
  int64_t back() const { return extents_[rank_ - 1]; }
  const int64_t* begin() const { return extents_.data(); }
  const int64_t* end() const { return extents_.data() + rank_; }
  void push_back(int64_t extent);

  int64_t size() const { return size(0, rank_); }
  /// The product of the extents of the axes in [first, last).
  int64_t size(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) product *= extents_[axis];
    return product;
  }

  /// Resolves an axis that may count from the end; throws `Error` if it is out of range.
  int axis(int64_t axis) const;
  /// Throws `Error` for a negative extent, or so many elements that byte counts would overflow.
  void validate() const;

  bool operator==(const Shape& other) const;

 private:
  std::array<int64_t, kMaxRank> extents_{};
  int rank_ = 0;
};

/// `64x128`, or `()` for no extents.
std::string to_text(const Shape& shape);
/// Reads `64x128`, `(64, 128)`, `[64,128]` or `64,128`.
Shape parse_shape(std::string_view text);

}  // namespace opperf
