// Decides how timed calls get new values that are as meaningful as those drawn.
#pragma once

#include "bench/operands/layout.h"

namespace opperf::bench {

/// With room for the calls that each of so many sides keeps. A GPU takes more in a row.
Layout timed_layout(const Case& chosen, const SharedMemory& memory, Device device, int sides = 1);

/// For values from the domain. Those of a sparse tensor keep their places.
worker::Variation variation_for(const Domain& domain, DType dtype, bool is_sparse = false);

/// Sets the variation of each operand, once ordinary values have been drawn.
void choose_variations(const Case& chosen, Layout& layout);
/// Whether timed calls see new values in any input.
bool varies(const Layout& layout);

}  // namespace opperf::bench
