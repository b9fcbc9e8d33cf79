// What the declarations of this family share.
#pragma once

#include <numeric>

#include "runtime/plan.h"

namespace opperf::rng {

/// For an operator without inputs.
struct GeneratorParams {
  std::optional<Tuple> shape;
  std::string ctx;
  std::optional<DType> dtype;

  template <class P>
  static void describe_result(Fields<P>& f, const char* dtype_help) {
    f.add("shape", &GeneratorParams::shape, "The shape of the result.").at_least(-1);
    f.add("ctx", &GeneratorParams::ctx, "The device of the result.");
    f.add("dtype", &GeneratorParams::dtype, dtype_help);
  }
};

/// The axes of `leading`, and then those of a `shape` parameter.
inline Shape with_draws(Shape leading, const std::optional<Tuple>& shape) {
  for (const int64_t extent : shape.value_or(Tuple())) leading.push_back(extent);
  return leading;
}

/// For a first input of positive values, along its last axis.
inline Shaping rows_that_sum_to_one() {
  return {"each row sums to 1", [](const Plan& plan, std::span<double> values) {
            const auto width = static_cast<size_t>(plan.in[0].shape.back());
            for (size_t start = 0; start < values.size(); start += width) {
              const std::span<double> row = values.subspan(start, width);
              const double sum = std::accumulate(row.begin(), row.end(), 0.0);
              for (double& value : row) value /= sum;
            }
          }};
}

}  // namespace opperf::rng
