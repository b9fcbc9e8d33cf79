// The geometry of a window that slides over one to three spatial axes.
#pragma once

#include <array>
#include <optional>

#include "runtime/params.h"
#include "runtime/shape.h"

namespace opperf {

enum class Layout : uint8_t { ncw, nchw, ncdhw, nwc, nhwc, ndhwc };
std::vector<std::string> layout_names();

/// The bound on each member of kernel, stride, dilate and pad, which keeps positions within 64
/// bits.
inline constexpr double kMaxWindowParam = 2147483647;

/// Declares such a parameter, whose members are `least` or more.
template <class P, class Owner>
ParamSpec& add_window_sizes(Fields<P>& f, const char* name, Tuple Owner::*field, double least,
                            const char* help) {
  return f.add(name, field, help).at_least(least).at_most(kMaxWindowParam);
}

/// Output o reads the inputs `o * stride - pad + tap * dilate`, for each tap below `kernel`.
struct WindowAxis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilate = 1;
  int64_t pad = 0;

  int64_t span() const { return (kernel - 1) * dilate + 1; }
  int64_t start(int64_t output) const { return output * stride - pad; }
};

/// How many outputs an axis has.
enum class Convention : uint8_t {
  valid,  ///< floor((in + 2 pad - span) / stride) + 1
  full,   ///< the same, rounded up
  same,   ///< ceil(in / stride)
};

struct Window {
  int rank = 0;
  bool channels_last = false;
  int64_t batch = 0;
  int64_t channels = 0;
  /// Depth, height and width. With fewer spatial axes, the first ones have extent 1.
  std::array<WindowAxis, 3> axes;

  /// One window that covers all of `data`. Throws if that is no batch of images in this layout.
  static Window whole(const Shape& data, std::optional<Layout> layout);
  /// An empty stride, dilate or pad takes its default. Throws if the window does not fit.
  static Window sliding(const Shape& data, std::optional<Layout> layout, const Tuple& kernel,
                        const Tuple& stride, const Tuple& dilate, const Tuple& pad,
                        Convention convention = Convention::valid);

  /// `&WindowAxis::in` gives the pixels of an input plane, and so on.
  int64_t product(int64_t WindowAxis::*extent) const {
    return axes[0].*extent * axes[1].*extent * axes[2].*extent;
  }
  int64_t in_pixels() const { return product(&WindowAxis::in); }
  int64_t out_pixels() const { return product(&WindowAxis::out); }
  int64_t taps() const { return product(&WindowAxis::kernel); }

  /// A shape in this layout, with the given member of each axis as its spatial extents.
  Shape shape(int64_t first, int64_t channel_count, int64_t WindowAxis::*extent) const;
};

}  // namespace opperf
