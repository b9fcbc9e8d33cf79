#include "ops/common/map_sum.h"

#include <optional>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/stretch_totals.h"
#include "ops/common/stretched.h"
#include "ops/common/sum_to.h"

namespace opperf {
namespace {

using Jobs = std::array<CpuJob, 2>;

void run_in_stretches(Call& call, const Shape& shape, const Jobs& jobs, int parts) {
  std::array<std::optional<StretchTotals>, 2> totals;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (is_stretched(*jobs[i].out, shape))
      totals[i].emplace(call, Total::sum, shape, jobs[i].out->shape, parts);
  }
  const int64_t size = shape.size();
  parallel_parts(ceil_div(size, kMapStep), parts, [&](int part, int64_t begin, int64_t end) {
    Jobs own = jobs;
    std::array<Tensor, 2> outs;
    for (size_t i = 0; i < jobs.size(); ++i) {
      outs[i] = {{shape, jobs[i].out->dtype}, jobs[i].out->data};
      own[i].out = &outs[i];
      if (const auto& each = totals[i]) {
        each->clear(part);
        outs[i] = {{shape, DType::float32}, each->terms(part)};
      }
    }
    const int64_t last = std::min(size, end * kMapStep);
    for (int64_t first = begin * kMapStep; first < last; first += kStretch) {
      const Range positions = {first, std::min(first + kStretch, last)};
      for (size_t i = 0; i < jobs.size(); ++i) own[i].origin = totals[i] ? first : 0;
      run_range(own, positions.begin, positions.end);
      for (const auto& each : totals) {
        if (each) each->add(part, positions);
      }
    }
  });
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (const auto& each = totals[i]) copy_tensor(each->finish(), *jobs[i].out);
  }
  name_impl(call, DType::float32);
}

}  // namespace

void run_and_sum(Call& call, const Shape& shape, Jobs jobs) {
  const int parts = thread_count();
  const std::array outs = {jobs[0].out, jobs[1].out};
  const auto is_summed = [&](const Tensor* out) { return is_stretched(*out, shape); };
  const auto suits = [&](const Tensor* out) {
    return !is_summed(out) ||
           (out->dtype != DType::float64 && suits_stretches(shape, out->shape, parts));
  };
  if (std::ranges::any_of(outs, is_summed) && std::ranges::all_of(outs, suits)) {
    return run_in_stretches(call, shape, jobs, parts);
  }
  const std::array terms = {terms_for(call, *outs[0], shape), terms_for(call, *outs[1], shape)};
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i].out = &terms[i];
  run_jobs(call, jobs);
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (is_summed(outs[i])) sum_to(call, terms[i], *outs[i]);
  }
}

}  // namespace opperf
