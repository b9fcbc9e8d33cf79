// Each row comes from memory once, and is read again from the cache.
#include "ops/common/copy.h"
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
template <class T>
HWY_NOINLINE double inverse_rms(const Rows& rows, Floats x) {
  const double squares = reduce_row<Total::squares, T>({.x = x}, 0, rows.width, 0).first;
  return 1 / std::sqrt(squares / static_cast<double>(rows.width) + rows.eps);
}

template <class Lanes>
HWY_INLINE Vec weighted(Vec value, const float* weight, int64_t i, Lanes lanes) {
  return weight != nullptr ? value * lanes.read(weight + i) : value;
}

/// `room` keeps a sum that is rounded as it is stored.
template <class T>
HWY_FLATTEN void normalize_sum(const Call& call, const Rows& rows, int64_t at, float* room) {
  const Access<T> access;
  const int64_t n = rows.width;
  const float* weight = rows.weight.as<float>();
  const Floats a = Floats(call.in[0]) + at;
  const Floats b = Floats(call.in[1]) + at;
  const Floats sum = Floats(rows.values) + at;
  const Floats y = Floats(call.out[0]) + at;
  float* exact = place_for(sum, room);
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vec both = access.read(lanes, a, i) + access.read(lanes, b, i);
    access.write(lanes, both, sum, i);
    if constexpr (!std::is_same_v<T, float>) lanes.write(both, exact + i);
  });
  const Vec factor(inverse_rms<float>(rows, exact));
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    access.prefetch(a, n + i);
    access.prefetch(b, n + i);
    access.write(lanes, weighted(lanes.read(exact + i) * factor, weight, i, lanes), y, i);
  });
}

template <class T>
HWY_FLATTEN void normalize_row(const Call& call, const Rows& rows, int64_t at, float* /*room*/) {
  const Access<T> access;
  const int64_t n = rows.width;
  const float* weight = rows.weight.as<float>();
  const Floats x = Floats(rows.values) + at;
  const Floats y = Floats(call.out[0]) + at;
  const Vec factor(inverse_rms<T>(rows, x));
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    access.prefetch(x, n + i);
    access.write(lanes, weighted(access.read(lanes, x, i) * factor, weight, i, lanes), y, i);
  });
}

/// Adds the row's terms to `d_weight`, unless that is null.
template <class T>
HWY_FLATTEN void differentiate_row(const Call& call, const Rows& rows, int64_t at,
                                   float* d_weight) {
  const Access<T> access;
  const int64_t n = rows.width;
  const float* weight = rows.weight.as<float>();
  const Floats x = Floats(rows.values) + at;
  const Floats g = Floats(call.out_grad[0]) + at;
  const Vec factor(inverse_rms<T>(rows, x));
  double total = 0;
  for (int64_t start = 0; start < n; start += kFloatSumBlock) {
    Vec block(0);
    for_each_vector(
        start, std::min(start + kFloatSumBlock, n), [&](int64_t i, auto lanes) HWY_ATTR {
          const Vec term = access.read(lanes, g, i) * (access.read(lanes, x, i) * factor);
          if (d_weight != nullptr) lanes.write(term + lanes.read(d_weight + i), d_weight + i);
          block = block + lanes.or_zero(weighted(term, weight, i, lanes));
        });
    total += sum_of_lanes(block);
  }
  if (!rows.gradient) return;
  const Floats dx = Floats(rows.gradient) + at;
  const Floats twin = advanced(Floats(rows.twin), at);
  const Floats through_sum = rows.is_fused ? Floats(call.out_grad[1]) + at : Floats();
  const Vec slope(-total / static_cast<double>(n));
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    access.prefetch(x, n + i);
    access.prefetch(g, n + i);
    const Vec dz = weighted(access.read(lanes, g, i), weight, i, lanes);
    Vec result = mul_add(access.read(lanes, x, i) * factor, slope, dz) * factor;
    if (through_sum) result = result + access.read(lanes, through_sum, i);
    access.write(lanes, result, dx, i);
    if (twin) access.write(lanes, result, twin, i);
  });
}

using RowLoop = void (*)(const Call&, const Rows&, int64_t, float*);

/// All tensors of the input's shape have its dtype.
RowLoop row_loop(const Call& call, const Rows& rows) {
  return visit_floats(call.in[0].dtype, [&]<class T>(T) -> RowLoop {
    if (call.is_backward) return differentiate_row<T>;
    return rows.is_fused ? normalize_sum<T> : normalize_row<T>;
  });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::rms_norm {

bool tuned_forward(Call& call) {
  const Rows rows(call);
  const auto loop = OPPERF_SIMD(row_loop)(call, rows);
  const int parts = part_count(rows.count, grain_for(rows.width));
  const int64_t pitch = rows.is_fused && is_half(call.dtype()) ? rows.width + kPageFloats : 0;
  auto* rooms = call.scratch<float>(parts * pitch);
  parallel_parts(rows.count, parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      loop(call, rows, row * rows.width, rooms + part * pitch);
  });
  call.impl = simd::active_name();
  return true;
}

bool tuned_backward(Call& call) {
  constexpr int64_t kFloatRows = 32;  // after which the weight's sums move to float64
  const Rows rows(call);
  const int64_t summed = rows.weight_gradient ? rows.width : 0;
  const int parts = part_count(rows.count, grain_for(rows.width));
  const int64_t pitch = summed + kPageFloats;
  auto* all_recent = call.scratch<float>(parts * pitch);
  auto* all_totals = call.scratch<double>(parts * pitch);
  const auto loop = OPPERF_SIMD(row_loop)(call, rows);
  parallel_parts(rows.count, parts, [&](int part, int64_t begin, int64_t end) {
    float* recent = all_recent + part * pitch;
    double* totals = all_totals + part * pitch;
    std::fill_n(totals, summed, 0.0);
    for (int64_t start = begin; start < end; start += kFloatRows) {
      std::fill_n(recent, summed, 0.0F);
      for (int64_t row = start; row < std::min(start + kFloatRows, end); ++row) {
        loop(call, rows, row * rows.width, summed > 0 ? recent : nullptr);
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
