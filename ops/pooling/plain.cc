// The definition of pooling. Data is seen as (images, pixels, channels), where a channels-first
// batch is many images of one channel, so the inner loops run along adjacent channels.
#include <cmath>
#include <limits>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/pooling/pooling.h"

namespace opperf {
namespace {

/// The channels that are pooled together.
constexpr int64_t kGroup = 64;

/// The part of one window that lies inside the image.
struct Box {
  std::array<int64_t, 3> begin;
  std::array<int64_t, 3> end;
  double divisor = 1;
};

/// Pools some adjacent channels of one image: one if `kSingle`, which lets those loops vanish.
template <class T, bool kSingle>
class Group {
 public:
  Group(const Pooling& pooling, int64_t channels, int64_t count)
      : pooling_(pooling), channels_(channels), count_(count) {}

  void forward(const T* x, T* y) {
    for_each_window([&](const Box& box, int64_t out) {
      reduce(box, x);
      for (int64_t c = 0; c < count(); ++c) y[out + c] = static_cast<T>(values_[c]);
    });
  }

  /// Adds to `dx`.
  void backward(const T* x, const T* dy, T* dx) {
    for_each_window([&](const Box& box, int64_t out) {
      if (pooling_.type == PoolType::max) return give_to_maximum(box, x, dy + out, dx);
      if (pooling_.type == PoolType::lp) return give_by_power(box, x, dy + out, dx);
      for (int64_t c = 0; c < count(); ++c) values_[c] = dy[out + c] / box.divisor;
      for_each_pixel(box, [&](int64_t at) {
        for (int64_t c = 0; c < count(); ++c) dx[at + c] += static_cast<T>(values_[c]);
      });
    });
  }

 private:
  int64_t count() const { return kSingle ? 1 : count_; }

  template <class Visit>
  void for_each_window(const Visit& visit) const {
    const auto& axes = pooling_.window.axes;
    int64_t out = 0;
    std::array<int64_t, 3> at{};
    for (at[0] = 0; at[0] < axes[0].out; ++at[0]) {
      for (at[1] = 0; at[1] < axes[1].out; ++at[1]) {
        for (at[2] = 0; at[2] < axes[2].out; ++at[2], out += channels_) visit(box_at(at), out);
      }
    }
  }

  Box box_at(const std::array<int64_t, 3>& output) const {
    Box box{};
    for (size_t i = 0; i < 3; ++i) {
      const WindowAxis& axis = pooling_.window.axes[i];
      box.begin[i] = std::max<int64_t>(axis.start(output[i]), 0);
      box.end[i] = std::min(axis.start(output[i]) + axis.kernel, axis.in);
      if (pooling_.type == PoolType::avg) {
        box.divisor *= static_cast<double>(pooling_.count(axis, output[i]));
      }
    }
    return box;
  }

  template <class Visit>
  void for_each_pixel(const Box& box, const Visit& visit) const {
    const auto& axes = pooling_.window.axes;
    for (int64_t z = box.begin[0]; z < box.end[0]; ++z) {
      for (int64_t y = box.begin[1]; y < box.end[1]; ++y) {
        const int64_t row = (z * axes[1].in + y) * axes[2].in;
        for (int64_t x = box.begin[2]; x < box.end[2]; ++x) visit((row + x) * channels_);
      }
    }
  }

  template <class Combine>
  void fold(const Box& box, const T* x, double start, const Combine& combine) {
    std::fill_n(values_.begin(), count(), start);
    for_each_pixel(box, [&](int64_t at) {
      for (int64_t c = 0; c < count(); ++c) values_[c] = combine(values_[c], x[at + c]);
    });
  }

  void reduce(const Box& box, const T* x) {
    if (pooling_.type == PoolType::max) {
      fold(box, x, kLowest, [](double best, double v) { return v > best ? v : best; });
    } else if (pooling_.type == PoolType::lp) {
      const bool cubes = pooling_.power == 3;
      fold(box, x, 0, [&](double sum, double v) { return sum + v * v * (cubes ? v : 1); });
      for (int64_t c = 0; c < count(); ++c) {
        values_[c] = cubes ? std::cbrt(values_[c]) : std::sqrt(values_[c]);
      }
    } else {
      fold(box, x, 0, [](double sum, double v) { return sum + v; });
      for (int64_t c = 0; c < count(); ++c) values_[c] /= box.divisor;
    }
  }

  /// The first maximum wins; a window with nothing above -inf has no winner.
  void give_to_maximum(const Box& box, const T* x, const T* dy, T* dx) {
    std::fill_n(values_.begin(), count(), kLowest);
    std::fill_n(winners_.begin(), count(), -1);
    for_each_pixel(box, [&](int64_t at) {
      for (int64_t c = 0; c < count(); ++c) {
        const double value = x[at + c];
        // Arithmetic, since a branch here is mispredicted half of the time.
        winners_[c] += static_cast<int64_t>(value > values_[c]) * (at - winners_[c]);
        values_[c] = value > values_[c] ? value : values_[c];
      }
    });
    for (int64_t c = 0; c < count(); ++c) {
      if (winners_[c] >= 0) dx[winners_[c] + c] += dy[c];
    }
  }

  /// The slope is (x / y)^(p - 1), and 0 where y is 0.
  void give_by_power(const Box& box, const T* x, const T* dy, T* dx) {
    reduce(box, x);
    for_each_pixel(box, [&](int64_t at) {
      for (int64_t c = 0; c < count(); ++c) {
        if (values_[c] == 0) continue;
        const double ratio = x[at + c] / values_[c];
        dx[at + c] += static_cast<T>(dy[c] * ratio * (pooling_.power == 3 ? ratio : 1));
      }
    });
  }

  static constexpr double kLowest = -std::numeric_limits<double>::infinity();

  const Pooling& pooling_;
  int64_t channels_;
  int64_t count_;
  std::array<double, kSingle ? 1 : kGroup> values_{};
  std::array<int64_t, kSingle ? 1 : kGroup> winners_{};
};

template <class T, bool kSingle>
void pool(Call& call, const Pooling& pooling) {
  const Window& window = pooling.window;
  const int64_t channels = kSingle ? 1 : window.channels;
  const int64_t images = window.batch * window.channels / channels;
  const int64_t groups = ceil_div(channels, kGroup);
  if (call.is_backward) zero_tensor(call.in_grad[0]);
  const int64_t grain = grain_for(4 * window.in_pixels() * std::min(channels, kGroup));
  parallel_for(images * groups, grain, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % groups * kGroup;
      const int64_t in = item / groups * window.in_pixels() * channels + first;
      const int64_t out = item / groups * window.out_pixels() * channels + first;
      Group<T, kSingle> group(pooling, channels, std::min(kGroup, channels - first));
      const T* x = call.in[0] ? call.in[0].as<T>() + in : nullptr;
      if (call.is_backward) {
        group.backward(x, call.out_grad[0].as<T>() + out, call.in_grad[0].as<T>() + in);
      } else {
        group.forward(x, call.out[0].as<T>() + out);
      }
    }
  });
}

template <class T>
void pool_as(Call& call, const Pooling& pooling) {
  pooling.window.channels_last ? pool<T, false>(call, pooling) : pool<T, true>(call, pooling);
}

}  // namespace

void pool_plain(Call& call, const Pooling& pooling) {
  call.impl = "plain";
  (call.in[0].dtype == DType::float32 ? pool_as<float> : pool_as<double>)(call, pooling);
}

}  // namespace opperf
