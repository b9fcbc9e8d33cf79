// The definition of convolution. For each image and group, output = weight * columns, where a
// column holds the inputs of one window.
#include <algorithm>

#include "ops/common/blas.h"
#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/conv/convolution.h"

namespace opperf {
namespace {

using blas::Matrix;

/// The elements of the columns that are unfolded at a time.
constexpr int64_t kTileSize = int64_t{1} << 17;

/// A range of the output pixels of one image and group.
struct Tile {
  int64_t image;
  int64_t group;
  int64_t first;
  int64_t count;
};

/// Channels by pixels, for one image.
template <class T>
Matrix<T> image_of(const Window& window, const Tensor& tensor, int64_t image, int64_t channels,
                   int64_t pixels) {
  T* data = tensor.as<T>() + image * channels * pixels;
  return window.channels_last ? Matrix<T>{data, 1, channels} : Matrix<T>{data, pixels, 1};
}

class Unfolding {
 public:
  explicit Unfolding(const Convolution& convolution)
      : c_(convolution),
        window_(convolution.window),
        rows_(convolution.filter_size()),
        width_(std::min(window_.out_pixels(), std::max<int64_t>(kTileSize / rows_, 16))),
        tiles_(ceil_div(window_.out_pixels(), width_)) {}

  /// Adds to the output.
  void forward(Call& call) const {
    const int64_t items = window_.batch * c_.groups * tiles_;
    const int parts = part_count(items, grain_for(rows_ * width_));
    double* const scratch = call.scratch<double>(parts * rows_ * width_);
    parallel_parts(items, parts, [&](int part, int64_t begin, int64_t end) {
      double* const columns = scratch + part * rows_ * width_;
      for (int64_t item = begin; item < end; ++item) {
        const Tile tile = tile_at(item / tiles_, item % tiles_);
        unfold(call.in[0], tile, columns);
        blas::gemm<double>(c_.group_filters(), tile.count, rows_,
                           filters<const double>(call.in[1], tile), {columns, width_, 1},
                           outputs<double>(call.out[0], tile), true);
      }
    });
  }

  /// Adds to the gradients of data and weight. Each thread has its own sums for the weight.
  void backward(Call& call) const {
    const Tensor& data_grad = call.in_grad[0];
    const Tensor& weight_grad = call.in_grad[1];
    const int64_t items = window_.batch * c_.groups;
    const int parts = part_count(items, grain_for(rows_ * width_));
    double* const scratch = call.scratch<double>(parts * rows_ * width_);
    std::vector<Tensor> sums(parts, weight_grad);
    for (int part = 1; part < parts && weight_grad; ++part) {
      sums[part] = call.scratch(weight_grad);
      zero_tensor(sums[part]);
    }
    parallel_parts(items, parts, [&](int part, int64_t begin, int64_t end) {
      double* const columns = scratch + part * rows_ * width_;
      for (int64_t item = begin * tiles_; item < end * tiles_; ++item) {
        const Tile tile = tile_at(item / tiles_, item % tiles_);
        const auto out_grad = outputs<const double>(call.out_grad[0], tile);
        if (weight_grad) {
          unfold(call.in[0], tile, columns);
          blas::gemm<double>(c_.group_filters(), rows_, tile.count, out_grad, {columns, 1, width_},
                             filters<double>(sums[part], tile), true);
        }
        if (data_grad) {
          blas::gemm<double>(rows_, tile.count, c_.group_filters(),
                             filters<const double>(call.in[1], tile).transposed(), out_grad,
                             {columns, width_, 1}, false);
          for_each_pair(data_grad, tile, columns, [](double& x, double& column) { x += column; });
        }
      }
    });
    for (int part = 1; part < parts && weight_grad; ++part) {
      double* const total = weight_grad.as<double>();
      std::transform(total, total + weight_grad.size(), sums[part].as<double>(), total,
                     std::plus());
    }
  }

 private:
  Tile tile_at(int64_t image_and_group, int64_t index) const {
    const int64_t first = index * width_;
    return {image_and_group / c_.groups, image_and_group % c_.groups, first,
            std::min(width_, window_.out_pixels() - first)};
  }

