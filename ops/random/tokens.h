// What the kernels of top_k_top_p_sampling share between devices.
#pragma once

#include "runtime/call.h"

namespace opperf::rng {

struct TokenParams {
  int64_t top_k = 0;
  double top_p = 1;
  double temperature = 1;

  static void describe(Fields<TokenParams>& f) {
    f.add("top_k", &TokenParams::top_k,
          "Keeps the tokens with fewer than this above them; 0 for all.")
        .at_least(0)
        .timed({"50", "0"});
    f.add("top_p", &TokenParams::top_p,
          "Of those, keeps the tokens with less than this share of the probability above them.")
        .at_least(0)
        .at_most(1)
        .timed({"0.9"});
    f.add("temperature", &TokenParams::temperature, "Divides the logits first.");
  }

  OPPERF_HD bool cuts(int64_t vocabulary) const { return top_k > 0 && top_k < vocabulary; }
};

inline constexpr const char* kNoDistribution = "needs a finite highest logit, and no NaN";

}  // namespace opperf::rng
