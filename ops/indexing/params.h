// The parameters of the indexing operators.
#pragma once

#include "ops/indexing/indices.h"
#include "runtime/error.h"
#include "runtime/scalar.h"

namespace opperf {

struct TakeParams {
  int64_t axis = 0;
  OutOfRange mode = OutOfRange::clip;

  static void describe(Fields<TakeParams>& f) {
    f.add("axis", &TakeParams::axis, "The axis to index.").timed({"0", "-1"});
    f.choice("mode", &TakeParams::mode, {"clip", "wrap", "raise"},
             "What becomes of an index outside the axis, as a negative one is.");
  }
};

struct PickParams {
  std::optional<int64_t> axis = -1;
  bool keepdims = false;
  OutOfRange mode = OutOfRange::clip;

  static void describe(Fields<PickParams>& f) {
    f.add("axis", &PickParams::axis, "The axis to index; None is refused.");
    f.add("keepdims", &PickParams::keepdims, "Keeps that axis, with size 1.");
    f.choice("mode", &PickParams::mode, {"clip", "wrap"},
             "What becomes of an index outside the axis, as a negative one is.");
  }

  int axis_in(const Shape& shape) const {
    if (!axis) fail("axis is None, but must be an axis of data");
    return shape.axis(*axis);
  }
};

struct OneHotParams {
  int64_t depth = 0;
  Scalar on_value{1};
  Scalar off_value;
  DType dtype = DType::float32;

  static void describe(Fields<OneHotParams>& f) {
    f.add("depth", &OneHotParams::depth, "The size of the new last axis.")
        .required()
        .at_least(0)
        .timed({"16"});
    f.add("on_value", &OneHotParams::on_value, "The value at each index.");
    f.add("off_value", &OneHotParams::off_value, "The value elsewhere.");
    f.add("dtype", &OneHotParams::dtype, "The dtype of the output.");
  }
};

struct ScatterParams {
  Tuple shape;

  static void describe(Fields<ScatterParams>& f) {
    f.add("shape", &ScatterParams::shape, "The shape of the output.")
        .required()
        .at_least(0)
        .timed({"(1024,1024)"});
  }
};

struct RavelParams {
  std::optional<Tuple> shape;

  static void describe(Fields<RavelParams>& f) {
    f.add("shape", &RavelParams::shape,
          "The shape of the array that is indexed. Its first size may be -1, for as many as the "
          "dtype can count.")
        .timed({"(1024,1024)"});
  }
};

/// The axes of `table` that these indices address.
inline Shape indexed_axes(const Shape& table, const Shape& indices) {
  return Shape(std::span(table.begin(), indices[0]));
}

/// The `shape` of `RavelParams`, where an open first axis is as long as indices in `dtype` allow.
Shape ravel_extents(const Params& params, DType dtype);

}  // namespace opperf
