#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/widen.h"
#include "ops/shape/declare.h"
#include "ops/shape/gpu_mover.h"
#include "ops/shape/tile_loops.h"

namespace opperf {
namespace {

struct PadParams {
  PadMode mode = PadMode::constant;
  Tuple pad_width;
  Scalar constant_value;

  static void describe(Fields<PadParams>& f) {
    f.choice(
         "mode", &PadParams::mode, {"constant", "edge", "reflect"},
         "Pad with constant_value, with the nearest element, or with the mirror image about it.")
        .required()
        .timed({"constant", "edge", "reflect"});
    f.add("pad_width", &PadParams::pad_width,
          "The widths before and after each axis. Those of the first two axes are 0.")
        .required()
        .at_least(0)
        .at_most(0x1p54)
        .timed({"(0,0,0,0,1,1,1,1)"});
    f.add("constant_value", &PadParams::constant_value, "The value for the constant mode.");
  }
};

PaddedAxis padded_axis(const PadParams& p, const Shape& data, int axis) {
  const size_t first = size_t{2} * axis;
  return {p.mode, data[axis], p.pad_width[first], p.pad_width[first + 1]};
}

std::vector<PaddedAxis> padded_axes(const Call& call) {
  std::vector<PaddedAxis> axes(call.in[0].shape.rank());
  for (int i = 0; i < std::ssize(axes); ++i)
    axes[i] = padded_axis(call.params<PadParams>(), call.in[0].shape, i);
  return axes;
}

void infer_pad(Inference& x) {
  const auto& p = x.params<PadParams>();
  x.require_rank(0, 4, 5);
  p.constant_value.require_held("constant_value", x.dtype());
  const Shape& data = x.shape(0);
  if (p.pad_width.size() != size_t{2} * data.rank()) {
    fail("pad_width is ", spelled(p.pad_width), ", but data ", data, " needs ", 2 * data.rank(),
         " widths");
  }
  Shape result;
  for (int i = 0; i < data.rank(); ++i) {
    const PaddedAxis axis = padded_axis(p, data, i);
    result.push_back(axis.padded());
    const int64_t width = std::max(axis.before, axis.after);
    if (width == 0) continue;
    if (i < 2) fail("pad_width is ", spelled(p.pad_width), ", but must start with four zeros");
    if (p.mode == PadMode::edge && axis.extent == 0)
      fail("axis ", i, " of data ", data, " has no edge");
    if (p.mode == PadMode::reflect && width >= axis.extent) {
      fail("a reflection of width ", width, " needs more elements than axis ", i, " of data ", data,
           " has");
    }
  }
  x.output(result);
}

/// The input position for an output position, both counted over the whole tensor.
int64_t source_of(const Call& call, const PadParams& p, int64_t position) {
  const Shape& data = call.in[0].shape;
  int64_t source = 0;
  int64_t stride = 1;
  for (int i = data.rank() - 1; i >= 0; --i) {
    const PaddedAxis axis = padded_axis(p, data, i);
    const int64_t index = axis.source(position % axis.padded());
    if (index == kOutside) return kOutside;
    source += index * stride;
    stride *= axis.extent;
    position /= axis.padded();
  }
  return source;
}

/// The tensor as a batch of volumes, which have depth 1 if it has four axes.
struct Volumes {
  explicit Volumes(const Call& call) {
    const auto& p = call.params<PadParams>();
    const Shape& data = call.in[0].shape;
    count = data[0] * data[1];
    depth = data.rank() == 5 ? padded_axis(p, data, 2) : PaddedAxis{p.mode};
    height = padded_axis(p, data, data.rank() - 2);
    width = padded_axis(p, data, data.rank() - 1);
  }

  int64_t count;
  PaddedAxis depth;
  PaddedAxis height;
  PaddedAxis width;
};

/// Calls `body(part, volume, z, y, row)` in parallel for each row of volumes of the given size.
template <class Body>
void for_each_row(int64_t count, int64_t depth, int64_t height, int64_t width, const Body& body) {
  const int64_t rows = count * depth * height;
  parallel_parts(rows, part_count(rows, grain_for(width)),
                 [&](int part, int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end;) {
                     const int64_t plane = row / height;
                     const int64_t volume = plane / depth;
                     const int64_t z = plane % depth;
                     for (int64_t y = row % height; y < height && row < end; ++y)
                       body(part, volume, z, y, row++);
                   }
                 });
}

/// Fills the ends of a row whose middle is written. They are a few elements, for which a vector
/// loop or memset would cost more to enter.
template <class T>
void pad_ends(const PaddedAxis x, T constant, T* row) {
  T* const first = row + x.before;
  T* const last = first + x.extent - 1;
  for (int64_t i = 1; i <= std::max(x.before, x.after); ++i) {
    const int64_t inward = x.mode == PadMode::reflect ? i : 0;
    if (i <= x.before) first[-i] = x.mode == PadMode::constant ? constant : first[inward];
    if (i <= x.after) last[i] = x.mode == PadMode::constant ? constant : last[-inward];
  }
}

template <class T>
void pad_rows(const Volumes& v, const T* in, T constant, T* out) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  constexpr int64_t kBandBytes = 8192;
  const PaddedAxis x = v.width;
  const int64_t width = x.padded();
  const int64_t height = v.height.padded();
  const int64_t most = ceil_div(kBandBytes, std::max<int64_t>(width, 1) * kSize);
  const auto copy_runs = tiles::loops_for(kSize).copy_runs;
  parallel_for(
      v.count * v.depth.padded() * height, grain_for(width), [&](int64_t row, int64_t end) {
        for (int64_t rows = 1; row < end; row += rows) {
          const int64_t plane = row / height;
          const int64_t inside = row % height - v.height.before;
          const int64_t z = v.depth.source(plane % v.depth.padded());
          const int64_t y = v.height.source(row % height);
          // A band of rows that follow each other in the input too
          rows = inside < 0
                     ? 1
                     : std::clamp<int64_t>(v.height.extent - inside, 1, std::min(most, end - row));
          T* to = out + row * width;
          if (z == kOutside || y == kOutside || x.extent == 0) {
            std::fill_n(to, rows * width, constant);
            continue;
          }
          const T* from =
              in +
              ((plane / v.depth.padded() * v.depth.extent + z) * v.height.extent + y) * x.extent;
          copy_runs({reinterpret_cast<const char*>(from),
                     reinterpret_cast<char*>(to + x.before),
                     {rows, x.extent * kSize, width * kSize},
                     {x.extent, kSize, kSize}});
          for (int64_t i = 0; i < rows; ++i) pad_ends(x, constant, to + i * width);
        }
      });
}

