// Runs planned calls through the engine. Nothing here parses, infers or records for autograd.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/array.h"
#include "runtime/launch.h"

namespace opperf {

/// The operands must have the plan's types. Null members of `outputs`, and missing ones at its end,
/// are allocated. Returns every output, hidden ones included.
std::vector<Array> execute(const PlanPtr& plan, std::span<const Array> inputs,
                           std::span<const Array> outputs = {}, RunMode mode = {});

/// Overwrites the members of `in_grads` that are not null, which must be new arrays. Operands that
/// the gradient does not read may be null.
void execute_backward(const PlanPtr& plan, std::span<const Array> out_grads,
                      std::span<const Array> inputs, std::span<const Array> outputs,
                      std::span<const Array> in_grads, RunMode mode = {});

/// An array for the gradient of each input that has one, and null for the others.
std::vector<Array> allocate_gradients(const Plan& plan, Device device);

}  // namespace opperf
