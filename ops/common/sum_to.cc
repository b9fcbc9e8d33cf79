#include "ops/common/sum_to.h"

#include "ops/common/copy.h"
#include "ops/common/plain_groups.h"
#include "ops/common/reduce.h"
#include "ops/common/widen.h"
#include "runtime/text.h"

namespace opperf {
namespace {

void sum_plain(Call& call, const Tensor& terms, const Tensor& to) {
  const Tensor sums = to.dtype == DType::float64 ? to : call.scratch({to.shape, DType::float64});
  for_each_group(terms.shape, to.shape, [&](const PlainGroup& group) {
    sums.as<double>()[group.index()] = plain_sum(group, terms.as<double>());
  });
  if (sums.data != to.data) copy_tensor(sums, to);
  call.impl = "plain";
}

void sum_tuned(Call& call, const Tensor& terms, const Tensor& to) {
  const Groups groups(terms.shape, to.shape);
  const Reduction job = make_reduction(call, groups, Total::sum, terms);
  reduce(call, groups, job, [&](int64_t begin, int64_t end) {
    convert_fast(job.first + begin, DType::float64, to.as<char>() + begin * size_of(to.dtype),
                 to.dtype, end - begin);
  });
}

}  // namespace

void sum_to(Call& call, const Tensor& from, const Tensor& to) {
  if (from.size() == 0) {
    zero_tensor(to);
    call.impl = "memset";
    return;
  }
  const bool plain =
      call.is_reference || from.dtype == DType::float64 || to.dtype == DType::float64;
  const Tensor terms = !plain && fits_floats(from.dtype)
                           ? from
                           : in_dtype(call, from, plain ? DType::float64 : DType::float32);
  plain ? sum_plain(call, terms, to) : sum_tuned(call, terms, to);
  if (terms.dtype != from.dtype) call.impl += cat(" via ", terms.dtype);
}

}  // namespace opperf
