// Operators that put the elements in another order.
#include <numeric>

#include "ops/shape/declare.h"

namespace opperf {
namespace {

struct TransposeParams {
  Tuple axes;

  static void describe(Fields<TransposeParams>& f) {
    f.add("axes", &TransposeParams::axes,
          "The input's axis for each of the output's; () reverses their order.");
  }

  Tuple order(const Shape& data) const {
    if (axes.empty()) {
      Tuple reversed(data.rank());
      std::iota(reversed.rbegin(), reversed.rend(), 0);
      return reversed;
    }
    if (std::ssize(axes) != data.rank()) {
      fail("axes is ", spelled(axes), ", but data ", data, " has ", data.rank(), " axes");
    }
    return distinct_axes(data, axes);
  }
};

struct SwapParams {
  int64_t dim1 = 0;
  int64_t dim2 = 0;

  static void describe(Fields<SwapParams>& f) {
    f.add("dim1", &SwapParams::dim1, "One axis.");
    f.add("dim2", &SwapParams::dim2, "The other.").timed({"-1"});
  }

  Tuple order(const Shape& data) const {
    Tuple axes(data.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const int first = data.axis(dim1);
    const int second = data.axis(dim2);
    std::swap(axes[first], axes[second]);
    return axes;
  }
};

template <class P>
Op permuting_op(const char* name, const char* help) {
  const Selection permuted = [](const Call& call, const Tensor& data) {
    return View(data).permuted(call.params<P>().order(data.shape));
  };
  return selecting_op(name, help, permuted).params<P>().infer([](Inference& x) {
    Shape result;
    for (const int64_t axis : x.params<P>().order(x.shape(0))) {
      result.push_back(x.shape(0)[static_cast<int>(axis)]);
    }
    x.output(result);
  });
}

struct ReverseParams {
  Tuple axis;

  static void describe(Fields<ReverseParams>& f) {
    f.add("axis", &ReverseParams::axis, "The axes to reverse. One that is named twice is restored.")
        .required()
        .timed({"0", "-1"});
  }
};

void infer_reverse(Inference& x) {
  for (const int64_t axis : x.params<ReverseParams>().axis) x.shape(0).axis(axis);
  x.output(x.shape(0));
}

View reversed(const Call& call, const Tensor& data) {
  View view(data);
  for (const int64_t given : call.params<ReverseParams>().axis) {
    const int axis = data.shape.axis(given);
    view = view.narrowed(axis, data.shape[axis] - 1, data.shape[axis], -1);
  }
  return view;
}

struct BlockParams {
  int64_t block_size = 1;

  static void describe(Fields<BlockParams>& f) {
    f.add("block_size", &BlockParams::block_size, "The side of a block of pixels.")
        .required()
        .at_least(1)
        .timed({"2"});
  }
};

void infer_depth_to_space(Inference& x) {
  x.require_rank(0, 4, 4);
  const Shape& data = x.shape(0);
  const int64_t side = x.params<BlockParams>().block_size;
  const int64_t area = checked_product(side, side);
  if (data[1] % area != 0) {
    fail("data ", data, " has ", data[1], " channels, but block_size=", side,
         " needs a multiple of ", area);
  }
  x.output(
      {data[0], data[1] / area, checked_product(data[2], side), checked_product(data[3], side)});
}

void infer_space_to_depth(Inference& x) {
  x.require_rank(0, 4, 4);
  const Shape& data = x.shape(0);
  const int64_t side = x.params<BlockParams>().block_size;
  if (data[2] % side != 0 || data[3] % side != 0) {
    fail("the height and width of data ", data, " are not both multiples of block_size=", side);
  }
  x.output({data[0], checked_product(data[1], checked_product(side, side)), data[2] / side,
            data[3] / side});
}

View depth_to_space(const Call& call, const Tensor& data) {
  const Shape& s = data.shape;
  const int64_t side = call.params<BlockParams>().block_size;
  const Shape blocks = {s[0], side, side, s[1] / side / side, s[2], s[3]};
  return View({{blocks, data.dtype}, data.data}).permuted(Tuple{0, 3, 4, 1, 5, 2});
}

View space_to_depth(const Call& call, const Tensor& data) {
  const Shape& s = data.shape;
  const int64_t side = call.params<BlockParams>().block_size;
  const Shape blocks = {s[0], s[1], s[2] / side, side, s[3] / side, side};
  return View({{blocks, data.dtype}, data.data}).permuted(Tuple{0, 3, 5, 1, 2, 4});
}

}  // namespace

OPPERF_OPERATORS(registry) {
  const OpDef& transpose = registry.add(
      permuting_op<TransposeParams>("transpose", "Permutes the axes.").familiar("permute"));
  registry.add(quantized_op(transpose));
  registry.add(permuting_op<SwapParams>("swapaxes", "Exchanges two axes.").alias("SwapAxis"));
  registry.add(selecting_op("reverse", "Reverses the order along axes.", reversed)
                   .alias("flip")
                   .params<ReverseParams>()
                   .infer(infer_reverse));
  registry.add(selecting_op("depth_to_space",
                            "Moves channels into blocks of pixels. The channel axis is read as "
                            "block row, block column, channel.",
                            depth_to_space)
                   .params<BlockParams>()
                   .shape_class("image")
                   .infer(infer_depth_to_space));
  registry.add(selecting_op("space_to_depth", "The inverse of depth_to_space.", space_to_depth)
                   .params<BlockParams>()
                   .shape_class("image")
                   .infer(infer_space_to_depth));
}

}  // namespace opperf
