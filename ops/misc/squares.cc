#include "ops/misc/squares.h"

#include "ops/common/copy.h"
#include "ops/common/segments.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/misc/squares.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

double add_float_squares(const float* x, int64_t count, double scale) {
  const Vec factor(scale);
  const auto add = [&](Vec sum, Vec values)
                       HWY_ATTR { return mul_add(values * factor, values * factor, sum); };
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(count, i + 4 * kFloatSumBlock);
    Vec sums[] = {Vec(0), Vec(0), Vec(0), Vec(0)};
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      for (int k = 0; k < 4; ++k) sums[k] = add(sums[k], load(x + i + k * kLanes));
    }
    Vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for_each_vector(i, end,
                    [&](int64_t j, auto lanes) HWY_ATTR { sum = add(sum, lanes.read(x + j)); });
    total += sum_of_lanes(sum);
    i = end;
  }
  return total;
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {
namespace {

double add_double_squares(const double* x, int64_t count, double scale) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += (x[i] * scale) * (x[i] * scale);
  return sum;
}

/// Other dtypes are converted to float32 a block at a time.
double add_squares(const Tensor& x, int64_t begin, int64_t end, double scale) {
  if (x.dtype == DType::float64)
    return add_double_squares(x.as<double>() + begin, end - begin, scale);
  const auto loop = OPPERF_SIMD(add_float_squares);
  if (x.dtype == DType::float32) return loop(x.as<float>() + begin, end - begin, scale);
  constexpr int64_t kBlock = 2048;
  float block[kBlock];
  double sum = 0;
  for (int64_t i = begin; i < end; i += kBlock) {
    const int64_t count = std::min(kBlock, end - i);
    convert_fast(x.as<char>() + i * size_of(x.dtype), x.dtype, block, DType::float32, count);
    sum += loop(block, count, scale);
  }
  return sum;
}

}  // namespace

std::vector<double> sums_of_squares(Call& call, double scale) {
  Segments segments;
  for (const Tensor& input : call.in) segments.add(input.size());
  const int64_t inputs = std::ssize(call.in);
  std::vector<double> sums(inputs * segments.parts());
  segments.for_each([&](int part, int64_t input, int64_t begin, int64_t end) {
    sums[part * inputs + input] = add_squares(call.in[input], begin, end, scale);
  });
  for (int64_t i = inputs; i < std::ssize(sums); ++i) sums[i % inputs] += sums[i];
  sums.resize(inputs);
  call.impl = call.dtype() == DType::float64 ? "plain" : simd::active_name();
  return sums;
}

}  // namespace opperf
#endif
