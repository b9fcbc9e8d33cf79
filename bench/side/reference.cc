// The float64 reference as a provider. Its floating results have float64 slots.
#include "runtime/reference.h"

#include "bench/side/array_workload.h"
#include "bench/side/providers.h"
#include "runtime/convert.h"
#include "runtime/judge.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {
namespace {

using worker::Group;
using worker::Slot;

class ReferenceWorkload : public ArrayWorkload {
 public:
  ReferenceWorkload(const worker::CaseSpec& spec, Reference::Quantity quantity)
      : ArrayWorkload(spec, Device::cpu(), kKeptBytes),
        reference_(*plan(), kTraining.training, quantity) {}

  void load(Group group, const Slot& slot, const void* bytes) override {
    if (group == Group::inputs || group == Group::out_grads)
      ArrayWorkload::load(group, slot, bytes);
  }

  worker::Evaluation evaluate(bool backward) override {
    translating([&] {
      if (backward) {
        arrays(Group::in_grads) = reference_.backward(arrays(Group::out_grads));
      } else {
        arrays(Group::outputs) = reference_.forward(arrays(Group::inputs));
      }
      wait_all();
    });
    for (size_t i = 0; i < plan()->in.size() && !backward; ++i) {
      if (!plan()->input_specs[i]->updated) continue;
      const Tensor from = reference_.inputs()[i].tensor();
      const Array& input = arrays(Group::inputs)[i];
      const Array dense = input.type().storage == Storage::dense
                              ? input
                              : Array(with_storage(input.type(), Storage::dense));
      const Tensor to = dense.tensor();
      convert(from.data, from.dtype, to.data, to.dtype, to.size());
      if (!dense.shares_memory_with(input)) dense.copy_into(input);
    }
    return {"plain"};
  }

 private:
  /// New pages cost more than most references do.
  static constexpr int64_t kKeptBytes = int64_t{512} << 20;

  Reference reference_;
};

class JudgeWorkload : public worker::Workload {
 public:
  explicit JudgeWorkload(const worker::CaseSpec& spec) : plan_(plan_of(spec)) {
    for (const TensorType& type : plan_.in) operands_.in_grad.push_back({type});
  }

  void load(Group group, const Slot& slot, const void* bytes) override {
    const std::array groups = {&operands_.in, &operands_.out, &operands_.out_grad,
                               &operands_.in_grad};
    std::vector<Tensor>& tensors = *groups.at(static_cast<size_t>(group));
    tensors.resize(std::max(tensors.size(), slot.position + 1));
    tensors[slot.position] = {type_of(slot), slot.bytes > 0 ? const_cast<void*>(bytes) : nullptr};
  }
  void reseed(uint64_t seed) override { random_ = {seed, 0}; }

  worker::Evaluation evaluate(bool backward) override {
    const std::optional<std::string> objection = translating([&] {
      return find_objection(plan_, backward ? Pass::backward : Pass::forward, operands_, random_);
    });
    Pool::of(Device::cpu()).trim();
    if (objection) throw worker::Refusal(worker::Reply::Status::wrong, *objection);
    return {};
  }

 private:
  Plan plan_;
  Operands operands_;
  RandomStream random_;
};

}  // namespace

std::unique_ptr<worker::Workload> reference_workload(const worker::CaseSpec& spec) {
  if (spec.quantity == "judgement") return std::make_unique<JudgeWorkload>(spec);
  return std::make_unique<ReferenceWorkload>(
      spec, spec.quantity == "terms" ? Reference::Quantity::terms : Reference::Quantity::values);
}

}  // namespace opperf::bench
