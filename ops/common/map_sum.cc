#include "ops/common/map_sum.h"

#include <optional>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/reduce.h"
#include "ops/common/stretched.h"
#include "ops/common/sum_to.h"

namespace opperf {
namespace {

using Jobs = std::array<CpuJob, 2>;

/// The terms that a thread holds at a time for each job. They stay in the second-level cache.
constexpr int64_t kStretch = 16384;

/// Whether summing the terms as they come is cheaper than storing them all.
bool suits_stretches(const Tensor& sums, const Shape& shape, int parts) {
  constexpr int64_t kLeastTile = 256;
  if (sums.dtype == DType::float64 || shape.size() < 4 * kStretch * parts) return false;
  const Strides groups = Strides::broadcast(sums.shape, shape);
  const int64_t row = groups.extent[0];
  // Each thread has totals of its own, and a column's total should get several terms at once.
  return shape.size() / sums.size() >= int64_t{16} * parts &&
         (groups.stride[0] == 0 || 4 * row <= kStretch) &&
         (groups.rank == 1 || row * groups.extent[1] >= kLeastTile);
}

/// The threads' terms and totals for one output.
class Totals {
 public:
  Totals(Call& call, const Tensor& sums, const Shape& shape, int parts)
      : sums_(sums),
        groups_(Strides::broadcast(sums.shape, shape)),
        parts_(parts),
        pitch_(ceil_div(sums.size(), 16) * 16),  // no two threads write to one cache line
        terms_(call.scratch<float>(parts * kStretch)),
        totals_(call.scratch<double>(parts * pitch_)) {}

  float* terms(int part) const { return terms_ + part * kStretch; }
  void clear(int part) const { std::fill_n(totals_ + part * pitch_, pitch_, 0.0); }

  void add(int part, Range positions) const {
    reduce_stretch(groups_,
                   {.total = Total::sum, .x = terms(part), .first = totals_ + part * pitch_},
                   positions);
  }

  void finish() const {
    parallel_for(sums_.size(), grain_for(parts_), [&](int64_t begin, int64_t end) {
      for (int part = 1; part < parts_; ++part) {
        for (int64_t i = begin; i < end; ++i) totals_[i] += totals_[part * pitch_ + i];
      }
      convert_fast(totals_ + begin, DType::float64, sums_.as<char>() + begin * size_of(sums_.dtype),
                   sums_.dtype, end - begin);
    });
  }

 private:
  Tensor sums_;
  Strides groups_;
  int parts_;
  int64_t pitch_;
  float* terms_;
  double* totals_;
};

void run_in_stretches(Call& call, const Shape& shape, const Jobs& jobs, int parts) {
  std::array<std::optional<Totals>, 2> totals;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (is_stretched(*jobs[i].out, shape)) totals[i].emplace(call, *jobs[i].out, shape, parts);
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
  for (const auto& each : totals) {
    if (each) each->finish();
  }
  name_impl(call, DType::float32);
}

}  // namespace

void run_and_sum(Call& call, const Shape& shape, Jobs jobs) {
  const int parts = thread_count();
  const std::array outs = {jobs[0].out, jobs[1].out};
  const auto is_summed = [&](const Tensor* out) { return is_stretched(*out, shape); };
  const auto suits = [&](const Tensor* out) {
    return !is_summed(out) || suits_stretches(*out, shape, parts);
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
