// LayerNorm along adjacent elements. Each row is read twice, the second time from the cache.
#include "ops/common/parallel.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/norm/layer_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/norm/layer_norm_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using namespace layer_norm;

template <class T>
HWY_FLATTEN void forward_row(const Call& call, int64_t row, int64_t n, double eps) {
  const Access<T> access;
  const Floats x = Floats(call.in[kData]) + row * n;
  const float* gamma = call.in[kGamma].as<float>();
  const float* beta = call.in[kBeta].as<float>();
  const Floats y = Floats(call.out[kOutput]) + row * n;
  const float center = center_near(x[0]);
  const RowTotals sums = reduce_row<Total::deviations, T>({.x = x}, 0, n, center);
  const Moments moments = moments_of(center, sums.first, sums.second, 1 / static_cast<double>(n));
  const double std = std::sqrt(moments.variance + eps);
  call.out[kMean].as<float>()[row] = static_cast<float>(moments.mean);
  call.out[kStd].as<float>()[row] = static_cast<float>(std);
  const SplitDouble mean = split_double(moments.mean);
  const Vec inverse_std(1 / std);
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    access.prefetch(x, n + i);
    const Vec z = (access.read(lanes, x, i) - Vec(mean.high) - Vec(mean.low)) * inverse_std;
    access.write(lanes, mul_add(z, lanes.read(gamma + i), lanes.read(beta + i)), y, i);
  });
}

/// Adds the row's terms to `dgamma` and `dbeta`.
template <class T>
HWY_FLATTEN void backward_row(const Call& call, int64_t row, int64_t n, float* dgamma,
                              float* dbeta) {
  const Access<T> access;
  const Floats x = Floats(call.in[kData]) + row * n;
  const Floats g = Floats(call.out_grad[kOutput]) + row * n;
  const float* gamma = call.in[kGamma].as<float>();
  const Vec mean(call.out[kMean].as<float>()[row]);
  const Vec inverse_std(1 / call.out[kStd].as<float>()[row]);
  double sum_dz = 0;
  double sum_product = 0;
  for (int64_t start = 0; start < n; start += kFloatSumBlock) {
    Vec block_dz(0);
    Vec block_product(0);
    for_each_vector(start, std::min(start + kFloatSumBlock, n),
                    [&](int64_t i, auto lanes) HWY_ATTR {
                      const Vec z = lanes.or_zero((access.read(lanes, x, i) - mean) * inverse_std);
                      const Vec dy = access.read(lanes, g, i);
                      const Vec dz = dy * lanes.read(gamma + i);
                      block_dz = block_dz + dz;
                      block_product = mul_add(dz, z, block_product);
                      lanes.write(mul_add(dy, z, lanes.read(dgamma + i)), dgamma + i);
                      lanes.write(dy + lanes.read(dbeta + i), dbeta + i);
                    });
    sum_dz += sum_of_lanes(block_dz);
    sum_product += sum_of_lanes(block_product);
  }
  if (!call.in_grad[kData]) return;
  const Floats dx = Floats(call.in_grad[kData]) + row * n;
  const Vec offset(-sum_dz / static_cast<double>(n));
  const Vec slope(-sum_product / static_cast<double>(n));
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    access.prefetch(x, n + i);
    access.prefetch(g, n + i);
    const Vec z = (access.read(lanes, x, i) - mean) * inverse_std;
    const Vec centered = mul_add(access.read(lanes, g, i), lanes.read(gamma + i), offset);
    access.write(lanes, mul_add(z, slope, centered) * inverse_std, dx, i);
  });
}

void forward_part(const Call& call, Range rows, int64_t n, double eps) {
  const auto loop = visit_floats(common_dtype({call.in[kData], call.out[kOutput]}),
                                 []<class T>(T) { return &forward_row<T>; });
  for (int64_t row = rows.begin; row < rows.end; ++row) loop(call, row, n, eps);
}

/// Sums the gradients of gamma and then of beta into `totals`, by way of `recent`.
void backward_part(const Call& call, Range rows, int64_t n, float* __restrict recent,
                   double* __restrict totals) {
  constexpr int64_t kFloatRows = 32;
  const auto loop =
      visit_floats(common_dtype({call.in[kData], call.out_grad[kOutput], call.in_grad[kData]}),
                   []<class T>(T) { return &backward_row<T>; });
  std::fill_n(totals, 2 * n, 0.0);
  for (int64_t start = rows.begin; start < rows.end; start += kFloatRows) {
    std::fill_n(recent, 2 * n, 0.0F);
    for (int64_t row = start; row < std::min(start + kFloatRows, rows.end); ++row) {
      loop(call, row, n, recent, recent + n);
    }
    for (int64_t k = 0; k < 2 * n; ++k) totals[k] += recent[k];
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::layer_norm {

void forward_rows(Call& call) {
  const int64_t n = call.in[kGamma].size();
  const double eps = call.params<Settings>().eps;
  const auto loop = OPPERF_SIMD(forward_part);
  parallel_for(call.out[kMean].size(), grain_for(n), [&](int64_t begin, int64_t end) {
    loop(call, {begin, end}, n, eps);
  });
  call.impl = simd::active_name();
}

void backward_rows(Call& call) {
  const int64_t n = call.in[kGamma].size();
  const int64_t rows = call.out[kMean].size();
  const int parts = part_count(rows, grain_for(n));
  // A page for each thread at least, since the prefetcher would steal a neighbour's lines.
  const int64_t pitch = (ceil_div(2 * n, kPageFloats) + 1) * kPageFloats;
  auto* recent = call.scratch<float>(parts * pitch);
  auto* totals = call.scratch<double>(parts * pitch);
  const auto loop = OPPERF_SIMD(backward_part);
  parallel_parts(rows, parts, [&](int part, int64_t begin, int64_t end) {
    loop(call, {begin, end}, n, recent + part * pitch, totals + part * pitch);
  });
  for (int part = 1; part < parts; ++part) {
    for (int64_t k = 0; k < 2 * n; ++k) totals[k] += totals[part * pitch + k];
  }
  for (int64_t k = 0; k < n; ++k) {
    if (call.in_grad[kGamma]) call.in_grad[kGamma].as<float>()[k] = static_cast<float>(totals[k]);
    if (call.in_grad[kBeta]) call.in_grad[kBeta].as<float>()[k] = static_cast<float>(totals[n + k]);
  }
  call.impl = simd::active_name();
}

}  // namespace opperf::layer_norm
#endif
