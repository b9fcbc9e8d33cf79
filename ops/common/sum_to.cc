#include "ops/common/sum_to.h"

#include <algorithm>

#include "ops/common/broadcast.h"
#include "ops/common/copy.h"

namespace opperf {

void sum_to(Call& call, const Tensor& from, const Tensor& to) {
  const Tensor terms = call.scratch({from.shape, DType::float64});
  const Tensor sums = call.scratch({to.shape, DType::float64});
  copy_tensor(from, terms);
  zero_tensor(sums);
  const Strides strides = Strides::broadcast(to.shape, from.shape);
  for (int64_t i = 0, n = from.size(); i < n; ++i) {
    sums.as<double>()[strides.offset(i)] += terms.as<double>()[i];
  }
  copy_tensor(sums, to);
  call.impl = "plain";
}

}  // namespace opperf
