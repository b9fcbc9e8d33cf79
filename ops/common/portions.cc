#include "ops/common/portions.h"

#include <omp.h>

#include <algorithm>
#include <atomic>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/widen.h"
#include "runtime/plan.h"

namespace opperf {
namespace {

/// Of all the operands of a portion together. As floats they take a quarter of a small L2.
constexpr int64_t kPortionElements = 48 << 10;

/// All the tensors of a call.
struct Tensors {
  std::vector<Tensor> in;
  std::vector<Tensor> out;
  std::vector<Tensor> out_grad;
  std::vector<Tensor> in_grad;

  explicit Tensors(const Call& call)
      : in(call.in.begin(), call.in.end()),
        out(call.out.begin(), call.out.end()),
        out_grad(call.out_grad.begin(), call.out_grad.end()),
        in_grad(call.in_grad.begin(), call.in_grad.end()) {}

  template <class Body>
  void for_each_batched(Positions batched, const Body& body) {
    for (std::vector<Tensor>* group : {&in, &out, &out_grad, &in_grad}) {
      for (size_t i = 0; i < group->size(); ++i) {
        if (group == &out || group == &out_grad || batched.contains(i)) body((*group)[i]);
      }
    }
  }
};

/// One thread's part of a gradient that all rows add to.
struct SharedGradient {
  size_t input;
  Tensor term;
  Tensor sum;
};

void add(const Tensor& term, const Tensor& sum) {
  std::transform(sum.as<float>(), sum.as<float>() + sum.size(), term.as<float>(), sum.as<float>(),
                 std::plus());
}

class Portions {
 public:
  Portions(Call& call, Positions batched) : call_(call), batched_(batched), whole_(call) {}

  /// Returns false where the portions would be too few, or would share too much.
  bool divide() {
    int64_t elements = 0;
    whole_.for_each_batched(batched_, [&](const Tensor& tensor) {
      rows_ = tensor.shape[0];
      elements += tensor ? tensor.size() : 0;
    });
    const int threads = thread_count();
    if (elements < kPortionElements || rows_ < 2 ||
        (rows_ % threads != 0 && rows_ < int64_t{4} * threads)) {
      return false;
    }
    int64_t shared = 0;
    for (size_t i = 0; i < whole_.in.size(); ++i)
      shared += batched_.contains(i) ? 0 : whole_.in[i].size();
    step_ = ceil_div(std::max(kPortionElements, 8 * shared), ceil_div(elements, rows_));
    return step_ <= rows_;
  }

  bool run(const std::function<bool(Call&)>& kernel) {
    std::vector<Share> shares(thread_count());
    for (size_t i = 0; i < whole_.in.size(); ++i) {
      Tensor& input = whole_.in[i];
      if (batched_.contains(i) || !is_half(input.dtype)) continue;
      if (input) input = in_dtype(call_, input, DType::float32);
    }
    for (size_t i = 0; i < whole_.in_grad.size(); ++i) {
      if (batched_.contains(i) || !whole_.in_grad[i]) continue;
      const TensorType type{whole_.in_grad[i].shape, DType::float32};
      for (Share& share : shares) {
        share.gradients.push_back({i, call_.scratch(type), call_.scratch(type)});
        zero_tensor(share.gradients.back().sum);
      }
    }
    parallel_parts(rows_, static_cast<int>(shares.size()),
                   [&](int part, int64_t begin, int64_t end) {
                     // This lasts as long as the parallel region. oneDNN plans for that number.
                     if (omp_in_parallel() != 0) omp_set_num_threads(1);
                     for (int64_t row = begin; row < end && succeeds_; row += step_)
                       run_rows(kernel, row, std::min(step_, end - row), shares[part]);
                   });
    if (succeeds_) finish(shares);
    return succeeds_;
  }

 private:
  struct Share {
    std::vector<SharedGradient> gradients;
    std::string impl;
    int64_t workspace_bytes = 0;
  };

  void run_rows(const std::function<bool(Call&)>& kernel, int64_t first, int64_t count,
                Share& share) try {
    Tensors own = whole_;
    own.for_each_batched(batched_, [&](Tensor& tensor) {
      if (tensor) tensor.data = tensor.as<char>() + tensor.bytes() / rows_ * first;
      tensor.shape[0] = count;
    });
    for (const SharedGradient& gradient : share.gradients)
      own.in_grad[gradient.input] = gradient.term;
    Call part = call_.part(own.in, own.out, own.out_grad, own.in_grad);
    if (!kernel(part)) {
      succeeds_ = false;
      return;
    }
    for (const SharedGradient& gradient : share.gradients) add(gradient.term, gradient.sum);
    if (share.impl.empty()) share.impl = part.impl;
    share.workspace_bytes = std::max(share.workspace_bytes, part.workspace_bytes());
  } catch (const std::exception&) {
    // The whole call throws it again, with the right row in its message.
    succeeds_ = false;
  }

  void finish(const std::vector<Share>& shares) {
    for (size_t i = 0; i < shares[0].gradients.size(); ++i) {
      const SharedGradient& total = shares[0].gradients[i];
      for (const Share& other : std::span(shares).subspan(1))
        add(other.gradients[i].sum, total.sum);
      copy_tensor(total.sum, call_.in_grad[total.input]);
    }
    call_.impl = shares[0].impl;
    for (const Share& share : shares) call_.parts_workspace_bytes += share.workspace_bytes;
  }

  Call& call_;
  Positions batched_;
  Tensors whole_;
  int64_t rows_ = 0;
  int64_t step_ = 0;
  std::atomic<bool> succeeds_ = true;
};

}  // namespace

bool run_in_portions(Call& call, const std::function<bool(Call&)>& kernel) {
  if (call.plan == nullptr || !call.plan->op->batched || call.updated_inputs != 0) return false;
  const OpDef& op = *call.plan->op;
  const bool overwrites = op.in_place && call.in[0].data == call.out[0].data;
  const int64_t largest = std::max(call.in[0].size(), call.out[0].size());
  if (op.is_random || overwrites || largest < kPortionElements / 2) return false;
  const Positions batched = op.batched(*call.plan);
  if (!batched.contains(0)) return false;
  Portions portions(call, batched);
  return portions.divide() && portions.run(kernel);
}

}  // namespace opperf
