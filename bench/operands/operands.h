// Draws the operands of a case, for each round of checks.
#pragma once

#include <vector>

#include "bench/operands/inputs.h"
#include "bench/operands/layout.h"

namespace opperf::bench {

/// Away from zero, so that every slope shows in the gradient.
inline constexpr Domain kOutGradDomain{Domain::Kind::nonzero, 0.5, 1.5};

/// The flavour of the check that follows the timing: whole numbers where they add up exactly.
Flavour second_flavour(const Plan& plan);
/// The further flavours that `verify` tries. There are none where no input can take hard values,
/// or where they would void what a judge checks.
std::vector<Flavour> hard_flavours(const Plan& plan);

/// Ordinary values: from the input's domain, with its shaping.
void draw_input(const Plan& plan, size_t input, const Tensor& tensor, uint64_t seed);
/// With `is_sampled`, only the first row is sure to be checked, so rare values go there.
void draw_inputs(const Case& chosen, Layout& layout, Flavour flavour, bool is_sampled,
                 uint64_t seed);
void draw_out_grads(const Layout& layout, Flavour flavour, uint64_t seed);

}  // namespace opperf::bench
