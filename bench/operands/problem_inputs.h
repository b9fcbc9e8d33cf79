// The inputs of a problem file, which its reference's process draws.
#pragma once

#include "bench/operands/inputs.h"
#include "bench/operands/layout.h"

namespace opperf::bench {

/// The rounds of checks that follow the ordinary one.
std::vector<Flavour> problem_flavours(bool is_thorough);

/// The spec gets a `weights_seed` if it has none, and a new one for `Flavour::redrawn`. Throws
/// `Fault`.
void draw_problem_inputs(const Problem& problem, Layout& layout, Flavour flavour, uint64_t seed);

}  // namespace opperf::bench
