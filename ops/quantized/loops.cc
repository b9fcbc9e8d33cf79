#include "ops/common/simd.h"
#include "ops/quantized/codes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantized/loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using quantized::kNibbleBias;

/// Sizes order as their bits do, with NaN on top.
HWY_FLATTEN float largest_size(const float* x, int64_t count) {
  auto top = hn::Zero(IntTag());
  for_each_vector(0, count, [&](int64_t i, auto lanes) HWY_ATTR {
    top = hn::Max(top, hn::BitCast(IntTag(), abs(lanes.read(x + i)).raw));
  });
  return same_bits<float>(hn::GetLane(hn::MaxOfLanes(IntTag(), top)));
}

HWY_FLATTEN void encode_run(const float* x, int64_t count, float scale, quantized::CodeRange range,
                            float* codes) {
  for_each_vector(0, count, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.write(range.encode(lanes.read(x + i), Vec(scale)), codes + i);
  });
}

HWY_FLATTEN void scale_run(float* x, int64_t count, float scale, float zero) {
  for_each_vector(0, count, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.write(mul_add(lanes.read(x + i), Vec(scale), Vec(zero)), x + i);
  });
}

// The compiler vectorises these two.

void pack_nibbles(const float* __restrict codes, int64_t pairs, uint8_t* __restrict bytes) {
  for (int64_t i = 0; i < pairs; ++i) {
    bytes[i] = static_cast<uint8_t>(
        static_cast<int>(codes[2 * i] + 16 * codes[2 * i + 1] + 17 * kNibbleBias));
  }
}

void unpack_nibbles(const uint8_t* __restrict bytes, int64_t pairs, float* __restrict codes) {
  for (int64_t i = 0; i < pairs; ++i) {
    const int pair = bytes[i];
    codes[2 * i] = static_cast<float>((pair & 15) - kNibbleBias);
    codes[2 * i + 1] = static_cast<float>((pair >> 4) - kNibbleBias);
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

quantized::Loops quantized::active_loops() {
  return {OPPERF_SIMD(largest_size), OPPERF_SIMD(encode_run), OPPERF_SIMD(scale_run),
          OPPERF_SIMD(pack_nibbles), OPPERF_SIMD(unpack_nibbles)};
}

}  // namespace opperf
#endif
