#pragma once

#include "runtime/call.h"

namespace opperf {

/// The adjoint of broadcasting: adds up the elements of `from` along the axes where `to` has extent
/// 1 or no axis. Both are floating, and their dtypes may differ.
void sum_to(Call& call, const Tensor& from, const Tensor& to);

}  // namespace opperf
