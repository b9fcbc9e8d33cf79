// Every term is read once, and the sum is rounded once.
#include "ops/binary/add_n.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "runtime/text.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/binary/add_n_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void add_terms(std::span<const Floats> terms, Floats sum, int64_t begin, int64_t end) {
  const Access<T> access;
  for (; begin + 2 * kLanes <= end; begin += 2 * kLanes) {
    Vec first = access.read(AllLanes(), terms[0], begin);
    Vec second = access.read(AllLanes(), terms[0], begin + kLanes);
    for (const Floats term : terms.subspan(1)) {
      first = first + access.read(AllLanes(), term, begin);
      second = second + access.read(AllLanes(), term, begin + kLanes);
    }
    access.write_two(first, second, sum, begin);
  }
  for_each_vector(begin, end, [&](int64_t i, auto lanes) HWY_ATTR {
    Vec total = access.read(lanes, terms[0], i);
    for (const Floats term : terms.subspan(1)) total = total + access.read(lanes, term, i);
    access.write(lanes, total, sum, i);
  });
}

void add_range(std::span<const Floats> terms, Floats sum, int64_t begin, int64_t end) {
  visit_floats(sum.dtype, []<class T>(T) { return &add_terms<T>; })(terms, sum, begin, end);
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

void add_n_tuned(Call& call) {
  constexpr int64_t kStep = 32;  // shares start on cache lines
  const std::vector<Floats> terms(call.in.begin(), call.in.end());
  const int64_t size = call.out[0].size();
  const auto loop = OPPERF_SIMD(add_range);
  parallel_for(ceil_div(size, kStep), grain_for(kStep * std::ssize(terms) / 2),
               [&](int64_t begin, int64_t end) {
                 loop(terms, call.out[0], begin * kStep, std::min(end * kStep, size));
               });
  call.impl = cat(simd::active_name(), is_half(call.dtype()) ? " via float32" : "");
}

}  // namespace opperf
#endif
