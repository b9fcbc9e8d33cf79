#pragma once

#include "runtime/operator.h"

namespace opperf {

/// The gradient of `forward` as an operator of its own, `_backward_<name>`. It has the same
/// parameters. Its inputs are the output gradients, the inputs and all outputs of the forward call,
/// and it gives the gradients of the differentiable inputs.
OpDef backward_operator(const OpDef& forward);

}  // namespace opperf
