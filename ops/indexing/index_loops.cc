// Scalar loops that the compiler vectorises for each target.
#include "ops/indexing/index_loops.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "ops/common/copy.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/indexing/index_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

template <class T>
int64_t read_blocks(const T* __restrict from, int64_t count, int64_t extent, bool appends,
                    int64_t* __restrict positions) {
  constexpr int64_t kBlock = 512;
  // Floats are read here only as far as the bound is exact, and every target converts to int32.
  constexpr int64_t kLargest =
      std::is_floating_point_v<T> ? 1 << 24 : (sizeof(T) == 4 ? INT32_MAX : INT64_MAX);
  using Whole = std::conditional_t<std::is_floating_point_v<T>, int32_t, T>;
  const auto bound = static_cast<T>(std::min(extent, kLargest));
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t stop = std::min(start + kBlock, count);
    Whole inside = 1;
    for (int64_t i = start; i < stop; ++i)
      inside &= static_cast<Whole>(from[i] >= 0) & static_cast<Whole>(from[i] < bound);
    if (inside == 0) return start;
    if (appends) {
      for (int64_t i = start; i < stop; ++i)
        positions[i] = positions[i] * extent + static_cast<Whole>(from[i]);
    } else {
      for (int64_t i = start; i < stop; ++i) positions[i] = static_cast<Whole>(from[i]);
    }
  }
  return count;
}

void divide_numbers(int32_t* __restrict numbers, int64_t count, int32_t base,
                    int32_t* __restrict digits) {
  // The half keeps the product further from a whole number than float64's rounding can move it.
  const double share = 1.0 / base;
  for (int64_t i = 0; i < count; ++i) {
    const auto quotient = static_cast<int32_t>((numbers[i] + 0.5) * share);
    digits[i] = numbers[i] - quotient * base;
    numbers[i] = quotient;
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

int64_t read_plain_indices(const Tensor& indices, int64_t first, int64_t count, int64_t extent,
                           bool appends, int64_t* positions) {
  const auto read = [&]<class T>(T) {
    return OPPERF_SIMD(read_blocks<T>)(indices.as<T>() + first, count, extent, appends, positions);
  };
  if (indices.dtype == DType::float32) return read(float{});
  if (is_half(indices.dtype)) {
    constexpr int64_t kBlock = 1024;
    alignas(64) float room[kBlock];
    for (int64_t done = 0; done < count; done += kBlock) {
      const int64_t size = std::min(kBlock, count - done);
      const int64_t taken = OPPERF_SIMD(read_blocks<float>)(
          read_as(indices, first + done, size, room), size, extent, appends, positions + done);
      if (taken < size) return done + taken;
    }
    return count;
  }
  if (indices.dtype == DType::int32) return read(int32_t{});
  return indices.dtype == DType::int64 ? read(int64_t{}) : 0;
}

void take_digits(std::span<int32_t> numbers, int32_t base, int32_t* digits) {
  OPPERF_SIMD(divide_numbers)(numbers.data(), std::ssize(numbers), base, digits);
}

void take_digits(std::span<int64_t> numbers, int64_t base, int64_t* digits) {
  for (int64_t& number : numbers) *digits++ = std::exchange(number, number / base) % base;
}

}  // namespace opperf
#endif
