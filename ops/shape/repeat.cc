// Operators that copy elements several times over, so that their gradients are sums.
#include <algorithm>

#include "ops/shape/declare.h"

namespace opperf {
namespace {

View stretched(const Call& call, const Tensor& data) {
  const Shape& result = call.out[0].shape;
  View view(data);
  for (int axis = 0; axis < view.rank; ++axis) {
    if (data.shape[axis] != result[axis]) view.axes[axis] = {result[axis], 0};
  }
  return view;
}

void output_stretched(Inference& x, const Shape& result) {
  const Shape& data = x.shape(0);
  bool fits = data.rank() == result.rank();
  for (int axis = 0; fits && axis < data.rank(); ++axis) {
    fits = data[axis] == 1 || data[axis] == result[axis];
  }
  if (!fits) {
    fail("cannot broadcast ", x.name(0), " ", data, " to ", result,
         "; the ranks must be equal, and only sizes of 1 can change");
  }
  x.output(result);
}

struct AxisParams {
  Tuple axis;
  Tuple size;

  static void describe(Fields<AxisParams>& f) {
    f.add("axis", &AxisParams::axis, "The axes to stretch, each of size 1.");
    f.add("size", &AxisParams::size, "The new size of each.").at_least(0);
  }
};

void infer_broadcast_axis(Inference& x) {
  const auto& p = x.params<AxisParams>();
  if (p.axis.size() != p.size.size()) {
    fail("axis ", spelled(p.axis), " and size ", spelled(p.size), " differ in length");
  }
  Shape result = x.shape(0);
  for (size_t i = 0; i < p.axis.size(); ++i) {
    const int axis = x.shape(0).axis(p.axis[i]);
    if (result[axis] != 1) fail("axis ", axis, " of data ", result, " does not have size 1");
    result[axis] = p.size[i];
  }
  x.output(result);
}

struct ToParams {
  Tuple shape;

  static void describe(Fields<ToParams>& f) {
    f.add("shape", &ToParams::shape, "The shape of the output, where 0 keeps the input's size.")
        .at_least(0)
        .timed({"(0,0)"});
  }
};

void infer_broadcast_to(Inference& x) {
  const Shape& data = x.shape(0);
  Shape result(x.params<ToParams>().shape);
  for (int axis = 0; axis < std::min(data.rank(), result.rank()); ++axis) {
    if (result[axis] == 0) result[axis] = data[axis];
  }
  output_stretched(x, result);
}

struct LikeParams {
  std::optional<Tuple> lhs_axes;
  std::optional<Tuple> rhs_axes;

  static void describe(Fields<LikeParams>& f) {
    f.add("lhs_axes", &LikeParams::lhs_axes, "The axes of lhs to stretch; None for all.");
    f.add("rhs_axes", &LikeParams::rhs_axes, "The axis of rhs that gives the size of each.");
  }
};

void infer_broadcast_like(Inference& x) {
  const auto& p = x.params<LikeParams>();
  x.suggest(1, x.shape(0));
  if (!p.lhs_axes && !p.rhs_axes) return output_stretched(x, x.shape(1));
  if (!p.lhs_axes || !p.rhs_axes || p.lhs_axes->size() != p.rhs_axes->size()) {
    fail("lhs_axes and rhs_axes must both be None, or have the same length");
  }
  const Shape& rhs = x.shape(1);
  Shape result = x.shape(0);
  const Tuple axes = distinct_axes(result, *p.lhs_axes);
  for (size_t i = 0; i < axes.size(); ++i) {
    result[static_cast<int>(axes[i])] = rhs[rhs.axis((*p.rhs_axes)[i])];
  }
  output_stretched(x, result);
}

struct TileParams {
  Tuple reps;

  static void describe(Fields<TileParams>& f) {
    f.add("reps", &TileParams::reps,
          "The number of copies along each axis. It and the input are aligned at the right.")
        .required()
        .at_least(0)
        .timed({"2"});
  }
};

void infer_tile(Inference& x) {
  const Shape reps(x.params<TileParams>().reps);
  Shape result = x.shape(0);
  while (result.rank() < reps.rank()) result = with_axis(result, 0, 1);
  for (int i = 0; i < reps.rank(); ++i) {
    int64_t& extent = result[result.rank() - reps.rank() + i];
    extent = checked_product(extent, reps[i]);
  }
  x.output(result);
}

View tiled(const Call& call, const Tensor& data) {
  const Tuple& reps = call.params<TileParams>().reps;
  View view(data);
  for (int back = 1; back <= std::ssize(reps); ++back) {
    view.insert(std::max(data.shape.rank() - back, 0), {reps[reps.size() - back], 0});
  }
  return view;
}

struct RepeatParams {
  int64_t repeats = 1;
  std::optional<int64_t> axis;

  static void describe(Fields<RepeatParams>& f) {
    f.add("repeats", &RepeatParams::repeats, "The number of copies of each element.")
        .required()
        .at_least(0)
        .timed({"2"});
    f.add("axis", &RepeatParams::axis, "The axis to repeat along; None for the flattened array.")
        .timed({"0", "-1"});
  }
};

void infer_repeat(Inference& x) {
  const auto& p = x.params<RepeatParams>();
  Shape result = p.axis ? x.shape(0) : Shape{x.shape(0).size()};
  int64_t& extent = result[result.axis(p.axis.value_or(0))];
  extent = checked_product(extent, p.repeats);
  x.output(result);
}

View repeated(const Call& call, const Tensor& data) {
  const auto& p = call.params<RepeatParams>();
  View view(data);
  view.insert(p.axis ? data.shape.axis(*p.axis) + 1 : view.rank, {p.repeats, 0});
  return view;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(repeating_op("broadcast_axis", "Stretches the given axes of size 1.", stretched)
                   .alias("broadcast_axes")
                   .params<AxisParams>()
                   .infer(infer_broadcast_axis));
  registry.add(repeating_op("broadcast_to", "Stretches axes of size 1 to a shape.", stretched)
                   .params<ToParams>()
                   .infer(infer_broadcast_to));
  registry.add(repeating_op("broadcast_like", "Stretches axes of size 1 to the sizes of rhs.",
                            stretched, "lhs")
                   .params<LikeParams>()
                   .input(shape_input("rhs", "Gives the sizes."))
                   .infer(infer_broadcast_like)
                   .differs("Only one of lhs_axes and rhs_axes is an error; MXNet ignores it."));
  registry.add(repeating_op("tile", "Repeats the whole array along each axis.", tiled)
                   .params<TileParams>()
                   .infer(infer_tile));
  registry.add(
      repeating_op("repeat", "Repeats each element.", repeated)
          .familiar("repeat_interleave")
          .params<RepeatParams>()
          .infer(infer_repeat)
          .differs("With repeats=0 the other axes keep their sizes; MXNet gives shape (0,)."));
}

}  // namespace opperf
