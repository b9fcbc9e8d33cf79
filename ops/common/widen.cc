#include "ops/common/widen.h"

#include "ops/common/copy.h"
#include "ops/common/portions.h"
#include "runtime/text.h"

namespace opperf {
namespace {

/// Points a call at operands of one dtype for as long as it exists.
class Widened {
 public:
  Widened(Call& call, DType dtype, AsStored as_stored = {})
      : call_(call),
        dtype_(dtype),
        keeps_integers_(is_floating(call.dtype())),
        groups_{{{&call.in, call.in},
                 {&call.out, call.out},
                 {&call.out_grad, call.out_grad},
                 {&call.in_grad, call.in_grad}}} {
    for (Group& group : groups_) {
      const bool is_input = group.member == &call.in || group.member == &call.in_grad;
      stage(group, is_input ? as_stored.inputs : as_stored.outputs);
    }
  }
  Widened(const Widened&) = delete;
  Widened& operator=(const Widened&) = delete;
  ~Widened() {
    for (Group& group : groups_) *group.member = group.original;
  }

  /// Converts what the kernel wrote back into the caller's tensors.
  void finish() {
    for (const Group& group : groups_) {
      for (size_t i = 0; i < group.staged.size(); ++i) {
        const bool updated =
            group.member == &call_.in && i < 64 && ((call_.updated_inputs >> i) & 1U) != 0;
        if ((is_result(group) || updated) && group.staged[i].data != group.original[i].data) {
          copy_tensor(group.staged[i], group.original[i]);
        }
      }
    }
    if (converted_) call_.impl += cat(" via ", dtype_);
  }

 private:
  struct Group {
    std::span<const Tensor>* member;
    std::span<const Tensor> original;
    std::vector<Tensor> staged;
  };

  bool is_result(const Group& group) const {
    return group.member == (call_.is_backward ? &call_.in_grad : &call_.out);
  }

  void stage(Group& group, Positions as_stored) {
    for (size_t i = 0; i < group.original.size(); ++i) {
      const Tensor& tensor = group.original[i];
      const bool is_index = keeps_integers_ && !is_floating(tensor.dtype);
      if (tensor.dtype == dtype_ || (group.member == &call_.in && is_index)) continue;
      if (as_stored.contains(i) && is_half(tensor.dtype)) {
        converted_ = true;
        continue;
      }
      if (group.staged.empty()) group.staged.assign(group.original.begin(), group.original.end());
      group.staged[i].dtype = dtype_;
      if (!tensor) continue;
      group.staged[i] = call_.scratch({tensor.shape, dtype_});
      if (!is_result(group)) copy_tensor(tensor, group.staged[i]);
      converted_ = true;
    }
    if (!group.staged.empty()) *group.member = group.staged;
  }

  Call& call_;
  DType dtype_;
  bool keeps_integers_;
  bool converted_ = false;
  std::array<Group, 4> groups_;
};

void run_plain(Call& call, DType dtype, void (*kernel)(Call&)) {
  Widened widened(call, dtype);
  call.impl = "plain";
  kernel(call);
  widened.finish();
}

}  // namespace

Tensor in_dtype(Call& call, const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  const Tensor copy = call.scratch({tensor.shape, dtype});
  copy_tensor(tensor, copy);
  return copy;
}

bool run_in_float32(Call& call, bool (*tuned)(Call&), AsStored as_stored) {
  Widened widened(call, DType::float32, as_stored);
  if (!tuned(call)) return false;
  widened.finish();
  return true;
}

Kernel cpu_kernel(CpuKernels kernels) {
  return [kernels](Call& call) {
    const DType in = call.dtype();
    const DType out = call.out.empty() ? in : call.out[0].dtype;
    if (kernels.integer != nullptr && !is_floating(in) && !is_floating(out)) {
      return run_plain(call, DType::int64, kernels.integer);
    }
    if (kernels.tuned != nullptr && !call.is_reference && fits_floats(in) && fits_floats(out)) {
      if (kernels.halves != nullptr && is_half(in) && out == in && kernels.halves(call)) return;
      const auto tuned = [&](Call& part) {
        return run_in_float32(part, kernels.tuned, kernels.as_stored.value_or(AsStored{}));
      };
      if ((is_half(in) && !kernels.as_stored && run_in_portions(call, tuned)) || tuned(call))
        return;
    }
    run_plain(call, DType::float64, kernels.plain);
  };
}

Kernel reducing_kernel(void (*plain)(Call&), bool (*tuned)(Call&)) {
  return cpu_kernel({.plain = plain, .tuned = tuned, .as_stored = AsStored{.inputs = {0}}});
}

Kernel mapping_kernel(void (*plain)(Call&), bool (*tuned)(Call&)) {
  return cpu_kernel({.plain = plain, .tuned = tuned, .as_stored = AsStored{{0}, {0}}});
}

}  // namespace opperf
