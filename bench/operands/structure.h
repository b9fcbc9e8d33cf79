// What can be done to values that somebody else has chosen, without spoiling their meaning.
#pragma once

#include "runtime/tensor.h"

namespace opperf::bench {

enum class Structure : uint8_t {
  none,   ///< each element may change by itself
  rows,   ///< whole numbers or probabilities: only the order of the rows may
  whole,  ///< sorted or symmetric: nothing may
};

Structure structure_of(const Tensor& tensor);

/// Such as a mask, labels or counts.
bool is_all_whole(const Tensor& tensor);
/// Such rows may be probabilities, and a kernel may rely on their sum.
bool has_unit_rows(const Tensor& tensor);

}  // namespace opperf::bench
