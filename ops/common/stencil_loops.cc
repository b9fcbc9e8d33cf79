#include "ops/common/stencil_loops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/stencil_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using Geometry = Stencil::Geometry;
constexpr double kLowest = -std::numeric_limits<double>::infinity();

/// Enough independent vectors to hide the latency of a chain of taps.
constexpr int64_t kWays = 4;
constexpr int64_t kStep = kWays * kLanes;
static_assert(Stencil::kBlock % kStep == 0);
using Block = std::array<Vec, kWays>;

HWY_INLINE Block block_of(double value) { return {Vec(value), Vec(value), Vec(value), Vec(value)}; }

HWY_INLINE Block load_block(const float* from) {
  return {load(from), load(from + kLanes), load(from + 2 * kLanes), load(from + 3 * kLanes)};
}

HWY_INLINE void store_block(const Block& block, float* to) {
  for (int64_t way = 0; way < kWays; ++way) store(block[way], to + way * kLanes);
}

HWY_INLINE void add_products(Block& sums, float weight, const float* from) {
  const Vec factor(hn::Set(FloatTag(), weight));
  for (int64_t way = 0; way < kWays; ++way) {
    sums[way] = mul_add(factor, load(from + way * kLanes), sums[way]);
  }
}

struct Copy {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, int64_t i) const {
    hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
  }
  HWY_INLINE void operator()(int64_t i) const { to[i] = from[i]; }
  const float* from;
  float* to;
};

struct Split {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, int64_t i) const {
    hn::Vec<Tag> first;
    hn::Vec<Tag> second;
    hn::LoadInterleaved2(tag, from + 2 * i, first, second);
    hn::StoreU(first, tag, even + i);
    hn::StoreU(second, tag, odd + i);
  }
  HWY_INLINE void operator()(int64_t i) const {
    even[i] = from[2 * i];
    odd[i] = from[2 * i + 1];
  }
  const float* from;
  float* even;
  float* odd;
};

struct Merge {
  template <class Tag>
  HWY_INLINE void operator()(Tag tag, int64_t i) const {
    hn::StoreInterleaved2(hn::LoadU(tag, even + i), hn::LoadU(tag, odd + i), tag, to + 2 * i);
  }
  HWY_INLINE void operator()(int64_t i) const {
    to[2 * i] = even[i];
    to[2 * i + 1] = odd[i];
  }
  const float* even;
  const float* odd;
  float* to;
};

/// Moves exactly `count` items with the widest vector that fits; the last one overlaps.
template <int64_t kWidth = kLanes, class Move>
HWY_INLINE void move_row(int64_t count, Move move) {
  if constexpr (kWidth >= 4) {
    if (count < kWidth) return move_row<kWidth / 2>(count, move);
    const hn::CappedTag<float, kWidth> tag;
    for (int64_t i = 0; i < count - kWidth; i += kWidth) move(tag, i);
    move(tag, count - kWidth);
  } else {
    for (int64_t i = 0; i < count; ++i) move(i);
  }
}

/// Where element x of an input row is staged, from the start of that row.
HWY_INLINE int64_t staged_column(const Geometry& g, int64_t x) {
  const WindowAxis& axis = g.window.axes[2];
  return (x + axis.pad) % axis.stride * g.phase_size + (x + axis.pad) / axis.stride;
}

/// The first element of an input row that falls in this phase.
HWY_INLINE int64_t first_in_phase(const WindowAxis& axis, int64_t phase) {
  return (phase + axis.stride - axis.pad % axis.stride) % axis.stride;
}

void load_input(const Geometry& g, const float* plane, float* in) {
  const WindowAxis axis = g.window.axes[2];
  const int64_t count = g.used_width;
  const int64_t even = staged_column(g, 0);
  const int64_t odd = staged_column(g, 1);
  for (const int64_t row : g.in_rows) {
    const float* from = plane;
    plane += axis.in;
    if (row < 0) continue;
    float* to = in + row;
    if (axis.stride == 1) {
      move_row(count, Copy{from, to + even});
    } else if (axis.stride == 2 && g.width_phases == 2) {
      move_row(count / 2, Split{from, to + even, to + odd});
      if (count % 2 != 0) to[even + count / 2] = from[count - 1];
    } else {
      for (int64_t phase = 0; phase < g.width_phases; ++phase) {
        int64_t x = first_in_phase(axis, phase);
        for (int64_t i = staged_column(g, x); x < count; x += axis.stride) to[i++] = from[x];
      }
    }
  }
}

void store_input(const Geometry& g, const float* in, float* plane) {
  const WindowAxis axis = g.window.axes[2];
  const int64_t count = g.used_width;
  const int64_t even = staged_column(g, 0);
  const int64_t odd = staged_column(g, 1);
  const bool has_gaps = count < axis.in || g.width_phases < axis.stride;
  for (const int64_t row : g.in_rows) {
    float* to = plane;
    plane += axis.in;
    if (row < 0 || has_gaps) std::fill_n(to, axis.in, 0.0F);
    if (row < 0) continue;
    const float* from = in + row;
    if (axis.stride == 1) {
      move_row(count, Copy{from + even, to});
    } else if (axis.stride == 2 && g.width_phases == 2) {
      move_row(count / 2, Merge{from + even, from + odd, to});
      if (count % 2 != 0) to[count - 1] = from[even + count / 2];
    } else {
      for (int64_t phase = 0; phase < g.width_phases; ++phase) {
        int64_t x = first_in_phase(axis, phase);
        for (int64_t i = staged_column(g, x); x < count; x += axis.stride) to[x] = from[i++];
      }
    }
  }
}

