// Moving, converting and clearing tensors on the CPU.
#pragma once

#include "ops/common/floats.h"
#include "runtime/tensor.h"

namespace opperf {

/// As `convert`, with SIMD loops between float32 and the dtypes that are most often staged in it.
void convert_fast(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count);

/// The dtype of a kernel that is a template over float and double.
template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float> ? DType::float32 : DType::float64;

/// `count` elements from a position on: in the tensor if it has their type, and else in `room`.
template <class T>
const T* read_as(const Tensor& tensor, int64_t position, int64_t count, T* room) {
  if (tensor.dtype == kDTypeOf<T>) return tensor.as<T>() + position;
  convert_fast(tensor.address(position), tensor.dtype, room, kDTypeOf<T>, count);
  return room;
}
/// Where to compute them, before `write_as` stores them.
template <class T>
T* place_for(const Tensor& tensor, int64_t position, T* room) {
  return tensor.dtype == kDTypeOf<T> ? tensor.as<T>() + position : room;
}
template <class T>
void write_as(const T* values, const Tensor& tensor, int64_t position, int64_t count) {
  if (values != tensor.address(position))
    convert_fast(values, kDTypeOf<T>, tensor.address(position), tensor.dtype, count);
}

/// The same three for `Floats`.
inline const float* read_as(Floats from, int64_t count, float* room) {
  if (from.dtype == DType::float32) return static_cast<const float*>(from.data);
  convert_fast(from.data, from.dtype, room, DType::float32, count);
  return room;
}
inline float* place_for(Floats to, float* room) {
  return to.dtype == DType::float32 ? static_cast<float*>(to.data) : room;
}
inline void write_as(const float* values, Floats to, int64_t count) {
  if (values != to.data) convert_fast(values, DType::float32, to.data, to.dtype, count);
}

/// Copies in parallel, converting the dtype. Returns the name of the implementation.
const char* copy_tensor(const Tensor& from, const Tensor& to);

void zero_tensor(const Tensor& tensor);

}  // namespace opperf
