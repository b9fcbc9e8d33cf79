// A masked element becomes a score that weighs nothing, and the ordinary softmax does the rest.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/activation/softmax.h"
#include "ops/common/broadcast.h"
#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void infer_masked(Inference& inference) {
  const auto& p = inference.params<MaskedSoftmaxParams>();
  const Shape& shape = inference.shape(0);
  shape.axis(p.axis);
  require_temperature(p.temperature);
  inference.suggest(1, shape);
  inference.suggest(1, DType::boolean);
  if (Shape both; !broadcast_shapes(shape, inference.shape(1), both) || both != shape) {
    fail("mask has shape ", inference.shape(1), ", which does not broadcast to data ", shape);
  }
  inference.output(shape);
}

class Mask {
 public:
  explicit Mask(Call& call)
      : keeps_(call.in[1]), strides_(Strides::broadcast(keeps_.shape, call.in[0].shape)) {
    if (keeps_.dtype == DType::boolean) return;
    keeps_ = call.scratch({keeps_.shape, DType::boolean});
    copy_tensor(call.in[1], keeps_);
  }

  /// Copies what is kept, and writes `fill` elsewhere. `from` may be `to`.
  template <class T>
  void apply(const Tensor& from, const Tensor& to, double fill) const {
    const int64_t run = strides_.extent[0];
    parallel_for(to.size(), kGrain, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t count = std::min(end - begin, run - begin % run);
        apply_run(keeps_.as<uint8_t>() + strides_.offset(begin), from.as<T>() + begin,
                  to.as<T>() + begin, count, static_cast<T>(fill));
        begin += count;
      }
    });
  }

 private:
  template <class T>
  void apply_run(const uint8_t* keeps, const T* from, T* to, int64_t count, T fill) const {
    if (strides_.stride[0] == 0) {
      if (*keeps == 0) std::fill_n(to, count, fill);
      if (*keeps != 0 && from != to) std::copy_n(from, count, to);
      return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T value = from[i];
      to[i] = keeps[i] != 0 ? value : fill;
    }
  }

  Tensor keeps_;
  Strides strides_;
};

Softmax softmax_of(const Call& call, bool is_log) {
  return call.params<MaskedSoftmaxParams>().softmax(call, is_log);
}

template <class T, class Unmasked>
void run_masked(Call& call, const Softmax& softmax, Unmasked unmasked) {
  const Mask mask(call);
  std::span<const Tensor>& operands = call.is_backward ? call.out_grad : call.in;
  const std::span<const Tensor> original = operands;
  const Tensor staged = call.scratch(original[0]);
  mask.apply<T>(original[0], staged,
                call.is_backward ? 0 : std::copysign(kInfinity, -softmax.scale));
  operands = {&staged, 1};
  unmasked(call, softmax);
  operands = original;
  // This also clears the NaN of a line that is wholly masked.
  const Tensor& result = call.is_backward ? call.in_grad[0] : call.out[0];
  mask.apply<T>(result, result, softmax.is_log && !call.is_backward ? -kInfinity : 0);
}

template <bool kIsLog>
Op masked_op(const char* name, const char* help) {
  const Kernel kernel = cpu_kernel(
      {[](Call& call) { run_masked<double>(call, softmax_of(call, kIsLog), softmax_plain); },
       [](Call& call) {
         const Softmax softmax = softmax_of(call, kIsLog);
         if (!std::isnormal(static_cast<float>(softmax.scale))) return false;
         run_masked<float>(call, softmax, softmax_tuned);
         return true;
       }});
  const Kernel terms = [](Call& call) {
    run_masked<double>(call, softmax_of(call, kIsLog), softmax_terms);
  };
  Op op = softmax_form(name, help, kIsLog, kernel, terms);
  op.params<MaskedSoftmaxParams>()
      .input({.name = "data", .help = "The scores.", .holds_scores = true})
      .input({.name = "mask",
              .help = "True or not 0 where an element counts. It broadcasts to the data.",
              .domain = Domain::indices(0, 1),
              .dtype = DType::boolean,
              .differentiable = false})
      .shape_class("sequence")
      .infer(infer_masked);
  return op;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(masked_op<false>("masked_softmax",
                                "The softmax of the elements that a mask keeps, and 0 elsewhere."));
  registry.add(masked_op<true>(
      "masked_log_softmax",
      "The log_softmax of the elements that a mask keeps, and minus infinity elsewhere."));
}

}  // namespace opperf
