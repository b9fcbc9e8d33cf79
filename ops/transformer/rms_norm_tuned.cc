// Each row comes from memory once, and is read again from the cache.
#include "ops/common/parallel.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/transformer/rms_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/transformer/rms_norm_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using rms_norm::Rows;

/// The squares are summed in float64, where they cannot overflow.
HWY_NOINLINE double inverse_rms(const Rows& rows, const float* x) {
  const double squares = reduce_row<Total::squares>({.x = x}, 0, rows.width, 0).first;
  return 1 / std::sqrt(squares / static_cast<double>(rows.width) + rows.eps);
}

template <class Lanes>
HWY_INLINE Vec weighted(Vec value, const float* weight, int64_t i, Lanes lanes) {
  return weight != nullptr ? value * lanes.read(weight + i) : value;
}

/// `twin` gets the sum too, unless it is null.
HWY_FLATTEN void add_rows(const float* a, const float* b, int64_t n, float* sum, float* twin) {
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec both = lanes.read(a + i) + lanes.read(b + i);
    lanes.write(both, sum + i);
    if (twin != nullptr) lanes.write(both, twin + i);
  });
}

HWY_FLATTEN void normalize_row(const Rows& rows, const float* x, float* y) {
  const int64_t n = rows.width;
  const float* weight = rows.weight.as<float>();
  const Vec factor(inverse_rms(rows, x));
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    __builtin_prefetch(x + n + i);
    lanes.write(weighted(lanes.read(x + i) * factor, weight, i, lanes), y + i);
  });
}

/// Adds the row's terms to `d_weight`. That and `dx` may be null.
HWY_FLATTEN void differentiate_row(const Rows& rows, const float* x, const float* g, float* dx,
                                   float* d_weight) {
  const int64_t n = rows.width;
  const float* weight = rows.weight.as<float>();
  const Vec factor(inverse_rms(rows, x));
  double total = 0;
  for (int64_t start = 0; start < n; start += kFloatSumBlock) {
    Vec block(0);
    for_each_vector(start, std::min(start + kFloatSumBlock, n),
                    [&](int64_t i, auto lanes) HWY_ATTR {
                      const Vec term = lanes.read(g + i) * (lanes.read(x + i) * factor);
                      if (d_weight != nullptr)
                        lanes.write(term + lanes.read(d_weight + i), d_weight + i);
                      block = block + lanes.or_zero(weighted(term, weight, i, lanes));
                    });
    total += sum_of_lanes(block);
  }
  if (dx == nullptr) return;
  const Vec slope(-total / static_cast<double>(n));
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    __builtin_prefetch(x + n + i);
    __builtin_prefetch(g + n + i);
    const Vec dz = weighted(lanes.read(g + i), weight, i, lanes);
    lanes.write(mul_add(lanes.read(x + i) * factor, slope, dz) * factor, dx + i);
  });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::rms_norm {

bool tuned_forward(Call& call) {
  const Rows rows(call);
  const auto loop = OPPERF_SIMD(normalize_row);
  const auto add = OPPERF_SIMD(add_rows);
  parallel_for(rows.count, grain_for(rows.width), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * rows.width; at < end * rows.width; at += rows.width) {
      float* x = rows.values.as<float>() + at;
      if (rows.is_fused)
        add(call.in[0].as<float>() + at, call.in[1].as<float>() + at, rows.width, x, nullptr);
      loop(rows, x, call.out[0].as<float>() + at);
    }
  });
  call.impl = simd::active_name();
  return true;
}

bool tuned_backward(Call& call) {
  constexpr int64_t kFloatRows = 32;  // after which the weight's sums move to float64
  const Rows rows(call);
  const int64_t summed = rows.weight_gradient ? rows.width : 0;
  const int parts = part_count(rows.count, grain_for(rows.width));
  const int64_t pitch = summed + 1024;  // the threads share no page
  auto* all_recent = call.scratch<float>(parts * pitch);
  auto* all_totals = call.scratch<double>(parts * pitch);
  auto* dx = rows.gradient.as<float>();
  const auto loop = OPPERF_SIMD(differentiate_row);
  const auto add = OPPERF_SIMD(add_rows);
  parallel_parts(rows.count, parts, [&](int part, int64_t begin, int64_t end) {
    float* recent = all_recent + part * pitch;
    double* totals = all_totals + part * pitch;
    std::fill_n(totals, summed, 0.0);
    for (int64_t start = begin; start < end; start += kFloatRows) {
      std::fill_n(recent, summed, 0.0F);
      for (int64_t row = start; row < std::min(start + kFloatRows, end); ++row) {
        const int64_t at = row * rows.width;
        loop(rows, rows.values.as<float>() + at, call.out_grad[0].as<float>() + at,
             dx != nullptr ? dx + at : nullptr, summed > 0 ? recent : nullptr);
        if (!rows.is_fused || dx == nullptr) continue;
        add(dx + at, call.out_grad[1].as<float>() + at, rows.width, dx + at,
            rows.twin ? rows.twin.as<float>() + at : nullptr);
      }
      for (int64_t i = 0; i < summed; ++i) totals[i] += recent[i];
    }
  });
  for (int64_t i = 0; i < summed; ++i) {
    double total = 0;
    for (int part = 0; part < parts; ++part) total += all_totals[part * pitch + i];
    rows.weight_gradient.as<float>()[i] = static_cast<float>(total);
  }
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf::rms_norm
#endif
