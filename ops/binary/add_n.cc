#include "ops/binary/add_n.h"

#include <cstring>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct AddNParams {
  int64_t num_args = 0;

  static void describe(Fields<AddNParams>& f) {
    f.add("num_args", &AddNParams::num_args, "The number of inputs.")
        .required()
        .at_least(1)
        .at_most(1 << 16)
        .timed({"4"});
  }
};

/// In `dtype`, which T stands for. It is unsigned for integers, so that they wrap around.
template <class T>
void add_plain(Call& call, DType dtype) {
  constexpr int64_t kBlock = 1024;
  const Tensor& out = call.out[0];
  parallel_for(out.size(), kGrain, [&](int64_t begin, int64_t end) {
    std::array<T, kBlock> sums;
    std::array<T, kBlock> terms;
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      convert_fast(call.in[0].address(first), out.dtype, sums.data(), dtype, count);
      for (const Tensor& term : call.in.subspan(1)) {
        convert_fast(term.address(first), term.dtype, terms.data(), dtype, count);
        for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
      }
      convert_fast(sums.data(), dtype, out.address(first), out.dtype, count);
    }
  });
  call.impl = dtype == out.dtype ? "plain" : cat("plain via ", dtype);
}

void forward(Call& call) {
  if (fits_floats(call.dtype())) return add_n_tuned(call);
  if (is_floating(call.dtype())) return add_plain<double>(call, DType::float64);
  add_plain<uint64_t>(call, DType::int64);
}

/// A block of the gradient stays in the first-level cache for all its copies.
void backward(Call& call) {
  constexpr int64_t kBlock = 16384;
  const Tensor& from = call.out_grad[0];
  parallel_for(ceil_div(from.bytes(), kBlock), 2, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
      for (const Tensor& to : call.in_grad) {
        if (!to || to.data == from.data) continue;
        std::memcpy(to.as<char>() + first, from.as<char>() + first,
                    std::min(kBlock, from.bytes() - first));
      }
    }
  });
  call.impl = "memcpy";
}

double flops(const Plan& plan) {
  return static_cast<double>(plan.in.size() - 1) * static_cast<double>(plan.out[0].size());
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(Op("add_n", "binary", "The sum of any number of tensors of one shape.")
                   .alias("ElementWiseSum")
                   .params<AddNParams>()
                   .input({.name = "args", .help = "The terms.", .variadic = true})
                   .counted_by("num_args")
                   .dtypes(kNumbers)
                   .infer(infer_same)
                   .kernel(forward)
                   .on_gpu()
                   .gradient({.kernel = backward, .accuracy = Accuracy::exact()})
                   .flops(flops));
}

}  // namespace opperf
