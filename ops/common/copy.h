// Moving, converting and clearing tensors on the CPU.
#pragma once

#include "runtime/tensor.h"

namespace opperf {

/// As `convert`, with SIMD loops between float32 and the dtypes that are most often staged in it.
void convert_fast(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count);

/// Copies in parallel, converting the dtype. Returns the name of the implementation.
const char* copy_tensor(const Tensor& from, const Tensor& to);

void zero_tensor(const Tensor& tensor);

}  // namespace opperf
