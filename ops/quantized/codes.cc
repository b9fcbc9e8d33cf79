#include "ops/quantized/codes.h"

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/indexing/indices.h"

namespace opperf::quantized {
namespace {

/// Decodes at most `kBlock` values. With doubles it is the reference.
template <class T>
void decode_block(const Codes& q, const Loops& loops, int64_t first, int64_t count, T* values) {
  if (!q.has_nibbles()) {
    convert_fast(q.codes.address(first), q.codes.dtype, values, kDTypeOf<T>, count);
  } else if constexpr (std::is_same_v<T, float>) {
    loops.unpack_nibbles(q.codes.as<uint8_t>() + first / 2, count / 2, values);
  } else {
    for (int64_t i = 0; i < count; ++i) values[i] = nibble_at(q.codes.as<uint8_t>(), first + i);
  }
  if (!q.scales) return;
  const int64_t first_run = first / q.run;
  const int64_t runs = (first + count - 1) / q.run + 1 - first_run;
  T room[2][kBlock];
  const T* scales = read_as(q.scales, first_run, runs, room[0]);
  const T* zeros = q.zeros ? read_as(q.zeros, first_run, runs, room[1]) : nullptr;
  for_each_line(first, first + count, q.run, [&](int64_t run, int64_t begin, int64_t end) {
    const T scale = scales[run - first_run];
    const T zero = zeros != nullptr ? zeros[run - first_run] : T(-0.0);
    if constexpr (std::is_same_v<T, float>) {
      loops.scale(values + (begin - first), end - begin, scale, zero);
    } else {
      for (int64_t i = begin - first; i < end - first; ++i) values[i] = values[i] * scale + zero;
    }
  });
}

template <class T>
void decode_as(const Codes& codes, int64_t first, const Tensor& values) {
  const Loops loops = active_loops();
  const int64_t size = values.size();
  parallel_for(ceil_div(size, kBlock), grain_for(kBlock), [&](int64_t begin, int64_t end) {
    alignas(64) T room[kBlock];
    for (int64_t at = begin * kBlock; at < end * kBlock; at += kBlock) {
      const int64_t count = std::min(kBlock, size - at);
      T* block = place_for(values, at, room);
      decode_block(codes, loops, first + at, count, block);
      write_as(block, values, at, count);
    }
  });
}

}  // namespace

void decode(const Codes& codes, int64_t first, const Tensor& values) {
  (values.dtype == DType::float64 ? decode_as<double> : decode_as<float>)(codes, first, values);
}

}  // namespace opperf::quantized
