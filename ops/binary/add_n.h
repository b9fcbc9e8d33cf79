#pragma once

#include "runtime/call.h"

namespace opperf {

/// The forward pass, for terms that are `Floats` of one dtype.
void add_n_tuned(Call& call);

}  // namespace opperf
