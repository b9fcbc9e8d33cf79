// Catches kernels that leave results unwritten, or write where they should only read.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/tensor.h"

namespace opperf::bench {

/// Fills a floating tensor with a NaN that no arithmetic makes. Any bits are a valid integer, so
/// those get a pattern that changes with `round`, which the comparison then finds.
void poison(const Tensor& tensor, int round);
/// The first element of a floating tensor that still holds the poison.
std::optional<int64_t> find_poison(const Tensor& tensor);

/// A hash of the bytes. A change within one 64-bit word always changes it.
uint64_t fingerprint(const Tensor& tensor);

}  // namespace opperf::bench
