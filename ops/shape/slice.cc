// Operators that take a window of a tensor, or write one.
#include <algorithm>
#include <numeric>

#include "ops/shape/declare.h"
#include "ops/shape/window.h"

namespace opperf {
namespace {

/// As a slice in Python: bounds may count from the end, and are clipped to the axis.
SliceWindow::Range python_range(int64_t extent, std::optional<int64_t> begin,
                                std::optional<int64_t> end, int64_t step) {
  step = std::clamp(step, -extent - 1, extent + 1);
  const int64_t least = step > 0 ? 0 : -1;
  const int64_t most = least + extent;
  const auto bound = [&](std::optional<int64_t> given, int64_t open) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, least, most) : open;
  };
  const int64_t first = bound(begin, step > 0 ? least : most);
  const int64_t last = bound(end, step > 0 ? most : least);
  const int64_t distance = step > 0 ? last - first : first - last;
  return {first, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step};
}

// Each parameter struct gives the window in `data`, where `like` is the last input.

struct SliceParams {
  OpenTuple begin;
  OpenTuple end;
  OpenTuple step;

  template <class P>
  static void describe(Fields<P>& f) {
    f.add("begin", &SliceParams::begin, "The first position on each of the leading axes.")
        .required()
        .timed({"1"});
    f.add("end", &SliceParams::end, "The position to stop before.").required().timed({"-1"});
    f.add("step", &SliceParams::step, "The distance between positions, negative to go backwards.");
  }

  SliceWindow window(const Shape& data, const Shape& /*like*/) const {
    if (end.size() != begin.size() || (!step.empty() && step.size() != begin.size())) {
      fail("begin, end and step have lengths ", begin.size(), ", ", end.size(), " and ",
           step.size(), ", which must be equal unless step is empty");
    }
    if (std::ssize(begin) > data.rank()) {
      fail("begin has ", begin.size(), " members, but shape ", data, " has ", data.rank(), " axes");
    }
    SliceWindow window(data);
    for (int axis = 0; axis < std::ssize(begin); ++axis) {
      const int64_t stride = step.empty() ? 1 : step[axis].value_or(1);
      if (stride == 0) fail("the step of axis ", axis, " is 0");
      window.narrow(axis, python_range(data[axis], begin[axis], end[axis], stride));
    }
    return window;
  }
};

struct AssignScalarParams : SliceParams {
  Scalar scalar;

  static void describe(Fields<AssignScalarParams>& f) {
    f.add("scalar", &AssignScalarParams::scalar, "The value to write.");
    SliceParams::describe(f);
  }
};

struct SliceAxisParams {
  int64_t axis = 0;
  int64_t begin = 0;
  std::optional<int64_t> end;

  static void describe(Fields<SliceAxisParams>& f) {
    f.add("axis", &SliceAxisParams::axis, "The axis to slice.").required().timed({"0"});
    f.add("begin", &SliceAxisParams::begin, "The first position.").required().timed({"1"});
    f.add("end", &SliceAxisParams::end, "The position to stop before; None for the axis's end.")
        .required()
        .timed({"None"});
  }

  SliceWindow window(const Shape& data, const Shape& /*like*/) const {
    const int sliced = data.axis(axis);
    const int64_t extent = data[sliced];
    const auto resolved = [&](int64_t bound) { return bound < 0 ? bound + extent : bound; };
    const int64_t first = resolved(begin);
    const int64_t last = resolved(end.value_or(extent));
    if (first < 0 || last > extent || first > last || (first == last && extent > 0)) {
      fail("begin ", begin, " and end ", end.value_or(extent), " are not a range within axis ",
           sliced, " of data ", data);
    }
    SliceWindow window(data);
    window.narrow(sliced, {first, last - first});
    return window;
  }
};

struct SliceLikeParams {
  Tuple axes;

  static void describe(Fields<SliceLikeParams>& f) {
    f.add("axes", &SliceLikeParams::axes, "The axes of data to slice; () for all.");
  }

  SliceWindow window(const Shape& data, const Shape& like) const {
    Tuple sliced = axes;
    if (axes.empty()) {
      if (data.rank() != like.rank()) {
        fail("data ", data, " and shape_like ", like, " differ in rank, so axes must be given");
      }
      sliced.resize(data.rank());
      std::iota(sliced.begin(), sliced.end(), 0);
    }
    SliceWindow window(data);
    for (const int64_t given : sliced) {
      const int axis = data.axis(given);
      if (axis >= like.rank()) fail("shape_like ", like, " has no axis ", axis);
      if (like[axis] > data[axis]) {
        fail("shape_like ", like, " is larger than data ", data, " on axis ", axis);
      }
      window.narrow(axis, {0, like[axis]});
    }
    return window;
  }
};

struct CropParams {
  int64_t num_args = 1;
  Tuple offset = {0, 0};
  Tuple h_w = {0, 0};
  bool center_crop = false;

  static void describe(Fields<CropParams>& f) {
    f.add("num_args", &CropParams::num_args, "1, or 2 if a second image gives the size.")
        .required()
        .at_least(1)
        .at_most(2)
        .timed({"1"});
    f.add("offset", &CropParams::offset, "The first row and column.").at_least(0);
    f.add("h_w", &CropParams::h_w, "The height and width, if there is no second image.")
        .at_least(0)
        .timed({"(7,7)"});
    f.add("center_crop", &CropParams::center_crop, "Take the centre, in place of offset.");
  }

