#include "ops/common/window.h"

#include "ops/common/parallel.h"
#include "ops/common/spelled.h"
#include "runtime/error.h"

namespace opperf {

std::vector<std::string> layout_names() { return {"NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"}; }

Window Window::whole(const Shape& data, std::optional<Layout> layout) {
  Window window;
  window.rank = data.rank() - 2;
  if (window.rank < 1 || window.rank > 3) fail("data has shape ", data, ", but needs 3 to 5 axes");
  if (layout) {
    const int index = static_cast<int>(*layout);
    if (index % 3 + 1 != window.rank) {
      fail("data has shape ", data, ", but layout=", layout_names()[index], " needs ",
           index % 3 + 3, " axes");
    }
    window.channels_last = *layout >= Layout::nwc;
  }
  window.batch = data[0];
  window.channels = window.channels_last ? data.back() : data[1];
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis& axis = window.axes[3 - window.rank + i];
    axis.in = axis.kernel = data[i + (window.channels_last ? 1 : 2)];
  }
  return window;
}

Window Window::sliding(const Shape& data, std::optional<Layout> layout, const Tuple& kernel,
                       const Tuple& stride, const Tuple& dilate, const Tuple& pad,
                       Convention convention) {
  Window window = whole(data, layout);
  const int rank = window.rank;
  const auto assign = [&](const char* name, const Tuple& values, int64_t WindowAxis::*member) {
    if (values.empty() && member != &WindowAxis::kernel) return;
    if (std::ssize(values) != rank) {
      fail(name, " is ", spelled(values), ", but data ", data, " needs ", rank,
           rank == 1 ? " value" : " values");
    }
    for (int i = 0; i < rank; ++i) window.axes[3 - rank + i].*member = values[i];
  };
  assign("kernel", kernel, &WindowAxis::kernel);
  assign("stride", stride, &WindowAxis::stride);
  assign("dilate", dilate, &WindowAxis::dilate);
  assign("pad", pad, &WindowAxis::pad);
  for (WindowAxis& axis : window.axes) {
    const int64_t padded = axis.in + 2 * axis.pad;
    if (axis.span() > padded) {
      fail("kernel ", spelled(kernel), " spans ", axis.span(), " elements of an axis where data ",
           data, " has ", padded, ", padding included");
    }
    const int64_t room = padded - axis.span();
    axis.out =
        (convention == Convention::full ? ceil_div(room, axis.stride) : room / axis.stride) + 1;
    if (convention == Convention::same) axis.out = ceil_div(axis.in, axis.stride);
  }
  return window;
}

Shape Window::shape(int64_t first, int64_t channel_count, int64_t WindowAxis::*extent) const {
  Shape result{first};
  if (!channels_last) result.push_back(channel_count);
  for (int i = 3 - rank; i < 3; ++i) result.push_back(axes[i].*extent);
  if (channels_last) result.push_back(channel_count);
  return result;
}

}  // namespace opperf
