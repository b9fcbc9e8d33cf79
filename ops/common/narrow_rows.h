#pragma once

#include "runtime/dtype.h"

namespace opperf {

/// A row-major matrix of float32 or a narrower dtype, which a kernel widens as it reads.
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
    if (dtype != DType::float32) fail_on_dtype(dtype);
    body(static_cast<const float*>(data));
  }

  /// The same, for kernels that also read the dtypes of one byte.
  template <class Body>
  void visit_any(const Body& body) const {
    if (dtype == DType::int8) return body(static_cast<const int8_t*>(data));
    if (dtype == DType::float8_e4m3fn) return body(static_cast<const Float8E4M3*>(data));
    if (dtype == DType::float8_e5m2) return body(static_cast<const Float8E5M2*>(data));
    visit(body);
  }
};

}  // namespace opperf
