#pragma once

#include <bit>
#include <initializer_list>
#include <optional>

#include "runtime/tensor.h"

namespace opperf {

/// Points to elements of float32, float16 or bfloat16, with which a SIMD loop computes as floats;
/// see floats-inl.h. It may be null.
struct Floats {
  void* data = nullptr;
  DType dtype = DType::float32;

  Floats() = default;
  Floats(void* first, DType type) : data(first), dtype(type) {}
  Floats(const float* first) : data(const_cast<float*>(first)) {}
  Floats(const Tensor& tensor) : data(tensor.data), dtype(tensor.dtype) {}

  explicit operator bool() const { return data != nullptr; }
  int64_t element_bytes() const { return dtype == DType::float32 ? 4 : 2; }
  Floats operator+(int64_t offset) const {
    return {static_cast<char*>(data) + offset * element_bytes(), dtype};
  }
  /// The first element over and over, as far as four bytes hold it.
  uint32_t repeated_bits() const {
    if (dtype == DType::float32) return std::bit_cast<uint32_t>(*static_cast<const float*>(data));
    return *static_cast<const uint16_t*>(data) * 0x10001U;
  }
  float operator[](int64_t i) const {
    if (dtype == DType::float32) return static_cast<const float*>(data)[i];
    if (dtype == DType::bfloat16) return static_cast<const BFloat16*>(data)[i].value();
    return static_cast<const Float16*>(data)[i].value();
  }
};

/// `array + offset`, or null for null.
inline Floats advanced(Floats array, int64_t offset) { return array ? array + offset : array; }

inline bool fits_floats(DType dtype) { return dtype == DType::float32 || is_half(dtype); }

/// The dtype of all that are not null, if they agree.
inline std::optional<DType> common_dtype(std::initializer_list<Floats> arrays) {
  std::optional<DType> common;
  for (const Floats& each : arrays) {
    if (!each) continue;
    if (common && *common != each.dtype) return std::nullopt;
    common = each.dtype;
  }
  return common;
}

}  // namespace opperf