void forward(Call& call) {
  const auto& p = call.params<PadParams>();
  const Tensor& out = call.out[0];
  const Element constant(call, p.constant_value, out.dtype);
  if (const GpuMover* gpu = GpuMover::of(call))
    return gpu->pad(call, call.in[0], padded_axes(call), constant, out);
  call.impl = call.is_reference ? "plain" : "memcpy";
  visit_element_size(size_of(out.dtype), [&]<class T>(T) {
    const T* in = call.in[0].as<T>();
    if (!call.is_reference) return pad_rows(Volumes(call), in, constant.as<T>(), out.as<T>());
    for (int64_t i = 0, size = out.size(); i < size; ++i) {
      const int64_t source = source_of(call, p, i);
      out.as<T>()[i] = source == kOutside ? constant.as<T>() : in[source];
    }
  });
}

void plain_backward(Call& call) {
  const auto& p = call.params<PadParams>();
  auto* sums = call.in_grad[0].as<double>();
  std::fill_n(sums, call.in_grad[0].size(), 0.0);
  for (int64_t i = 0, size = call.out_grad[0].size(); i < size; ++i) {
    const int64_t source = source_of(call, p, i);
    if (source != kOutside) sums[source] += call.out_grad[0].as<double>()[i];
  }
}

/// The gradient of a row, from that of the padded row.
template <class T>
void fold_line(const PaddedAxis& x, const T* from, float* to) {
  std::copy_n(from + x.before, x.extent, to);
  const auto fold = [&](int64_t i) {
    double sum = 0;
    x.for_each_copy(i, [&](int64_t position) { sum += from[position]; });
    to[i] = static_cast<float>(sum);
  };
  const int64_t last = x.extent - 1;
  if (x.mode == PadMode::edge) {
    fold(0);
    return fold(last);
  }
  for (int64_t i = 1; i <= x.before; ++i) fold(i);
  for (int64_t i = 1; i <= x.after; ++i) fold(last - i);
}

/// Most rows have one copy, whose gradient is moved. The others add theirs up in float64.
bool tuned_backward(Call& call) {
  const Volumes v(call);
  const PaddedAxis x = v.width;
  const int64_t width = x.padded();
  const int64_t pitch = ceil_div(width, 8) * 8 + 8;  // no two threads share a cache line
  auto* const all_sums = call.scratch<double>(thread_count() * pitch);
  const auto fold_row = [&](int part, int64_t volume, int64_t z, int64_t y, int64_t row) {
    const auto padded_row = [&](int64_t out_z, int64_t out_y) {
      return call.out_grad[0].as<float>() +
             ((volume * v.depth.padded() + out_z) * v.height.padded() + out_y) * width;
    };
    float* to = call.in_grad[0].as<float>() + row * x.extent;
    if (v.depth.count_copies(z) == 1 && v.height.count_copies(y) == 1)
      return fold_line(x, padded_row(z + v.depth.before, y + v.height.before), to);
    double* const sums = all_sums + part * pitch;
    std::fill_n(sums, width, 0.0);
    v.depth.for_each_copy(z, [&](int64_t out_z) {
      v.height.for_each_copy(y, [&](int64_t out_y) {
        std::transform(sums, sums + width, padded_row(out_z, out_y), sums, std::plus());
      });
    });
    fold_line(x, sums, to);
  };
  for_each_row(v.count, v.depth.extent, v.height.extent, x.extent, fold_row);
  call.impl = "memcpy";
  return true;
}

void backward(Call& call) {
  const auto& p = call.params<PadParams>();
  if (p.mode != PadMode::constant || call.is_reference) {
    if (const GpuMover* gpu = GpuMover::of(call))
      return gpu->fold(call, call.out_grad[0], padded_axes(call), call.in_grad[0]);
    return cpu_kernel({plain_backward, tuned_backward})(call);
  }
  View inside(call.out_grad[0]);
  for (int i = 0; i < inside.rank; ++i) {
    const PaddedAxis axis = padded_axis(p, call.in[0].shape, i);
    inside = inside.narrowed(i, axis.before, axis.extent);
  }
  copy_view(call, inside, View(call.in_grad[0]));
}

double backward_flops(const Plan& plan) {
  const bool adds = plan.params.as<PadParams>().mode != PadMode::constant;
  return adds ? static_cast<double>(plan.out[0].size() - plan.in[0].size()) : 0;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      moving_op("pad", "Adds a border to each image or volume in a batch.")
          .alias("Pad")
          .params<PadParams>()
          .shape_class("image")
          .infer(infer_pad)
          .kernel(forward)
          .gradient(
              {.kernel = backward, .flops = backward_flops, .accuracy = Accuracy::linear(16)}));
}

}  // namespace opperf
