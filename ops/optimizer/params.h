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
void add_epsilon(Fields<P>& f, const char* name = "epsilon") {
  f.add(name, &Step::epsilon, "Keeps the divisor above zero.");
}

template <class P>
void add_moments(Fields<P>& f, const char* epsilon_name = "epsilon") {
  f.add("beta1", &Step::beta1, "The share that the mean of the gradient keeps.");
  f.add("beta2", &Step::beta2, "The share that the mean of its square keeps.");
  add_epsilon(f, epsilon_name);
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

/// The names and defaults are those of torch.optim.AdamW.
struct AdamWParams : Step {
  AdamWParams()
      : Step{.rule = Rule::adamw, .wd = 0.01, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8} {}

  static void describe(Fields<AdamWParams>& f) {
    add_lr(f);
    f.add("step", &Step::t, "The number of this step, from 1.")
        .required()
        .at_least(1)
        .timed({"100"});
    add_moments(f, "eps");
    f.add("weight_decay", &Step::wd, "The weight shrinks by lr times this share of itself.");
    add_scaling(f);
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

struct LambDirectionParams : Step {
  bool bias_correction = true;

  LambDirectionParams()
      : Step{.rule = Rule::lamb_direction, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-6} {}

  Step step() const {
    Step result = *this;
    if (!bias_correction) result.t = 0;
    return result;
  }

  static void describe(Fields<LambDirectionParams>& f) {
    add_moments(f);
    add_t(f);
    f.add("bias_correction", &LambDirectionParams::bias_correction,
          "Divides each mean by 1 - beta^t.");
    f.add("wd", &Step::wd, "Weight decay: this much of the weight joins the result.")
        .required()
        .timed({"0.01"});
    add_scaling(f);
  }
};

struct LambStepParams : Step {
  double lower_bound = -1;
  double upper_bound = -1;

  LambStepParams() : Step{.rule = Rule::descent} {}

  /// The learning rate, scaled by the ratio of the norms.
  OPPERF_HD double rate(double weight_norm, double direction_norm) const {
    if (lower_bound >= 0 && weight_norm < lower_bound) weight_norm = lower_bound;
    if (upper_bound >= 0 && weight_norm > upper_bound) weight_norm = upper_bound;
    return weight_norm != 0 && direction_norm != 0 ? lr * (weight_norm / direction_norm) : lr;
  }

  static void describe(Fields<LambStepParams>& f) {
    add_lr(f);
    f.add("lower_bound", &LambStepParams::lower_bound, "The least r1; negative for no limit.");
    f.add("upper_bound", &LambStepParams::upper_bound, "The largest r1; negative for no limit.");
  }
};

struct LarsParams : Step {
  LarsParams() : Step{.rule = Rule::lars} {}

  static void describe(Fields<LarsParams>& f) {
    f.add("eta", &Step::eta, "The trust coefficient.").required().timed({"0.001"});
    f.add("eps", &Step::epsilon, "Keeps the divisor above zero.").required().timed({"1e-05"});
    f.add("rescale_grad", &Step::rescale_grad, "Multiplies the gradients' norms.");
  }
};

struct MultiStep : Step {
  Reals lrs;
  Reals wds;
  int64_t num_weights = 1;
};

/// Preloaded forms take their rates as two further inputs, and not as parameters.
template <Rule kRule, bool kPreloaded>
struct MultiParams : MultiStep {
  MultiParams() { rule = kRule; }

  static void describe(Fields<MultiParams>& f) {
    if (!kPreloaded) {
      f.add("lrs", &MultiStep::lrs, "Each weight's learning rate.").required().timed({"(0.01)"});
      f.add("wds", &MultiStep::wds, "Each weight's decay.").required().timed({"(0.001)"});
    }
    if (kRule == Rule::sgd_momentum) add_momentum(f);
    add_scaling(f);
    f.add("num_weights", &MultiStep::num_weights, "The number of weights.")
        .at_least(1)
        .at_most(1 << 16);
  }
};

}  // namespace opperf::optimizer