void load_output(const Geometry& g, const float* plane, float* out) {
  const int64_t width = g.window.axes[2].out;
  for (const int64_t row : g.out_rows) {
    move_row(width, Copy{plane, out + row});
    plane += width;
  }
}

void store_output(const Geometry& g, const float* out, float* plane) {
  const int64_t width = g.window.axes[2].out;
  for (const int64_t row : g.out_rows) {
    move_row(width, Copy{out + row, plane});
    plane += width;
  }
}

void correlate(const Geometry& g, const float* in, const float* weights, const float* start,
               float* out) {
  const std::span offsets = g.offsets;
  for (int64_t i = 0, size = g.out_size; i < size; i += kStep) {
    Block sums = start != nullptr ? block_of(*start) : load_block(out + i);
    for (size_t tap = 0; tap < offsets.size(); ++tap) {
      add_products(sums, weights[tap], in + offsets[tap] + i);
    }
    store_block(sums, out + i);
  }
}

void spread(const Geometry& g, const float* out_grad, const float* weights, bool accumulate,
            float* in_grad) {
  const int64_t size = g.phase_size;
  for (const std::span taps : g.phases) {
    for (int64_t i = 0; i < size; i += kStep) {
      Block sums = accumulate ? load_block(in_grad + i) : block_of(0);
      for (const Stencil::Tap& tap : taps) {
        add_products(sums, weights[tap.index], out_grad + i - tap.shift);
      }
      store_block(sums, in_grad + i);
    }
    in_grad += size;
  }
}

/// The sum of a[i] * b[i] over the real outputs in [begin, end).
double exact_dot(const Geometry& g, const float* a, const float* b, int64_t begin, int64_t end) {
  double sum = 0;
  for (const int64_t row : g.out_rows) {
    const int64_t last = std::min(row + g.window.axes[2].out, end);
    for (int64_t i = std::max(row, begin); i < last; ++i) sum += static_cast<double>(a[i]) * b[i];
  }
  return sum;
}

void add_weight_gradient(const Geometry& g, const float* in, const float* out_grad, double* sums) {
  // A stretch stays in the first-level cache for all taps, and bounds the float32 sums' error.
  constexpr int64_t kStretch = 2048;
  for (int64_t begin = 0; begin < g.out_size; begin += kStretch) {
    const int64_t end = std::min(begin + kStretch, g.out_size);
    for (size_t tap = 0; tap < g.offsets.size(); ++tap) {
      const float* x = in + g.offsets[tap];
      Block parts = block_of(0);
      for (int64_t i = begin; i < end; i += kStep) {
        for (int64_t way = 0; way < kWays; ++way) {
          const int64_t at = i + way * kLanes;
          parts[way] = mul_add(load(x + at), load(out_grad + at), parts[way]);
        }
      }
      const Vec lanes = (parts[0] + parts[1]) + (parts[2] + parts[3]);
      const float sum = hn::GetLane(hn::SumOfLanes(FloatTag(), lanes.raw));
      // A NaN may come from the zero in a surplus column.
      sums[tap] += std::isnan(sum) ? exact_dot(g, x, out_grad, begin, end) : sum;
    }
  }
}

void scale(const Geometry& g, const float* factors, float* out) {
  for (int64_t i = 0, size = g.out_size; i < size; i += kLanes) {
    store(load(out + i) * load(factors + i), out + i);
  }
}

void maximum(const Geometry& g, const float* in, float* out) {
  const std::span offsets = g.offsets;
  for (int64_t i = 0, size = g.out_size; i < size; i += kStep) {
    Block best = block_of(kLowest);
    for (const int64_t offset : offsets) {
      for (int64_t way = 0; way < kWays; ++way) {
        const Vec x = load(in + offset + i + way * kLanes);
        best[way] = if_larger(x, best[way]);
      }
    }
    store_block(best, out + i);
  }
}

/// Writes the index of each window's winning tap, or -1.
void find_winners(const Geometry& g, const float* in, float* winners) {
  const std::span offsets = g.offsets;
  for (int64_t i = 0, size = g.out_size; i < size; i += kStep) {
    Block best = block_of(kLowest);
    Block winner = block_of(-1);
    Vec index(0);
    for (const int64_t offset : offsets) {
      for (int64_t way = 0; way < kWays; ++way) {
        const Vec x = load(in + offset + i + way * kLanes);
        winner[way] = select(x > best[way], index, winner[way]);
        best[way] = if_larger(x, best[way]);
      }
      index = index + Vec(1);
    }
    store_block(winner, winners + i);
  }
}

void spread_to_maximum(const Geometry& g, const float* in, const float* out_grad, float* winners,
                       float* in_grad) {
  find_winners(g, in, winners);
  const int64_t size = g.phase_size;
  for (const std::span taps : g.phases) {
    for (int64_t i = 0; i < size; i += kStep) {
      Block sums = block_of(0);
      for (const Stencil::Tap& tap : taps) {
        const Vec index(hn::Set(FloatTag(), static_cast<float>(tap.index)));
        for (int64_t way = 0; way < kWays; ++way) {
          const int64_t at = i + way * kLanes - tap.shift;
          sums[way] = sums[way] + zero_unless(load(winners + at) == index, load(out_grad + at));
        }
      }
      store_block(sums, in_grad + i);
    }
    in_grad += size;
  }
}

}  // namespace

const StencilLoops& own_stencil_loops() {
  static constexpr StencilLoops kLoops = {
      load_input, store_input,         load_output, store_output, correlate,
      spread,     add_weight_gradient, scale,       maximum,      spread_to_maximum};
  return kLoops;
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

const StencilLoops& stencil_loops() { return OPPERF_SIMD(own_stencil_loops)(); }

}  // namespace opperf
#endif