  template <class T>
  Matrix<T> filters(const Tensor& weight, const Tile& tile) const {
    return Matrix<T>{weight.as<T>(), rows_, 1}.from(tile.group * c_.group_filters(), 0);
  }

  template <class T>
  Matrix<T> outputs(const Tensor& output, const Tile& tile) const {
    return image_of<T>(window_, output, tile.image, c_.filters, window_.out_pixels())
        .from(tile.group * c_.group_filters(), tile.first);
  }

  void unfold(const Tensor& data, const Tile& tile, double* columns) const {
    std::fill_n(columns, rows_ * width_, 0.0);
    for_each_pair(data, tile, columns, [](double& x, double& column) { column = x; });
  }

  /// Calls `visit` with each element of the columns that is not padding, after its input element.
  template <class Visit>
  void for_each_pair(const Tensor& data, const Tile& tile, double* columns,
                     const Visit& visit) const {
    const auto& [depth, height, width] = window_.axes;
    const int64_t channels = c_.group_channels();
    const Matrix<double> image =
        image_of<double>(window_, data, tile.image, window_.channels, window_.in_pixels())
            .from(tile.group * channels, 0);
    for (int64_t row = 0; row < rows_; ++row) {
      // Rows follow the order of a filter's weights.
      const int64_t channel = window_.channels_last ? row % channels : row / window_.taps();
      const int64_t tap = window_.channels_last ? row / channels : row % window_.taps();
      const int64_t tap_z = tap / width.kernel / height.kernel * depth.dilate;
      const int64_t tap_y = tap / width.kernel % height.kernel * height.dilate;
      const int64_t tap_x = tap % width.kernel * width.dilate;
      for (int64_t done = 0, run = 0; done < tile.count; done += run) {
        const int64_t line = (tile.first + done) / width.out;
        const int64_t first = (tile.first + done) % width.out;
        run = std::min(width.out - first, tile.count - done);
        const int64_t z = depth.start(line / height.out) + tap_z;
        const int64_t y = height.start(line % height.out) + tap_y;
        if (z < 0 || z >= depth.in || y < 0 || y >= height.in) continue;
        double* const from = image.from(channel, (z * height.in + y) * width.in).data;
        double* const to = columns + row * width_ + done;
        for (int64_t i = 0, x = width.start(first) + tap_x; i < run; ++i, x += width.stride) {
          if (x >= 0 && x < width.in) visit(from[x * image.column_stride], to[i]);
        }
      }
    }
  }

  const Convolution& c_;
  const Window& window_;
  int64_t rows_;
  int64_t width_;
  int64_t tiles_;
};

/// Calls `visit(element, filter)` for each element of an output.
template <class Visit>
void for_each_output(const Convolution& c, const Tensor& output, const Visit& visit) {
  const int64_t inner = c.window.channels_last ? 1 : c.window.out_pixels();
  double* next = output.as<double>();
  for (int64_t left = output.size() / inner; left > 0; left -= c.filters) {
    for (int64_t filter = 0; filter < c.filters; ++filter) {
      for (int64_t i = 0; i < inner; ++i) visit(*next++, filter);
    }
  }
}

}  // namespace

void convolve_plain(Call& call, const Convolution& c) {
  const bool has_terms = call.in[0].size() > 0;
  if (!call.is_backward) {
    const double* bias = c.has_bias ? call.in[2].as<double>() : nullptr;
    for_each_output(c, call.out[0],
                    [&](double& y, int64_t filter) { y = bias != nullptr ? bias[filter] : 0; });
    if (has_terms) Unfolding(c).forward(call);
    return;
  }
  for (const Tensor& gradient : call.in_grad) zero_tensor(gradient);
  if (c.has_bias && call.in_grad[2]) {
    double* sums = call.in_grad[2].as<double>();
    for_each_output(c, call.out_grad[0], [&](double dy, int64_t filter) { sums[filter] += dy; });
  }
  if (has_terms) Unfolding(c).backward(call);
}

}  // namespace opperf
