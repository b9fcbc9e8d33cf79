// Catches kernels that leave results unwritten, or write where they should only read.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/tensor.h"

namespace opperf::bench {

/// The first element of a floating tensor that still holds what `worker::poison` wrote.
std::optional<int64_t> find_poison(const Tensor& tensor);

/// A hash of the bytes. A change within one 64-bit word always changes it.
uint64_t fingerprint(const Tensor& tensor);

}  // namespace opperf::bench
