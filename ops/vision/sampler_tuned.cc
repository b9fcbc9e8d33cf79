// A block of channels is staged with its pixels as vectors, inside a frame of zeros that holds the
// cells on and beyond the edges.
#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/vision/interleave.h"
#include "ops/vision/sampler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/vision/sampler_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

#ifndef OPPERF_SAMPLER_LOOPS
#define OPPERF_SAMPLER_LOOPS
namespace opperf::vision {

/// Some points of one image, with a vector of outputs or their gradients for each.
struct SamplerStrip {
  const Cell* cells;
  int64_t count;
  int64_t pitch;  ///< the floats in a staged row
  float* vectors;
};

/// Staged images are given by their pixel (0, 0).
struct SamplerLoops {
  int64_t lanes;
  void (*interpolate)(SamplerStrip, const float* image);
  void (*scatter)(SamplerStrip, float* image_grad);
  void (*add_slopes)(SamplerStrip, const float* image, double* by_x, double* by_y);
};

}  // namespace opperf::vision
#endif

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using vision::Cell;
using vision::SamplerStrip;

template <class Tag>
struct Loops {
  using V = hn::Vec<Tag>;
  static constexpr int64_t kWidth = hn::MaxLanes(Tag());

  static HWY_INLINE V all(double value) { return hn::Set(Tag(), static_cast<float>(value)); }
  static HWY_INLINE V at(const float* from) { return hn::LoadU(Tag(), from); }
  static HWY_INLINE V mix(V first, V second, double weight) {
    return hn::MulAdd(first, all(1 - weight), hn::Mul(second, all(weight)));
  }
  static HWY_INLINE V mix_row(const float* left, const Cell& cell) {
    return mix(at(left), at(left + kWidth), cell.right);
  }

  static void interpolate(SamplerStrip strip, const float* image) {
    for (int64_t i = 0; i < strip.count; ++i) {
      const Cell cell = strip.cells[i];
      const float* top = image + cell.y * strip.pitch + cell.x * kWidth;
      hn::StoreU(mix(mix_row(top, cell), mix_row(top + strip.pitch, cell), cell.bottom), Tag(),
                 strip.vectors + i * kWidth);
    }
  }

  static HWY_INLINE void add_to_row(V g, const Cell& cell, float* left) {
    hn::StoreU(hn::MulAdd(g, all(1 - cell.right), at(left)), Tag(), left);
    hn::StoreU(hn::MulAdd(g, all(cell.right), at(left + kWidth)), Tag(), left + kWidth);
  }

  static void scatter(SamplerStrip strip, float* image_grad) {
    for (int64_t i = 0; i < strip.count; ++i) {
      const Cell cell = strip.cells[i];
      float* top = image_grad + cell.y * strip.pitch + cell.x * kWidth;
      const V g = at(strip.vectors + i * kWidth);
      add_to_row(hn::Mul(g, all(1 - cell.bottom)), cell, top);
      add_to_row(hn::Mul(g, all(cell.bottom)), cell, top + strip.pitch);
    }
  }

  static void add_slopes(SamplerStrip strip, const float* image, double* by_x, double* by_y) {
    for (int64_t i = 0; i < strip.count; ++i) {
      const Cell cell = strip.cells[i];
      const float* top = image + cell.y * strip.pitch + cell.x * kWidth;
      const float* bottom = top + strip.pitch;
      const V g = at(strip.vectors + i * kWidth);
      const V across = mix(hn::Sub(at(top + kWidth), at(top)),
                           hn::Sub(at(bottom + kWidth), at(bottom)), cell.bottom);
      const V down = hn::Sub(mix_row(bottom, cell), mix_row(top, cell));
      by_x[i] += hn::GetLane(hn::SumOfLanes(Tag(), hn::Mul(g, across)));
      by_y[i] += hn::GetLane(hn::SumOfLanes(Tag(), hn::Mul(g, down)));
    }
  }

  static vision::SamplerLoops table() { return {kWidth, interpolate, scatter, add_slopes}; }
};

}  // namespace

