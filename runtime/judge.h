// Checks results by an operator's `Judge`, where no reference can give them.
#pragma once

#include <vector>

#include "runtime/plan.h"

namespace opperf {

/// The judge of a pass, or null if its results are compared with the reference.
const Judge* judge_of(const Plan& plan, Pass pass);

/// The tensors of a call in host memory, in their own dtypes.
struct Operands {
  std::vector<Tensor> in;
  std::vector<Tensor> out;
  std::vector<Tensor> out_grad;
  std::vector<Tensor> in_grad;  ///< one for each input, with null data where there is no gradient
};

/// What the pass's judge finds wrong with the results of a training call that drew from `random`.
std::optional<std::string> find_objection(const Plan& plan, Pass pass, const Operands& operands,
                                          RandomStream random);

}  // namespace opperf
