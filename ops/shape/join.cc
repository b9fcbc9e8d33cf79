// Operators that join tensors along an axis, or cut one into parts. Each is the other's gradient.
#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/shape/declare.h"
#include "ops/shape/gpu_mover.h"
#include "ops/shape/tiles.h"

namespace opperf {
namespace {

constexpr int64_t kMostParts = 1 << 16;
/// A block of the whole that is this large stays in the first-level cache, mostly.
constexpr int64_t kBlockBytes = 24576;

/// Moves between `whole` and the parts that follow each other along its `axis`. Null parts are
/// skipped.
void move_parts(Call& call, const Tensor& whole, int axis, std::span<const Tensor> parts,
                Into into) {
  const int64_t rows = whole.shape.size(0, axis);
  if (const GpuMover* gpu = GpuMover::of(call))
    return gpu->move_parts(call, whole, rows, parts, into);
  const int64_t width = whole.size() / rows;
  const int64_t element = size_of(whole.dtype);
  const auto matrix = [&](const Tensor& tensor) {
    return View({{{rows, tensor.size() / rows}, tensor.dtype}, tensor.data});
  };
  // Parts that share cache lines of the whole are moved a block of rows at a time.
  const bool is_woven = !call.is_reference && width * element < 256 * std::ssize(parts);
  const int64_t block = is_woven ? std::max<int64_t>(kBlockBytes / (width * element), 128) : rows;
  const auto move_rows = [&](int64_t first, const auto& copy) {
    const int64_t count = std::min(block, rows - first);
    const View all = matrix(whole).narrowed(0, first, count);
    int64_t column = 0;
    for (const Tensor& part : parts) {
      const int64_t columns = part.size() / rows;
      if (part) {
        const View inside = all.narrowed(1, column, columns);
        const View outside = matrix(part).narrowed(0, first, count);
        into == Into::whole ? copy(outside, inside) : copy(inside, outside);
      }
      column += columns;
    }
  };
  if (block >= rows) {
    return move_rows(0, [&](const View& from, const View& to) { copy_view(call, from, to); });
  }
  call.impl = "blocked strided";
  parallel_for(ceil_div(rows, block), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) move_rows(i * block, copy_tiles);
  });
}

struct ConcatParams {
  int64_t num_args = 0;
  int64_t dim = 1;

  static void describe(Fields<ConcatParams>& f) {
    f.add("num_args", &ConcatParams::num_args, "The number of inputs.")
        .required()
        .at_least(1)
        .at_most(kMostParts)
        .timed({"3"});
    f.add("dim", &ConcatParams::dim, "The axis to join along.");
  }
  int axis_in(const Shape& whole) const { return whole.axis(dim); }
};

void infer_concat(Inference& x) {
  const int axis = x.params<ConcatParams>().axis_in(x.shape(0));
  Shape result = x.shape(0);
  for (size_t i = 1; i < x.input_count(); ++i) {
    x.suggest(i, x.shape(0));
    x.expect_dtype(i, x.dtype());
    Shape part = x.shape(i);
    part.validate();
    result.validate();
    if (part.rank() == result.rank()) part[axis] = result[axis] += part[axis];
    if (part != result) {
      fail(x.name(i), " has shape ", x.shape(i), ", but may differ from ", x.name(0), " ",
           x.shape(0), " only on axis ", axis);
    }
  }
  x.output(result);
}

struct StackParams {
  int64_t axis = 0;
  int64_t num_args = 0;

  static void describe(Fields<StackParams>& f) {
    f.add("axis", &StackParams::axis, "The place of the new axis in the output.");
    f.add("num_args", &StackParams::num_args, "The number of inputs.")
        .required()
        .at_least(1)
        .at_most(kMostParts)
        .timed({"3"});
  }
  int axis_in(const Shape& whole) const { return whole.axis(axis); }
};

void infer_stack(Inference& x) {
  const auto& p = x.params<StackParams>();
  for (size_t i = 1; i < x.input_count(); ++i) x.expect(i, x.shape(0));
  x.output(with_axis(x.shape(0), new_axis(x.shape(0), p.axis), p.num_args));
}

template <class P>
Op joining_op(const char* name, const char* help) {
  return moving_op(name, help, "shape", {.name = "arg", .help = "The parts.", .variadic = true})
      .params<P>()
      .counted_by("num_args")
      .kernel([](Call& call) {
        const int axis = call.params<P>().axis_in(call.out[0].shape);
        move_parts(call, call.out[0], axis, call.in, Into::whole);
      })
      .gradient({.kernel =
                     [](Call& call) {
                       const int axis = call.params<P>().axis_in(call.out[0].shape);
                       move_parts(call, call.out_grad[0], axis, call.in_grad, Into::parts);
                     },
                 .accuracy = Accuracy::exact()});
}

