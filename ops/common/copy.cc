#include "ops/common/copy.h"

#include <algorithm>
#include <cstring>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "runtime/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/copy.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <class From, class To>
void convert_loop(const void* source, void* target, int64_t count) {
  const From* __restrict from = static_cast<const From*>(source);
  To* __restrict to = static_cast<To*>(target);
  int64_t i = 0;
  if constexpr (sizeof(From) <= 2) {
    return for_each_vector(0, count, [&](int64_t j, auto lanes) HWY_ATTR {
      lanes.write(widen(lanes, from + j), to + j);
    });
  } else if constexpr (sizeof(To) == 2) {
    const Narrower narrower;
    for (; i + 2 * kLanes <= count; i += 2 * kLanes)
      narrower.write_two(load(from + i), load(from + i + kLanes), to + i);
    return for_each_vector(i, count, [&](int64_t j, auto lanes) HWY_ATTR {
      narrower.write(lanes, lanes.read(from + j), to + j);
    });
  }
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON
  if constexpr (std::is_same_v<To, int32_t> || std::is_same_v<To, int8_t>) {
    for (; i + kLanes <= count; i += kLanes) {
      const Vec x = load(from + i);
      const Vec number = select(x == x, x, Vec(0));  // NOLINT(misc-redundant-expression)
      const auto whole = hn::ConvertTo(IntTag(), number.raw);
      const hn::Rebind<To, FloatTag> tag;
      if constexpr (sizeof(To) == 1) {
        hn::StoreU(hn::DemoteTo(tag, hn::ShiftRight<24>(hn::ShiftLeft<24>(whole))), tag, to + i);
      } else {
        hn::StoreU(whole, tag, to + i);
      }
    }
  }
#endif
  // The compiler vectorises this for the remaining pairs.
  for (; i < count; ++i) to[i] = convert_value<To>(from[i]);
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {
namespace {

using ConvertLoop = void (*)(const void*, void*, int64_t);

template <class T>
ConvertLoop float_loop(bool to_float) {
  return to_float ? OPPERF_SIMD(convert_loop<T, float>) : OPPERF_SIMD(convert_loop<float, T>);
}

ConvertLoop simd_loop(DType from, DType to) {
  const bool to_float = to == DType::float32;
  if (!to_float && from != DType::float32) return nullptr;
  switch (to_float ? from : to) {
    case DType::float16:
      return float_loop<Float16>(to_float);
    case DType::bfloat16:
      return float_loop<BFloat16>(to_float);
    case DType::float8_e4m3fn:
      return float_loop<Float8E4M3>(to_float);
    case DType::float8_e5m2:
      return float_loop<Float8E5M2>(to_float);
    case DType::int8:
      return float_loop<int8_t>(to_float);
    case DType::float64:
      return float_loop<double>(to_float);
    case DType::int32:
      return float_loop<int32_t>(to_float);
    case DType::int64:
      return float_loop<int64_t>(to_float);
    default:
      return nullptr;
  }
}

/// Where a float holds every value, and both steps have a SIMD loop.
bool goes_through_floats(DType from, DType to) {
  return from != to && size_of(from) <= 2 && simd_loop(from, DType::float32) != nullptr &&
         simd_loop(DType::float32, to) != nullptr;
}

}  // namespace

void convert_fast(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  if (const ConvertLoop loop = simd_loop(from_dtype, to_dtype)) return loop(from, to, count);
  if (!goes_through_floats(from_dtype, to_dtype))
    return convert(from, from_dtype, to, to_dtype, count);
  constexpr int64_t kBlock = 1024;
  alignas(64) float floats[kBlock];
  const ConvertLoop widen = simd_loop(from_dtype, DType::float32);
  const ConvertLoop narrow = simd_loop(DType::float32, to_dtype);
  for (int64_t i = 0; i < count; i += kBlock) {
    const int64_t size = std::min(kBlock, count - i);
    widen(static_cast<const char*>(from) + i * size_of(from_dtype), floats, size);
    narrow(floats, static_cast<char*>(to) + i * size_of(to_dtype), size);
  }
}

const char* copy_tensor(const Tensor& from, const Tensor& to) {
  const int64_t from_size = size_of(from.dtype);
  const int64_t to_size = size_of(to.dtype);
  parallel_for(to.size(), kGrain, [&](int64_t begin, int64_t end) {
    convert_fast(from.as<char>() + begin * from_size, from.dtype, to.as<char>() + begin * to_size,
                 to.dtype, end - begin);
  });
  if (from.dtype == to.dtype) return "memcpy";
  const bool is_tuned =
      simd_loop(from.dtype, to.dtype) != nullptr || goes_through_floats(from.dtype, to.dtype);
  return is_tuned ? simd::active_name() : "plain";
}

void zero_tensor(const Tensor& tensor) {
  if (!tensor) return;
  parallel_for(tensor.bytes(), 8 * kGrain, [&](int64_t begin, int64_t end) {
    std::memset(tensor.as<char>() + begin, 0, end - begin);
  });
}

}  // namespace opperf
#endif
