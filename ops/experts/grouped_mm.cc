#include "ops/experts/grouped_mm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/common/copy.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct OnCpu {
  static void multiply(Call& call, const Product& p, const Tensor& a, const Tensor& b,
                       const Tensor& c) {
    opperf::multiply(call, p, a, b, c);
  }
  static void multiply_backward(Call& call, const Product& p) {
    opperf::multiply_backward(call, p);
  }
  static void zero(Call& /*call*/, const Tensor& tensor) { zero_tensor(tensor); }
};

void run(Call& call) {
  const Tensor& ends = call.in[2];
  multiply_groups<OnCpu>(call, {ends.as<int32_t>(), static_cast<size_t>(ends.size())});
}

void infer(Inference& x) {
  x.require_rank(0, 2, 2);
  const int64_t k = x.shape(0)[1];
  x.suggest(1, {4, k, k});
  x.require_rank(1, 3, 3);
  const bool transposed = x.params<GroupedParams>().transpose_b;
  const int64_t groups = x.shape(1)[0];
  const int64_t n = x.shape(1)[transposed ? 1 : 2];
  x.expect(1, transposed ? Shape{groups, n, k} : Shape{groups, k, n},
           transposed ? "transpose_b=true" : "");
  x.expect_shape(2, {groups}, cat("mat_b ", x.shape(1)));
  x.expect_dtype(2, DType::int32);
  x.output({x.shape(0)[0], n});
}

/// As many groups as can have a row get one, and the drawn values share out the other rows.
void share_out_rows(const Plan& plan, std::span<double> values) {
  const auto rows = static_cast<double>(std::min<int64_t>(plan.in[0].shape[0], INT32_MAX));
  const double used = std::min(rows, static_cast<double>(values.size()));
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return values[i]; });
  std::vector<bool> has_row(values.size());
  for (size_t i = 0; i < static_cast<size_t>(used); ++i) has_row[order[i]] = true;
  const double total = std::accumulate(values.begin(), values.end(), 0.0);
  double weight = 0;
  double firsts = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    weight += values[i];
    firsts += has_row[i] ? 1 : 0;
    values[i] = firsts + std::round((rows - used) * weight / total);
  }
}

FlopCount flops(double products) {
  return [products](const Plan& plan) {
    return products * 2 * static_cast<double>(plan.out[0].size()) *
           static_cast<double>(plan.in[0].shape[1]);
  };
}

}  // namespace

OPPERF_OPERATORS(registry) {
  const auto of_used_groups = [](const Plan& plan) {
    const Shape& b = plan.in[1].shape;
    return std::min(b[0], plan.in[0].shape[0]) * b.size(1, 3);
  };
  registry.add(
      Op("grouped_mm", "experts",
         "Multiplies each group of rows by its own matrix, as in PyTorch. Rows in no group give 0.")
          .params<GroupedParams>()
          .input({.name = "mat_a", .help = "Rows of features, one group after another."})
          .input({.name = "mat_b",
                  .help = "A matrix for each group.",
                  .elements_read = of_used_groups})
          .input({.name = "offs",
                  .help = "Where each group's rows end.",
                  .domain = Domain::indices(500, 1500),
                  .shaping = {"uneven groups that cover all rows", share_out_rows},
                  .dtype = DType::int32,
                  .differentiable = false})
          .infer(infer)
          .kernel(run)
          .on_gpu()
          .shape_class("grouped_product")
          .flops(flops(1))
          .accuracy(Accuracy::linear())
          .gradient({.kernel = run,
                     .reads = {.inputs = {0, 1, 2}},
                     .flops = flops(2),
                     .accuracy = Accuracy::linear()}));
}

}  // namespace opperf
