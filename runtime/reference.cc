#include "runtime/reference.h"

#include "runtime/convert.h"

namespace opperf {
namespace {

std::vector<Array> converted(std::span<const Array> arrays, const std::vector<TensorType>& types) {
  std::vector<Array> results;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array source = arrays[i].device().is_gpu() ? arrays[i].copy_to(Device::cpu()) : arrays[i];
    source.wait();
    const Array& result = results.emplace_back(TensorType{source.shape(), types.at(i).dtype});
    convert(source.tensor().data, source.dtype(), result.tensor().data, result.dtype(),
            source.type().size());
  }
  return results;
}

}  // namespace

Reference::Reference(const Plan& plan, bool training) : mode_{training, plan.in[0].dtype} {
  Plan widened = plan;
  for (auto* types : {&widened.in, &widened.out}) {
    for (TensorType& type : *types) {
      if (is_floating(type.dtype)) type.dtype = DType::float64;
    }
  }
  plan_ = std::make_shared<Plan>(std::move(widened));
}

const std::vector<Array>& Reference::forward(std::span<const Array> inputs) {
  inputs_.clear();
  outputs_.clear();
  inputs_ = converted(inputs, plan_->in);
  outputs_ = execute(plan_, inputs_, {}, mode_);
  return outputs_;
}

std::vector<Array> Reference::backward(std::span<const Array> out_grads) const {
  std::vector<Array> in_grads = allocate_gradients(*plan_, Device::cpu());
  execute_backward(plan_, converted(out_grads, plan_->out), inputs_, outputs_, in_grads, mode_);
  return in_grads;
}

}  // namespace opperf
