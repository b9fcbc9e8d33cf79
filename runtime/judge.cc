#include "runtime/judge.h"

#include <algorithm>

#include "runtime/convert.h"

namespace opperf {
namespace {

std::vector<Tensor> widened(const std::vector<Tensor>& tensors, Call& call) {
  std::vector<Tensor> copies = tensors;
  for (Tensor& copy : copies) {
    const Tensor source = copy;
    if (is_floating(copy.dtype)) copy.dtype = DType::float64;
    if (!source) continue;
    copy.data = call.scratch_bytes(copy.bytes());
    convert(source.data, source.dtype, copy.data, copy.dtype, copy.size());
  }
  return copies;
}

}  // namespace

const Judge* judge_of(const Plan& plan, Pass pass) {
  const Judge& judge = pass == Pass::forward ? plan.op->judge : plan.op->gradient.judge;
  return judge.check && (!judge.applies || judge.applies(plan.params)) ? &judge : nullptr;
}

std::optional<std::string> find_objection(const Plan& plan, Pass pass, const Operands& operands,
                                          RandomStream random) {
  const Judge* judge = judge_of(plan, pass);
  if (judge == nullptr) return std::nullopt;
  // Like a kernel, it does not run if every result is empty.
  const std::vector<Tensor>& results = pass == Pass::forward ? operands.out : operands.in_grad;
  const auto has_values = [](const Tensor& result) { return static_cast<bool>(result); };
  if (!results.empty() && std::none_of(results.begin(), results.end(), has_values))
    return std::nullopt;
  Call call(plan.params, Pool::of(Device::cpu()));
  Operands wide{widened(operands.in, call), widened(operands.out, call)};
  if (pass == Pass::backward) {
    wide.out_grad = widened(operands.out_grad, call);
    wide.in_grad = widened(operands.in_grad, call);
  }
  call.in = wide.in;
  call.out = wide.out;
  call.out_grad = wide.out_grad;
  call.in_grad = wide.in_grad;
  call.leading_input = plan.op->leading_input;
  call.random = random;
  call.is_backward = pass == Pass::backward;
  call.is_training = true;
  call.is_reference = true;
  call.data_dtype = plan.dtype();
  try {
    judge->check(call);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace opperf
