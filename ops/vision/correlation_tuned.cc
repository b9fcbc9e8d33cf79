// Both images are staged with their padding, so that a displacement is a constant offset. Each
// displacement has a map of the same size, with the sum over the channels at each pixel of data1;
// an output is a patch of that map, added up. The backward pass goes the other way, through maps
// that are 0 wherever no patch reaches.
#include <algorithm>
#include <cmath>

#include "ops/common/simd.h"
#include "ops/common/window_runs.h"
#include "ops/vision/correlation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/vision/correlation_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/lanes-inl.h"

#ifndef OPPERF_CORRELATION_ROW
#define OPPERF_CORRELATION_ROW
namespace opperf::vision {

/// One row of staged images and maps. Whole vectors may be read past its end.
struct CorrelationRow {
  const float* first;
  const float* second;
  float* maps;
  int64_t width;
  int64_t plane;  ///< from one channel or map to the next
  int64_t channels;
  std::span<const int64_t> offsets;  ///< of each displacement
  bool multiplies;
};

}  // namespace opperf::vision
#endif

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using vision::CorrelationRow;

/// The sums that share each load. At the end of a range the last one is repeated.
constexpr int64_t kWays = 4;
using Sums = std::array<Vec, kWays>;

}  // namespace

HWY_FLATTEN void compare_row(CorrelationRow row) {
  const int64_t count = std::ssize(row.offsets);
  for (int64_t i = 0; i < row.width; i += kLanes) {
    const FirstLanes lanes{static_cast<size_t>(std::min(kLanes, row.width - i))};
    for (int64_t d = 0; d < count; d += kWays) {
      const float* seconds[kWays];
      for (int64_t k = 0; k < kWays; ++k) {
        seconds[k] = row.second + i + row.offsets[std::min(d + k, count - 1)];
      }
      Sums sums = {Vec(0), Vec(0), Vec(0), Vec(0)};
      for (int64_t at = 0; at < row.channels * row.plane; at += row.plane) {
        const Vec a = load(row.first + i + at);
        for (int64_t k = 0; k < kWays; ++k) {
          const Vec b = load(seconds[k] + at);
          sums[k] = row.multiplies ? mul_add(a, b, sums[k]) : sums[k] + abs(a - b);
        }
      }
      for (int64_t k = 0; k < kWays; ++k) {
        if (d + k < count) lanes.write(sums[k], row.maps + (d + k) * row.plane + i);
      }
    }
  }
}

