// One step of an optimizer on one weight, in a single pass over its operands.
#pragma once

#include <array>

#include "runtime/call.h"

namespace opperf::optimizer {

/// Each has a formula in rules.h.
enum class Rule : uint8_t {
  sgd,
  sgd_momentum,
  nesterov,
  sign_sgd,
  signum,
  adam,
  adamw,
  rmsprop,
  centered_rmsprop,
  ftrl,
  ftml,
  lamb_direction,
  descent,
  lars,
};

/// A rule and its coefficients. Each rule reads only some of them.
struct Step {
  Rule rule = Rule::sgd;
  double lr = 0;
  double wd = 0;
  double rescale_grad = 1;
  double clip_gradient = -1;  ///< negative for no limit
  double clip_weights = -1;
  double momentum = 0;
  double beta1 = 0;  ///< the share that a mean of gradients keeps
  double beta2 = 0;  ///< the same for a mean of their squares
  double epsilon = 0;
  int64_t t = 0;  ///< the number of the step; 0 means no correction of bias
  double wd_lh = 0;
  double lamda1 = 0;
  double beta = 0;
  double eta = 0;
  bool lazy_update = true;  ///< rows that a sparse gradient lacks are left alone
};

inline constexpr int kMaxStates = 3;

/// A step bound to its operands, which may each have any floating dtype.
struct Update {
  Step step;
  Tensor weight;
  Tensor grad;
  std::array<Tensor, kMaxStates> states;
  Tensor out;
  /// `weight` is a master copy, which gets the result too.
  bool updates_weight = false;
  bool is_reference = false;

  /// Whether the arithmetic is done in float64, by the plain loop.
  bool is_plain() const;

  /// Updates `count` elements from `first` on, with the gradient's from `grad_first` on, which
  /// differs if it stores only some rows. It runs on the calling thread, and never throws.
  void run(int64_t first, int64_t grad_first, int64_t count) const;
  const char* impl() const;
};

/// Binds `step` to `inputs`: a weight, its gradient, the rule's states and perhaps a master copy.
Update make_update(const Call& call, const Step& step, std::span<const Tensor> inputs,
                   const Tensor& out);

/// Runs whole updates in one parallel region, and sets `impl`.
void run_updates(Call& call, std::span<const Update> updates);

}  // namespace opperf::optimizer
