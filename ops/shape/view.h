// The skeleton of the operators that move data: strided views of tensors, and copies between them.
#pragma once

#include <array>

#include "runtime/call.h"
#include "runtime/scalar.h"

namespace opperf {

/// Elements of a tensor, in the row-major order of the view's own axes.
struct View {
  /// A stride counts elements. It is negative to run backwards, and 0 to repeat.
  struct Axis {
    int64_t extent;
    int64_t stride;
  };

  /// The whole tensor.
  explicit View(const Tensor& whole);
  /// The whole tensor, read in the shape of `like`.
  View(const Tensor& whole, const View& like);

  int64_t size() const;
  /// Keeps `count` positions of an axis, `step` apart from `begin`.
  View narrowed(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  View permuted(std::span<const int64_t> order) const;
  void insert(int position, Axis axis);
  /// The position in the tensor of the view's element number `index`.
  int64_t locate(int64_t index) const;

  char* data;
  DType dtype;
  int64_t offset = 0;
  int rank;
  std::array<Axis, size_t{2} * Shape::kMaxRank> axes{};
};

/// The views have the same extents and dtype, and do not overlap. Each of these runs on the call's
/// device, sets `call.impl`, and in a reference call goes element by element.
void copy_view(Call& call, const View& from, const View& to);
void fill_view(Call& call, const Scalar& value, const View& to);
inline void fill_view(Call& call, double value, const View& to) {
  fill_view(call, Scalar{value}, to);
}

/// The adjoint of reading a whole tensor with repeats: each element of the tensor behind `to` gets
/// the sum of the elements of `from` at its positions. The other axes of `to` are in their order.
void sum_into_view(Call& call, const Tensor& from, const View& to);

/// Calls `visitor` with an unsigned integer that is as large as an element.
template <class Visitor>
void visit_element_size(int64_t bytes, const Visitor& visitor) {
  if (bytes == 1) return visitor(uint8_t{});
  if (bytes == 2) return visitor(uint16_t{});
  if (bytes == 4) return visitor(uint32_t{});
  visitor(uint64_t{});
}

/// A parameter as an element of `dtype`, after rounding to the dtype of the caller's data.
class Element {
 public:
  Element(const Call& call, const Scalar& value, DType dtype);
  Element(const Call& call, double value, DType dtype) : Element(call, Scalar{value}, dtype) {}

  char* data() { return bytes_.data(); }
  /// The element over and over, as far as eight bytes hold it.
  uint64_t repeated() const;
  template <class T>
  T as() const {
    T value;
    memcpy(&value, bytes_.data(), sizeof(T));
    return value;
  }

 private:
  alignas(8) std::array<char, 8> bytes_{};
  DType dtype_;
};

}  // namespace opperf
