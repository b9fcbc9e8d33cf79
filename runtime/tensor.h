#pragma once

#include "runtime/dtype.h"
#include "runtime/shape.h"

namespace opperf {

/// The values are MXNet's codes.
enum class Storage : uint8_t { dense = 0, row_sparse = 1, csr = 2 };

/// MXNet's name: `default`, `row_sparse` or `csr`.
inline std::string to_text(Storage storage) {
  if (storage == Storage::dense) return "default";
  return storage == Storage::csr ? "csr" : "row_sparse";
}

class SparseData;

struct TensorType {
  Shape shape;
  DType dtype = DType::float32;
  Storage storage = Storage::dense;

  int64_t size() const { return shape.size(); }
  int64_t bytes() const { return size() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

inline std::string to_text(const TensorType& type) {
  const std::string text = to_text(type.shape) + " " + to_text(type.dtype);
  return type.storage == Storage::dense ? text : text + " " + to_text(type.storage);
}

/// What a kernel sees of an array: compact, row-major memory that it does not own.
struct Tensor : TensorType {
  /// Null for an empty tensor, a gradient that nobody wants, or an operand that is declared unread.
  void* data = nullptr;
  /// In place of `data`, for a sparse operand. Only a kernel of a `SparseForm` meets one.
  SparseData* sparse = nullptr;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  /// Where the element at a row-major position lies.
  void* address(int64_t position) const { return as<char>() + position * size_of(dtype); }
  /// The elements from a position on, seen in another shape. A null tensor stays null.
  Tensor part(int64_t position, const Shape& extents) const {
    return {{extents, dtype}, data != nullptr && extents.size() > 0 ? address(position) : nullptr};
  }
  explicit operator bool() const { return data != nullptr; }
};

}  // namespace opperf
