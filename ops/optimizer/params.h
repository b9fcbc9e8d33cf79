// The optimizers' parameters. Each struct is a `Step` with its own defaults and names.
#pragma once

#include "ops/optimizer/update.h"

namespace opperf::optimizer {

template <class P>
void add_lr(Fields<P>& f) {
  f.add("lr", &Step::lr, "The learning rate.").required().timed({"0.01"});
}

template <class P>
void add_scaling(Fields<P>& f, const char* clip_name = "clip_gradient") {
  f.add("rescale_grad", &Step::rescale_grad, "Multiplies the gradient first.");
  f.add(clip_name, &Step::clip_gradient, "The largest size of a gradient; negative for no limit.");
}

template <class P>
ParamSpec& add_wd(Fields<P>& f) {
  return f.add("wd", &Step::wd, "Weight decay: this much of the weight joins the gradient.");
}

template <class P>
void add_common(Fields<P>& f, const char* clip_name = "clip_gradient") {
  add_wd(f);
  add_scaling(f, clip_name);
}

template <class P>
void add_momentum(Fields<P>& f, const char* name = "momentum") {
  f.add(name, &Step::momentum, "The share of the last step that is kept.").timed({"0.9"});
}

template <class P>
void add_epsilon(Fields<P>& f) {
  f.add("epsilon", &Step::epsilon, "Keeps the divisor above zero.");
}

template <class P>
void add_moments(Fields<P>& f) {
  f.add("beta1", &Step::beta1, "The share that the mean of the gradient keeps.");
  f.add("beta2", &Step::beta2, "The share that the mean of its square keeps.");
  add_epsilon(f);
}

template <class P>
ParamSpec& add_t(Fields<P>& f) {
  return f.add("t", &Step::t, "The number of this step, from 1.").required().timed({"100"});
}

template <class P>
void add_lazy(Fields<P>& f) {
  f.add("lazy_update", &Step::lazy_update, "Skips the rows that a row_sparse gradient lacks.");
}

/// SGD and its variants with momentum or signs.
template <Rule kRule>
struct DescentParams : Step {
  DescentParams() : Step{.rule = kRule} {}

  static void describe(Fields<DescentParams>& f) {
    add_lr(f);
    if (kRule != Rule::sgd && kRule != Rule::sign_sgd) add_momentum(f);
    add_common(f);
    if (kRule == Rule::sgd || kRule == Rule::sgd_momentum) add_lazy(f);
    if (kRule == Rule::signum) {
      f.add("wd_lh", &Step::wd_lh, "Weight decay that bypasses the momentum and the sign.");
    }
  }
};

using SgdParams = DescentParams<Rule::sgd>;
using SgdMomentumParams = DescentParams<Rule::sgd_momentum>;

struct AdamParams : Step {
  AdamParams() : Step{.rule = Rule::adam, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8} {}

  static void describe(Fields<AdamParams>& f) {
    add_lr(f);
    add_moments(f);
    add_common(f);
    add_lazy(f);
  }
};

template <Rule kRule>
struct RmsPropParams : Step {
  RmsPropParams() : Step{.rule = kRule, .momentum = 0.9, .beta2 = 0.95, .epsilon = 1e-8} {}

  static void describe(Fields<RmsPropParams>& f) {
    add_lr(f);
    f.add("gamma1", &Step::beta2, "The share that the moving means keep.");
    if (kRule == Rule::centered_rmsprop) add_momentum(f, "gamma2");
    add_epsilon(f);
    add_common(f);
    f.add("clip_weights", &Step::clip_weights,
          "The largest size of a new weight; negative for no limit.");
  }
};

struct FtrlParams : Step {
  FtrlParams() : Step{.rule = Rule::ftrl, .lamda1 = 0.01, .beta = 1} {}

  static void describe(Fields<FtrlParams>& f) {
    add_lr(f);
    f.add("lamda1", &Step::lamda1, "The L1 penalty: weights whose z is no larger become 0.");
    f.add("beta", &Step::beta, "Added to the root of n in each weight's learning rate.");
    f.add("wd", &Step::wd, "The L2 penalty.");
    add_scaling(f);
  }
};

struct FtmlParams : Step {
  FtmlParams() : Step{.rule = Rule::ftml, .beta1 = 0.6, .beta2 = 0.999, .epsilon = 1e-8} {}

  static void describe(Fields<FtmlParams>& f) {
    add_lr(f);
    add_moments(f);
    add_t(f).at_least(1);
    add_common(f, "clip_grad");
  }
};

}  // namespace opperf::optimizer