  SliceWindow window(const Shape& data, const Shape& like) const {
    for (const Shape* image : {&data, &like}) {
      if (image->rank() != 4) fail("an input has shape ", *image, ", but needs 4 axes");
    }
    if (offset.size() != 2 || h_w.size() != 2) {
      fail("offset ", spelled(offset), " and h_w ", spelled(h_w), " must have two members each");
    }
    if (num_args == 1 && std::min(h_w[0], h_w[1]) == 0) {
      fail("h_w is ", spelled(h_w), ", but must be positive if there is one input");
    }
    SliceWindow window(data);
    for (int axis = 2; axis < 4; ++axis) {
      const int64_t count = num_args == 1 ? h_w[axis - 2] : like[axis];
      const int64_t room = data[axis] - count;
      const int64_t first = center_crop ? std::max<int64_t>(room, 0) / 2 : offset[axis - 2];
      if (first > room) {
        fail("a crop of ", count, " from position ", first, " does not fit axis ", axis, " of ",
             data);
      }
      window.narrow(axis, {first, count});
    }
    return window;
  }
};

template <class P>
SliceWindow window_of(const Call& call) {
  return call.params<P>().window(call.in[0].shape, call.in.back().shape);
}

template <class P>
Op slicing_op(const char* name, const char* help, const char* category = "indexing") {
  return moving_op(name, help, category)
      .params<P>()
      .picks_from(0)
      .infer([](Inference& x) {
        const size_t last = x.input_count() - 1;
        x.suggest(last, x.shape(0));
        x.shape(0).validate();
        x.output(x.params<P>().window(x.shape(0), x.shape(last)).shape());
      })
      .kernel(
          [](Call& call) { copy_view(call, window_of<P>(call).of(call.in[0]), View(call.out[0])); })
      .gradient({.kernel =
                     [](Call& call) {
                       if (!start_backward(call)) return;
                       window_of<P>(call).embed(call, call.out_grad[0], 0, call.in_grad[0]);
                     },
                 .accuracy = Accuracy::exact()});
}

/// `x[a:b] = y` writes into `x`, and must then touch only the window.
void copy_unless_in_place(Call& call) {
  call.impl = "strided";
  if (call.in[0].data != call.out[0].data) copy_view(call, View(call.in[0]), View(call.out[0]));
}

bool overlap(const Tensor& a, const Tensor& b) {
  const std::less<> before;
  return a && b && before(a.as<char>(), b.as<char>() + b.bytes()) &&
         before(b.as<char>(), a.as<char>() + a.bytes());
}

void infer_assign(Inference& x) {
  x.shape(0).validate();
  x.expect(1, x.params<SliceParams>().window(x.shape(0), {}).shape(), "this slice");
  x.output(x.shape(0));
}

void assign(Call& call) {
  Tensor values = call.in[1];
  if (overlap(values, call.out[0])) {
    values = call.scratch(values);
    copy_view(call, View(call.in[1]), View(values));
  }
  copy_unless_in_place(call);
  copy_view(call, View(values), window_of<SliceParams>(call).of(call.out[0]));
}

void infer_assign_scalar(Inference& x) {
  x.shape(0).validate();
  x.params<AssignScalarParams>().window(x.shape(0), {});
  x.params<AssignScalarParams>().scalar.require_held("scalar", x.dtype());
  x.output(x.shape(0));
}

void assign_scalar(Call& call) {
  copy_unless_in_place(call);
  fill_view(call, call.params<AssignScalarParams>().scalar,
            window_of<AssignScalarParams>(call).of(call.out[0]));
}

Op crop_op() {
  Op op = slicing_op<CropParams>("Crop", "A rectangle of each image in a batch.", "deprecated");
  InputSpec like = shape_input("arg1", "Images whose height and width the output gets.");
  like.present = [](const Params& params) { return params.as<CropParams>().num_args == 2; };
  op.def().inputs[0].name = "arg0";
  return op.input(like).counted_by("num_args").shape_class("image");
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(slicing_op<SliceParams>("slice", "A strided window, with bounds as in Python.")
                   .alias("crop"));
  registry.add(
      slicing_op<SliceAxisParams>("slice_axis", "A range of one axis.").familiar("narrow"));
  registry.add(
      slicing_op<SliceLikeParams>("slice_like", "The leading corner, as large as another array.")
          .input(shape_input("shape_like", "Gives the sizes.")));
  registry.add(crop_op());
  registry.add(moving_op("_slice_assign", "A copy of lhs with rhs in a window of it.", "indexing",
                         {.name = "lhs", .help = "The whole."})
                   .alias("_crop_assign")
                   .params<SliceParams>()
                   .input({.name = "rhs", .help = "The values of the window."})
                   .infer(infer_assign)
                   .kernel(assign)
                   .in_place());
  registry.add(
      moving_op("_slice_assign_scalar", "A copy with a window set to one value.", "indexing")
          .alias("_crop_assign_scalar")
          .params<AssignScalarParams>()
          .infer(infer_assign_scalar)
          .kernel(assign_scalar)
          .in_place());
}

}  // namespace opperf
