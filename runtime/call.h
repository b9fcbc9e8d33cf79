#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/params.h"
#include "runtime/random.h"
#include "runtime/storage.h"
#include "runtime/tensor.h"

namespace opperf {

struct Plan;

/// Everything that a kernel gets, forward or backward, on any device.
///
/// A forward kernel reads `in` and overwrites `out`. A backward kernel reads `out_grad` and those
/// of `in` and `out` that its gradient declares, and overwrites each member of `in_grad` that is
/// not null. A kernel does not run if everything that it would write is empty; its inputs may be
/// empty.
class Call {
 public:
  Call(const Params& params, Pool& pool) : params_(params), pool_(pool) {}

  std::span<const Tensor> in;
  std::span<const Tensor> out;
  std::span<const Tensor> out_grad;  ///< one for each differentiable output
  std::span<const Tensor> in_grad;   ///< one for each input
  /// One bit for each input that a forward kernel also writes.
  uint64_t updated_inputs = 0;

  /// Null where a kernel makes a call of its own.
  const Plan* plan = nullptr;
  size_t leading_input = 0;  ///< the one whose dtype is the call's
  /// For an operator that is declared random: a stream that no other call has.
  RandomStream random;

  bool is_backward = false;
  bool is_training = false;
  /// The plain kernel must run, since tuned paths are being checked against it.
  bool is_reference = false;
  /// The dtype of the caller's data, which `in` may have been widened from. Parameters that act as
  /// operands (`scalar`, `a_min`) are rounded to it.
  DType data_dtype = DType::float32;
  void* stream = nullptr;  ///< the cudaStream_t, on a GPU

  /// The kernel names the implementation that ran here: `avx2`, `onednn:jit:avx2`, `plain`.
  std::string impl;

  /// The dtype of the leading input or, without inputs, of the first output.
  DType dtype() const { return in.empty() ? out[0].dtype : in[leading_input].dtype; }

  template <class P>
  const P& params() const {
    return params_.as<P>();
  }

  const Params& params() const { return params_; }

  /// A call like this one on other tensors, with scratch memory of its own, for any thread.
  Call part(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
            std::span<const Tensor> out_grads, std::span<const Tensor> in_grads) const {
    Call call(params_, pool_);
    call.in = inputs;
    call.out = outputs;
    call.out_grad = out_grads;
    call.in_grad = in_grads;
    call.leading_input = leading_input;
    call.is_backward = is_backward;
    call.is_training = is_training;
    call.is_reference = is_reference;
    call.data_dtype = data_dtype;
    call.stream = stream;
    return call;
  }
  /// The most scratch memory that its parts held at once.
  int64_t parts_workspace_bytes = 0;

  /// Pooled device memory that lasts until the call ends and counts as its workspace.
  /// Only the thread that runs the kernel may ask for it.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(scratch_bytes(count * static_cast<int64_t>(sizeof(T))));
  }
  Tensor scratch(const TensorType& type) { return {type, scratch_bytes(type.bytes())}; }
  void* scratch_bytes(int64_t bytes) { return scratch_.emplace_back(pool_, bytes).data(); }
  int64_t workspace_bytes() const {
    int64_t bytes = parts_workspace_bytes;
    for (const Buffer& buffer : scratch_) bytes += buffer.bytes();
    return bytes;
  }

 private:
  const Params& params_;
  Pool& pool_;
  std::vector<Buffer> scratch_;
};

using Kernel = std::function<void(Call&)>;

}  // namespace opperf
