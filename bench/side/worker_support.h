// What the providers that build on the runtime share.
#pragma once

#include "bench/worker/provider.h"
#include "runtime/registry.h"

namespace opperf::bench {

/// Runs `body`, and gives the runtime's refusals their status.
template <class Body>
auto translating(const Body& body) {
  try {
    return body();
  } catch (const Unsupported& error) {
    throw worker::Refusal(worker::Reply::Status::unsupported, error.what());
  } catch (const OutOfMemory& error) {
    throw worker::Refusal(worker::Reply::Status::out_of_memory, error.what());
  }
}

inline TensorType type_of(const worker::Slot& slot) {
  return {Shape(slot.shape), parse_dtype(slot.dtype)};
}

/// The case's plan, with every operand dense.
inline Plan plan_of(const worker::CaseSpec& spec) {
  std::vector<TensorType> inputs;
  for (const worker::Slot& slot : spec[worker::Group::inputs]) inputs.push_back(type_of(slot));
  const OpDef* op = Registry::global().find(spec.op);
  if (op == nullptr) fail<Unsupported>("this side has no operator named ", in_quotes(spec.op));
  return make_plan(*op, parse_params(*op, spec.params, inputs.size()), inputs);
}

}  // namespace opperf::bench
