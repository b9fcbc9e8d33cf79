#include "ops/common/stencil.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/stencil_loops.h"

namespace opperf {
namespace {

constexpr double kMaxTaps = 4096;
/// Each thread stages whole planes, so this bounds its workspace.
constexpr double kMaxStaged = 1 << 26;

int64_t whole_blocks(int64_t floats) { return ceil_div(floats, Stencil::kBlock) * Stencil::kBlock; }

/// Position x of a padded axis is staged in phase x % stride, at x / stride.
struct StagedAxis {
  int64_t stride;
  int64_t phases;
  int64_t extent;

  explicit StagedAxis(const WindowAxis& axis)
      : stride(axis.stride),
        phases(std::min(axis.stride, axis.span())),
        extent(axis.out + (axis.span() - 1) / axis.stride) {}
  bool holds(int64_t x) const { return x % stride < phases && x / stride < extent; }
};

}  // namespace

std::optional<Stencil> Stencil::of(const Window& window) {
  const auto& [depth, height, width] = window.axes;
  const StagedAxis d(depth);
  const StagedAxis h(height);
  const StagedAxis w(width);
  double staged = 1;
  double taps = 1;
  double phases = 1;
  for (const WindowAxis& axis : window.axes) {
    staged *= static_cast<double>(StagedAxis(axis).extent);
    phases *= static_cast<double>(StagedAxis(axis).phases);
    taps *= static_cast<double>(axis.kernel);
  }
  const auto pixels = static_cast<double>(window.in_pixels() + window.out_pixels());
  if (window.in_pixels() == 0 || std::max(taps, phases) > kMaxTaps ||
      staged * phases > std::min(4 * pixels + kMaxTaps, kMaxStaged)) {
    return std::nullopt;
  }

  const auto phase_of = [&](int64_t z, int64_t y, int64_t x) {
    return (z % d.stride * h.phases + y % h.stride) * w.phases + x % w.stride;
  };
  const auto shift_of = [&](int64_t z, int64_t y, int64_t x) {
    return (z / d.stride * h.extent + y / h.stride) * w.extent + x / w.stride;
  };
  Stencil stencil;
  Geometry& g = stencil.geometry_;
  g.window = window;
  g.phase_size = whole_blocks(d.extent * h.extent * w.extent);
  g.width_phases = w.phases;
  g.used_width = std::clamp<int64_t>(w.extent * w.stride - width.pad, 0, width.in);
  for (int64_t z = depth.pad; z < depth.pad + depth.in; ++z) {
    for (int64_t y = height.pad; y < height.pad + height.in; ++y) {
      const bool used = d.holds(z) && h.holds(y) && g.used_width > 0;
      g.in_rows.push_back(used ? phase_of(z, y, 0) * g.phase_size + shift_of(z, y, 0) : -1);
    }
  }
  for (int64_t z = 0; z < depth.out; ++z) {
    for (int64_t y = 0; y < height.out; ++y) g.out_rows.push_back((z * h.extent + y) * w.extent);
  }
  g.out_size = g.out_rows.back() + width.out;
  g.phases.resize(d.phases * h.phases * w.phases);
  for (int64_t z = 0; z < depth.span(); z += depth.dilate) {
    for (int64_t y = 0; y < height.span(); y += height.dilate) {
      for (int64_t x = 0; x < width.span(); x += width.dilate) {
        g.phases[phase_of(z, y, x)].push_back({std::ssize(g.offsets), shift_of(z, y, x)});
        g.offsets.push_back(phase_of(z, y, x) * g.phase_size + shift_of(z, y, x));
      }
    }
  }
  stencil.margin_ = whole_blocks(shift_of(depth.span() - 1, height.span() - 1, width.span() - 1));
  stencil.loops_ = &stencil_loops();
  return stencil;
}

void Stencil::Planes::fill(int64_t plane, float value) const {
  std::fill_n(data_ + plane * size_, size_, value);
}

Stencil::Planes Stencil::inputs(Call& call, int64_t count) const {
  Planes planes;
  // The last block of outputs reads past the last phase.
  planes.size_ = std::ssize(geometry_.phases) * geometry_.phase_size + kBlock;
  planes.data_ = call.scratch<float>(count * planes.size_);
  return planes;
}

Stencil::Planes Stencil::outputs(Call& call, int64_t count) const {
  Planes planes;
  // The backward loops read before the first output.
  planes.margin_ = margin_;
  planes.size_ = margin_ + geometry_.phase_size;
  planes.data_ = call.scratch<float>(count * planes.size_);
  return planes;
}

void Stencil::load_input(const float* plane, float* in) const {
  loops_->load_input(geometry_, plane, in);
}

void Stencil::load_output(const float* plane, float* out) const {
  loops_->load_output(geometry_, plane, out);
}

void Stencil::store_input(const float* in, float* plane) const {
  loops_->store_input(geometry_, in, plane);
}

void Stencil::store_output(const float* out, float* plane) const {
  loops_->store_output(geometry_, out, plane);
}

void Stencil::correlate(const float* in, const float* weights, std::optional<float> start,
                        float* out) const {
  loops_->correlate(geometry_, in, weights, start ? &*start : nullptr, out);
}

void Stencil::spread(const float* out_grad, const float* weights, bool accumulate,
                     float* in_grad) const {
  loops_->spread(geometry_, out_grad, weights, accumulate, in_grad);
}

void Stencil::add_weight_gradient(const float* in, const float* out_grad, double* sums) const {
  loops_->add_weight_gradient(geometry_, in, out_grad, sums);
}

void Stencil::scale(const float* factors, float* out) const {
  loops_->scale(geometry_, factors, out);
}

void Stencil::maximum(const float* in, float* out) const { loops_->maximum(geometry_, in, out); }

void Stencil::spread_to_maximum(const float* in, const float* out_grad, float* winners,
                                float* in_grad) const {
  loops_->spread_to_maximum(geometry_, in, out_grad, winners, in_grad);
}

}  // namespace opperf
