#pragma once

#include "runtime/call.h"

namespace opperf {

/// Lets a kernel point its call at other operands, to run another kernel on them. The call gets its
/// own back when this is destroyed.
class Rebound {
 public:
  explicit Rebound(Call& call)
      : call_(call),
        operands_{call.in, call.out, call.out_grad, call.in_grad},
        is_backward_(call.is_backward) {}
  Rebound(const Rebound&) = delete;
  Rebound& operator=(const Rebound&) = delete;
  ~Rebound() {
    call_.in = operands_[0];
    call_.out = operands_[1];
    call_.out_grad = operands_[2];
    call_.in_grad = operands_[3];
    call_.is_backward = is_backward_;
  }

 private:
  Call& call_;
  std::array<std::span<const Tensor>, 4> operands_;
  bool is_backward_;
};

}  // namespace opperf
