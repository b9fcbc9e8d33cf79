#pragma once

#include "runtime/dtype.h"
#include "runtime/half.h"

namespace opperf {

/// A row-major matrix of float32, float16 or bfloat16, which a kernel widens as it reads.
struct NarrowRows {
  const void* data;
  DType dtype;
  int64_t stride;

  NarrowRows from(int64_t row, int64_t column) const {
    return {static_cast<const char*>(data) + (row * stride + column) * size_of(dtype), dtype,
            stride};
  }

  /// Calls `body` with `data` as a pointer to its type.
  template <class Body>
  void visit(const Body& body) const {
    if (dtype == DType::bfloat16) return body(static_cast<const BFloat16*>(data));
    if (dtype == DType::float16) return body(static_cast<const Float16*>(data));
    body(static_cast<const float*>(data));
  }
};

}  // namespace opperf