vision::SamplerLoops sampler_loops(int64_t channels) {
  if (channels > 4) return Loops<FloatTag>::table();
  return Loops<hn::CappedTag<float, 4>>::table();
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::vision {
namespace {

/// The points whose vectors stay in the first-level cache.
constexpr int64_t kStrip = 256;

/// The work and the memory of one thread.
class Sampler {
 public:
  Sampler(Call& call, const Points& points, const SamplerLoops& loops)
      : call_(call),
        points_(points),
        loops_(loops),
        data_(call.in[0].shape),
        pitch_((data_[3] + 3) * loops.lanes),
        size_((data_[2] + 3) * pitch_),
        origin_(-Cell::kFar * (pitch_ + loops.lanes)),
        staged_(call.scratch<float>(size_)),
        staged_grad_(call.is_backward && call.in_grad[0] ? call.scratch<float>(size_) : nullptr),
        vectors_(call.scratch<float>(kStrip * loops.lanes)),
        cells_(call.scratch<Cell>(points.count())),
        slopes_(call.scratch<double>(2 * points.count())) {}

  /// Serves these blocks of channels, which are counted through all images.
  void run(int64_t begin, int64_t end) const {
    const int64_t blocks = ceil_div(data_[1], loops_.lanes);
    const bool wants_slopes = call_.is_backward && call_.in_grad[1];
    std::fill_n(staged_, size_, 0.0F);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / blocks;
      const int64_t first = item % blocks * loops_.lanes;
      if (first == 0 || item == begin) points_.find_cells(image, slopes_, cells_);
      if (first == 0 && wants_slopes) std::fill_n(slopes_, 2 * points_.count(), 0.0);
      const int64_t plane = image * data_[1] + first;
      const int64_t channels = std::min(loops_.lanes, data_[1] - first);
      call_.is_backward ? backward(plane, channels) : forward(plane, channels);
      if (wants_slopes && first + channels == data_[1]) points_.store_gradient(image, slopes_);
    }
  }

 private:
  void stage(int64_t plane, int64_t channels) const {
    const ChannelBlock block{channels, data_.size(2, 4), loops_.lanes};
    for (int64_t y = 0; y < data_[2]; ++y) {
      block.interleave(call_.in[0].as<float>() + plane * block.pitch + y * data_[3], data_[3],
                       staged_ + origin_ + y * pitch_);
    }
  }

  SamplerStrip strip_at(int64_t start) const {
    return {cells_ + start, std::min(kStrip, points_.count() - start), pitch_, vectors_};
  }

  void forward(int64_t plane, int64_t channels) const {
    stage(plane, channels);
    const ChannelBlock outputs{channels, points_.count(), loops_.lanes};
    for (int64_t start = 0; start < points_.count(); start += kStrip) {
      const SamplerStrip strip = strip_at(start);
      loops_.interpolate(strip, staged_ + origin_);
      outputs.deinterleave(vectors_, strip.count,
                           call_.out[0].as<float>() + plane * outputs.pitch + start);
    }
  }

  void backward(int64_t plane, int64_t channels) const {
    if (call_.in_grad[1]) stage(plane, channels);
    if (staged_grad_ != nullptr) std::fill_n(staged_grad_, size_, 0.0F);
    const int64_t count = points_.count();
    for (int64_t start = 0; start < count; start += kStrip) {
      const SamplerStrip strip = strip_at(start);
      ChannelBlock{channels, count, loops_.lanes}.interleave(
          call_.out_grad[0].as<float>() + plane * count + start, strip.count, vectors_);
      if (staged_grad_ != nullptr) loops_.scatter(strip, staged_grad_ + origin_);
      if (!call_.in_grad[1]) continue;
      loops_.add_slopes(strip, staged_ + origin_, slopes_ + start, slopes_ + count + start);
    }
    const ChannelBlock block{channels, data_.size(2, 4), loops_.lanes};
    for (int64_t y = 0; staged_grad_ != nullptr && y < data_[2]; ++y) {
      block.deinterleave(staged_grad_ + origin_ + y * pitch_, data_[3],
                         call_.in_grad[0].as<float>() + plane * block.pitch + y * data_[3]);
    }
  }

  const Call& call_;
  const Points& points_;
  SamplerLoops loops_;
  const Shape& data_;
  int64_t pitch_;
  int64_t size_;
  int64_t origin_;
  float* staged_;
  float* staged_grad_;
  float* vectors_;
  Cell* cells_;
  double* slopes_;
};

}  // namespace

void sample_tuned(Call& call, const Points& points) {
  const Shape& data = call.in[0].shape;
  const SamplerLoops loops = OPPERF_SIMD(sampler_loops)(data[1]);
  const int64_t blocks = ceil_div(data[1], loops.lanes);
  // The grid's gradient is a sum over the channels, so there one thread takes a whole image.
  const int64_t together = call.is_backward && call.in_grad[1] ? blocks : 1;
  const int64_t items = data[0] * blocks / together;
  const int parts = part_count(items, grain_for(together * loops.lanes * points.count()));
  std::vector<Sampler> samplers;
  samplers.reserve(parts);
  for (int part = 0; part < parts; ++part) samplers.emplace_back(call, points, loops);
  parallel_parts(items, parts, [&](int part, int64_t begin, int64_t end) {
    samplers[part].run(begin * together, end * together);
  });
  call.impl = simd::active_name();
}

}  // namespace opperf::vision
#endif