/// Writes a row of each channel of one input's gradient, whose planes are `pixels` apart.
HWY_FLATTEN void differentiate_row(CorrelationRow row, bool of_first, float* out, int64_t pixels) {
  const float* const own = of_first ? row.first : row.second;
  const float* const other = of_first ? row.second : row.first;
  for (int64_t i = 0; i < row.width; i += kLanes) {
    const FirstLanes lanes{static_cast<size_t>(std::min(kLanes, row.width - i))};
    for (int64_t c = 0; c < row.channels; c += kWays) {
      int64_t starts[kWays];
      for (int64_t k = 0; k < kWays; ++k)
        starts[k] = std::min(c + k, row.channels - 1) * row.plane + i;
      Sums sums = {Vec(0), Vec(0), Vec(0), Vec(0)};
      const float* map = row.maps + i;
      for (const int64_t offset : row.offsets) {
        const Vec g = load(of_first ? map : map - offset);
        const float* const moved = of_first ? other + offset : other - offset;
        for (int64_t k = 0; k < kWays; ++k) {
          const Vec theirs = load(moved + starts[k]);
          if (row.multiplies) {
            sums[k] = mul_add(g, theirs, sums[k]);
          } else {
            const Vec mine = load(own + starts[k]);
            sums[k] = sums[k] + select(of_first ? mine >= theirs : mine > theirs, g, -g);
          }
        }
        map += row.plane;
      }
      for (int64_t k = 0; k < kWays; ++k) {
        if (c + k < row.channels) lanes.write(sums[k], out + (c + k) * pixels + i);
      }
    }
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::vision {
namespace {

/// The memory for one image at a time. Its loops are parallel unless the images are.
class Correlator {
 public:
  explicit Correlator(Call& call)
      : call_(call),
        p_(call.params<CorrelationParams>()),
        data_(call.in[0].shape),
        out_(call.out[0].shape),
        pitch_(data_[3] + 2 * p_.pad_size),
        // An odd number of cache lines keeps the channels in different sets of the cache.
        plane_((ceil_div((data_[2] + 2 * p_.pad_size) * pitch_, 16) | 1) * 16),
        margin_(p_.max_displacement * (pitch_ + 1) + 16),
        size_((2 * data_[1] + out_[1]) * plane_ + 2 * margin_),
        memory_(call.scratch<float>(size_)),
        offsets_(out_[1]) {
    for (int64_t d = 0; d < out_[1]; ++d) {
      offsets_[d] = p_.displacement(d / p_.steps()) * pitch_ + p_.displacement(d % p_.steps());
    }
  }

  void run(int64_t begin, int64_t end) const {
    // The forward pass reads only what it has written of the maps.
    std::fill_n(memory_, call_.is_backward ? size_ : maps() - memory_ + 16, 0.0F);
    for (int64_t image = begin; image < end; ++image) {
      stage(image);
      call_.is_backward ? backward(image) : forward(image);
    }
  }

 private:
  float* staged(int64_t plane) const { return memory_ + margin_ + plane * plane_; }
  float* maps() const { return staged(2 * data_[1]); }

  CorrelationRow row_at(int64_t y, int64_t x, int64_t width) const {
    const int64_t at = y * pitch_ + x;
    return {staged(0) + at, staged(data_[1]) + at, maps() + at, width, plane_, data_[1],
            offsets_,       p_.is_multiply};
  }

  void stage(int64_t image) const {
    parallel_for(2 * data_[1], grain_for(plane_), [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const float* from = call_.in[plane / data_[1]].as<float>() +
                            (image * data_[1] + plane % data_[1]) * data_.size(2, 4);
        for (int64_t y = 0; y < data_[2]; ++y) {
          std::copy_n(from + y * data_[3], data_[3],
                      staged(plane) + (y + p_.pad_size) * pitch_ + p_.pad_size);
        }
      }
    });
  }

  /// Moves values between the maps and the outputs of one image, or their gradients.
  void exchange(const Tensor& tensor, int64_t image) const {
    const Window patches{.axes = {WindowAxis{},
                                  {plane_ / pitch_, out_[2], p_.kernel_size, p_.stride1},
                                  {pitch_, out_[3], p_.kernel_size, p_.stride1}}};
    const auto share = static_cast<float>(p_.share(data_));
    const int64_t pixels = out_.size(2, 4);
    parallel_for(out_[1], grain_for(plane_), [&](int64_t begin, int64_t end) {
      for (int64_t d = begin; d < end; ++d) {
        float* const map = maps() + d * plane_;
        float* const outputs = tensor.as<float>() + (image * out_[1] + d) * pixels;
        call_.is_backward ? std::fill_n(map, plane_, 0.0F) : std::fill_n(outputs, pixels, 0.0F);
        for_each_run(patches, [&](const WindowRun& run) {
          float* const x = map + p_.max_displacement * (pitch_ + 1) + run.in;
          float* const y = outputs + run.out;
          if (call_.is_backward) {
            for_each_step(run.count, p_.stride1,
                          [=](int64_t i, int64_t j) { x[j] += y[i] * share; });
          } else {
            for_each_step(run.count, p_.stride1,
                          [=](int64_t i, int64_t j) { y[i] += x[j] * share; });
          }
        });
      }
    });
  }

  void forward(int64_t image) const {
    const int64_t height = (out_[2] - 1) * p_.stride1 + p_.kernel_size;
    const int64_t width = (out_[3] - 1) * p_.stride1 + p_.kernel_size;
    parallel_for(
        height, grain_for(width * data_[1] * out_[1] / 8), [&](int64_t begin, int64_t end) {
          for (int64_t y = begin; y < end; ++y) {
            if (y % p_.stride1 >= p_.kernel_size) continue;
            OPPERF_SIMD(compare_row)(row_at(y + p_.max_displacement, p_.max_displacement, width));
          }
        });
    exchange(call_.out[0], image);
  }

  void backward(int64_t image) const {
    exchange(call_.out_grad[0], image);
    const auto loop = OPPERF_SIMD(differentiate_row);
    const int64_t grain = grain_for(data_[3] * data_[1] * out_[1] / 8);
    parallel_for(data_[2], grain, [&](int64_t begin, int64_t end) {
      for (int64_t y = begin; y < end; ++y) {
        for (const int input : {0, 1}) {
          if (!call_.in_grad[input]) continue;
          loop(row_at(y + p_.pad_size, p_.pad_size, data_[3]), input == 0,
               call_.in_grad[input].as<float>() + image * data_.size(1, 4) + y * data_[3],
               data_.size(2, 4));
        }
      }
    });
  }

  const Call& call_;
  const CorrelationParams& p_;
  const Shape& data_;
  const Shape& out_;
  int64_t pitch_;
  int64_t plane_;
  int64_t margin_;
  int64_t size_;
  float* memory_;
  std::vector<int64_t> offsets_;
};

bool is_finite(const Tensor& tensor) {
  int misfits = 0;
  for (const float x : std::span(tensor.as<float>(), tensor.size()))
    misfits |= std::isfinite(x) ? 0 : 1;
  return misfits == 0;
}

}  // namespace

bool correlate_tuned(Call& call) {
  const auto& p = call.params<CorrelationParams>();
  const Shape& data = call.in[0].shape;
  // The maps are dense, which does not pay if most of them is skipped or padding.
  const int64_t padded = (data[2] + 2 * p.pad_size) * (data[3] + 2 * p.pad_size);
  if (padded > 64 * call.out[0].shape.size(2, 4) + 4096) return false;
  // The zeros of the maps must not meet an infinity, nor NaN be compared from the other side.
  if (call.is_backward &&
      !(is_finite(call.in[0]) && is_finite(call.in[1]) && is_finite(call.out_grad[0])))
    return false;
  const int parts = data[0] < thread_count() ? 1 : part_count(data[0], grain_for(padded * data[1]));
  std::vector<Correlator> correlators;
  correlators.reserve(parts);
  for (int part = 0; part < parts; ++part) correlators.emplace_back(call);
  parallel_parts(data[0], parts,
                 [&](int part, int64_t begin, int64_t end) { correlators[part].run(begin, end); });
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf::vision
#endif
