#include "ops/vision/interleave.h"

#include <algorithm>
#include <cstring>

namespace opperf::vision {
namespace {

/// Every target has vectors of this size.
using Four = float __attribute__((vector_size(16)));

/// Transposes a 4 by 4 tile, of which `reads` rows are read and `writes` are written.
inline void transpose(const float* from, int64_t from_pitch, int64_t reads, float* to,
                      int64_t to_pitch, int64_t writes) {
  const auto read = [&](int64_t i) {
    Four row = {};
    if (i < reads) std::memcpy(&row, from + i * from_pitch, sizeof(row));
    return row;
  };
  const auto write = [&](int64_t i, Four row) {
    if (i < writes) std::memcpy(to + i * to_pitch, &row, sizeof(row));
  };
  const auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
  const Four rows[] = {read(0), read(1), read(2), read(3)};
  write(0, low(low(rows[0], rows[2]), low(rows[1], rows[3])));
  write(1, high(low(rows[0], rows[2]), low(rows[1], rows[3])));
  write(2, low(high(rows[0], rows[2]), high(rows[1], rows[3])));
  write(3, high(high(rows[0], rows[2]), high(rows[1], rows[3])));
}

}  // namespace

void ChannelBlock::interleave(const float* planes, int64_t pixels, float* vectors) const {
  const auto [count, step, width] = *this;
  const int64_t tiled = width % 4 == 0 ? pixels / 4 * 4 : 0;
  for (int64_t c = 0; c < width; c += 4) {
    const float* from = planes + std::min(c, count - 1) * step;
    for (int64_t i = 0; i < tiled; i += 4) {
      transpose(from + i, step, count - c, vectors + i * width + c, width, 4);
    }
  }
  for (int64_t i = tiled; i < pixels; ++i) {
    for (int64_t c = 0; c < width; ++c)
      vectors[i * width + c] = c < count ? planes[c * step + i] : 0;
  }
}

void ChannelBlock::deinterleave(const float* vectors, int64_t pixels, float* planes) const {
  const auto [count, step, width] = *this;
  const int64_t tiled = width % 4 == 0 ? pixels / 4 * 4 : 0;
  for (int64_t c = 0; c < count; c += 4) {
    for (int64_t i = 0; i < tiled; i += 4) {
      transpose(vectors + i * width + c, width, 4, planes + c * step + i, step, count - c);
    }
  }
  for (int64_t i = tiled; i < pixels; ++i) {
    for (int64_t c = 0; c < count; ++c) planes[c * step + i] = vectors[i * width + c];
  }
}

}  // namespace opperf::vision
