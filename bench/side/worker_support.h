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

inline void require_compact(const worker::CaseSpec& spec) {
  for (const std::vector<worker::Slot>& group : spec.slots) {
    for (const worker::Slot& slot : group) {
      if (!slot.strides.empty())
        fail<Unsupported>(slot.name, " has strides, and this side takes only compact tensors");
    }
  }
}

class RuntimeGpuTimer : public worker::GpuTimer {
 public:
  explicit RuntimeGpuTimer(Device device) : index_(device.index) {}

  GpuSpan time(const std::function<void()>& calls, double hold_ns) override {
    return gpu_backend().time(index_, calls, {hold_ns, true});
  }
  void synchronize() override { gpu_backend().synchronize_all(index_); }
  void empty_cache() override { gpu_backend().empty_cache(index_); }
  GpuCondition condition() override { return gpu_backend().condition(index_); }

 private:
  int index_;
};

/// The case's plan, with every operand dense.
inline Plan plan_of(const worker::CaseSpec& spec) {
  std::vector<TensorType> inputs;
  for (const worker::Slot& slot : spec[worker::Group::inputs]) inputs.push_back(type_of(slot));
  const OpDef* op = Registry::global().find(spec.op);
  if (op == nullptr) fail<Unsupported>("this side has no operator named ", in_quotes(spec.op));
  return make_plan(*op, parse_params(*op, spec.params, inputs.size()), inputs);
}

}  // namespace opperf::bench
