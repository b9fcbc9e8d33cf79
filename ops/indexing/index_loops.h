#pragma once

#include <span>

#include "runtime/tensor.h"

namespace opperf {

/// The SIMD part of reading indices: from element `first` on, it stores them in `positions`, or
/// appends them as a digit in base `extent`. It stops some way before the first one that is not on
/// the axis, and returns how many it has read; for a rare dtype that is none.
int64_t read_plain_indices(const Tensor& indices, int64_t first, int64_t count, int64_t extent,
                           bool appends, int64_t* positions);

/// Takes the last digit in this base off each number. None may be negative.
void take_digits(std::span<int32_t> numbers, int32_t base, int32_t* digits);
void take_digits(std::span<int64_t> numbers, int64_t base, int64_t* digits);

}  // namespace opperf
