#pragma once

#include "runtime/dtype.h"
#include "runtime/shape.h"

namespace opperf {

struct TensorType {
  Shape shape;
  DType dtype = DType::float32;

  int64_t size() const { return shape.size(); }
  int64_t bytes() const { return size() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

inline std::string to_text(const TensorType& type) {
  return to_text(type.shape) + " " + to_text(type.dtype);
}

/// What a kernel sees of an array: compact, row-major memory that it does not own.
struct Tensor : TensorType {
  /// Null for an empty tensor, a gradient that nobody wants, or an operand that is declared unread.
  void* data = nullptr;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  explicit operator bool() const { return data != nullptr; }
};

}  // namespace opperf