struct CutParams {
  int64_t axis = 1;
  bool squeeze_axis = false;

  template <class P>
  static void describe(Fields<P>& f) {
    f.add("axis", &CutParams::axis, "The axis to cut.");
    f.add("squeeze_axis", &CutParams::squeeze_axis,
          "Remove that axis from the parts, where it must have size 1.");
  }
};

struct SplitParams : CutParams {
  int64_t num_outputs = 1;

  static void describe(Fields<SplitParams>& f) {
    f.add("num_outputs", &SplitParams::num_outputs, "The number of equal parts.")
        .required()
        .at_least(1)
        .at_most(kMostParts)
        .timed({"2"});
    CutParams::describe(f);
  }

  size_t count() const { return num_outputs; }
  Tuple sizes(int64_t extent) const {
    if (extent % num_outputs != 0) {
      fail("axis ", axis, " has size ", extent, ", which num_outputs=", num_outputs,
           " does not divide");
    }
    Tuple equal(num_outputs, extent / num_outputs);
    return equal;
  }
};

struct UnevenSplitParams : CutParams {
  Tuple indices;
  int64_t sections = 0;

  static void describe(Fields<UnevenSplitParams>& f) {
    f.add("indices", &UnevenSplitParams::indices, "The first position of each part, from 0.")
        .required()
        .at_least(0)
        .timed({"(0,1)"});
    CutParams::describe(f);
    f.add(
         "sections", &UnevenSplitParams::sections,
         "If positive, the number of parts, in place of indices. The first ones take what is over.")
        .at_least(0)
        .at_most(kMostParts);
  }

  size_t count() const { return sections > 0 ? static_cast<size_t>(sections) : indices.size(); }
  Tuple sizes(int64_t extent) const {
    Tuple result(count());
    for (int64_t i = 0; i < sections; ++i) {
      result[i] = extent / sections + (i < extent % sections ? 1 : 0);
    }
    if (sections > 0) return result;
    if (indices.empty() || indices[0] != 0 || indices.back() > extent ||
        !std::is_sorted(indices.begin(), indices.end())) {
      fail("indices is ", spelled(indices), ", but must rise from 0 to at most ", extent);
    }
    for (size_t i = 0; i < indices.size(); ++i) {
      result[i] = (i + 1 < indices.size() ? indices[i + 1] : extent) - indices[i];
    }
    return result;
  }
};

template <class P>
void infer_split(Inference& x) {
  const P& p = x.params<P>();
  Shape part = x.shape(0);
  const int axis = part.axis(p.axis);
  for (const int64_t size : p.sizes(part[axis])) {
    if (p.squeeze_axis && size != 1) fail("squeeze_axis needs parts of size 1, but one has ", size);
    part[axis] = size;
    x.output(p.squeeze_axis ? without_axis(part, axis) : part);
  }
}

template <class P>
Op splitting_op(const char* name, const char* help) {
  return moving_op(name, help)
      .params<P>()
      .output_count([](const Params& params) { return params.as<P>().count(); })
      .infer(infer_split<P>)
      .kernel([](Call& call) {
        const int axis = call.in[0].shape.axis(call.params<P>().axis);
        move_parts(call, call.in[0], axis, call.out, Into::parts);
      })
      .gradient({.kernel =
                     [](Call& call) {
                       const int axis = call.in[0].shape.axis(call.params<P>().axis);
                       move_parts(call, call.in_grad[0], axis, call.out_grad, Into::whole);
                     },
                 .accuracy = Accuracy::exact()});
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(joining_op<ConcatParams>("concat", "Joins arrays along an axis.")
                   .alias("Concat")
                   .familiar("cat")
                   .familiar("concatenate")
                   .infer(infer_concat));
  registry.add(
      joining_op<ConcatParams>("_rnn_param_concat", "As concat, for the weights of an RNN.")
          .infer(infer_concat));
  registry.add(joining_op<StackParams>("stack", "Joins arrays of one shape along a new axis.")
                   .infer(infer_stack));
  Op split = splitting_op<SplitParams>("split", "Cuts an axis into equal parts.");
  // MXNet numbers even a lone output.
  split.def().name_output = [](const Params& /*params*/, size_t i) { return cat("output", i); };
  registry.add(split.alias("SliceChannel"));
  registry.add(splitting_op<UnevenSplitParams>("_split_v2", "Cuts an axis at given positions."));
}

}  // namespace opperf
