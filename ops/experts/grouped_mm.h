// The product of a mixture of experts, for either device.
#pragma once

#include "ops/common/product.h"
#include "runtime/error.h"

namespace opperf {

struct GroupedParams {
  bool transpose_b = false;

  static void describe(Fields<GroupedParams>& f) {
    f.add("transpose_b", &GroupedParams::transpose_b,
          "Each matrix of mat_b has a row for each output feature, as a linear layer's weight has.")
        .timed({"true"});
  }
};

/// Runs either pass as one product for each group. `ends` is the input offs, in host memory. `On`
/// has the device's `multiply`, `multiply_backward` and `zero`.
template <class On>
void multiply_groups(Call& call, std::span<const int32_t> ends) {
  const Tensor& a = call.in[0];
  const Tensor& b = call.in[1];
  const int64_t rows = a.shape[0];
  const int64_t k = a.shape[1];
  const int64_t n = call.out[0].shape[1];
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i] < (i > 0 ? ends[i - 1] : 0) || ends[i] > rows)
      fail("offs[", i, "] is ", ends[i], ", but its values must ascend within 0 to ", rows);
  }
  const Tensor& by_rows = call.is_backward ? call.in_grad[0] : call.out[0];
  int64_t first = 0;
  for (int64_t group = 0; group < std::ssize(ends); first = ends[group++]) {
    const int64_t m = ends[group] - first;
    const Product product{
        .m = m, .n = n, .k = k, .transpose_b = call.params<GroupedParams>().transpose_b};
    const auto operands = [&](const Tensor& like_a, const Tensor& like_b) {
      return std::array{like_a.part(first * k, {m, k}), like_b.part(group * k * n, {k, n})};
    };
    const std::array in = operands(a, b);
    const Tensor out = (call.is_backward ? call.out_grad : call.out)[0].part(first * n, {m, n});
    const std::array in_grad =
        call.is_backward ? operands(call.in_grad[0], call.in_grad[1]) : std::array<Tensor, 2>{};
    if (m == 0 || n == 0 || k == 0) {
      for (const Tensor& result : call.is_backward ? in_grad : std::array{out, Tensor()})
        On::zero(call, result);
      continue;
    }
    Call part = call.part(in, {&out, 1}, {&out, 1}, in_grad);
    call.is_backward ? On::multiply_backward(part, product)
                     : On::multiply(part, product, in[0], in[1], out);
    if (!part.impl.empty()) call.impl = part.impl;
    call.parts_workspace_bytes = std::max(call.parts_workspace_bytes, part.workspace_bytes());
  }
  const int64_t width = by_rows.shape[1];
  const std::string impl = call.impl;
  On::zero(call, by_rows.part(first * width, {rows - first, width}));
  call.impl = impl.empty() ? "memset" : impl;
}

}  // namespace opperf
