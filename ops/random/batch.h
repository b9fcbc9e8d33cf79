// Draws from the distributions that have one or two parameters.
#pragma once

#include <array>
#include <string_view>

#include "runtime/call.h"

namespace opperf::rng {

/// Each has the parameters that MXNet gives it, in MXNet's order.
enum class Law : uint8_t {
  uniform,
  normal,
  exponential,
  gamma,
  poisson,
  negative_binomial,
  generalized_negative_binomial,
  binomial,
};

struct Distribution {
  Law law;
  double a;
  double b;

  /// Draws from one that is not valid are NaN.
  bool is_valid() const;
};

/// Equally long runs of draws, each from its own distribution.
struct Batch {
  Law law;
  /// One element for each run, in any dtype. The second is null for a law with one parameter.
  std::array<Tensor, 2> parameters;
  Tensor out;

  int64_t run() const { return out.size() / parameters[0].size(); }
};

/// The batch of one run, whose parameters stay in `values`.
Batch single_run(Law law, std::array<double, 2>& values, const Tensor& out);

/// Fills the batch's output from `call.random`, and sets `call.impl`.
void draw(Call& call, const Batch& batch);

/// Throws an `Error` about `name` unless the batch's output, which is float64 now but was rounded
/// to each of `dtypes` on its way, could come from a right sampler.
void judge_draws(const Batch& batch, std::string_view name, std::array<DType, 2> dtypes);

}  // namespace opperf::rng
