// The operators that move data: shapes, slices, sequences and constants.
#include <numeric>

#include "runtime/reference.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

struct Use {
  const char* op;
  std::vector<Shape> shapes;
  const char* params = "";
};

std::string describe(const Use& use) {
  return cat(use.op, "(", join(use.shapes, ", "), ") ", use.params);
}

std::vector<Array> run_on_counts(const Use& use) {
  std::vector<Array> inputs;
  inputs.reserve(use.shapes.size());
  for (const Shape& shape : use.shapes) inputs.push_back(counting(shape));
  const ParamStrings params = params_of(use.params);
  const bool names_device = std::string_view(use.params).find("ctx=") != std::string_view::npos;
  return names_device ? invoke(use.op, inputs, params) : run_all(use.op, inputs, params);
}

TEST(Shapes, GiveMxnetsValues) {
  const struct {
    Use use;
    Shape shape;
    Values values;  // of the last output
  } examples[] = {
      {{"transpose", {{2, 3}}}, {3, 2}, {0, 3, 1, 4, 2, 5}},
      {{"swapaxes", {{2, 3}}, "dim1=-1"}, {3, 2}, {0, 3, 1, 4, 2, 5}},
      {{"reverse", {{2, 2}}, "axis=(0,0,1)"}, {2, 2}, {1, 0, 3, 2}},
      {{"depth_to_space", {{1, 8, 1, 1}}, "block_size=2"}, {1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7}},
      {{"space_to_depth", {{1, 2, 2, 2}}, "block_size=2"}, {1, 8, 1, 1}, {0, 4, 1, 5, 2, 6, 3, 7}},
      {{"tile", {{2}}, "reps=(2,2)"}, {2, 4}, {0, 1, 0, 1, 0, 1, 0, 1}},
      {{"repeat", {{2, 2}}, "repeats=2"}, {8}, {0, 0, 1, 1, 2, 2, 3, 3}},
      {{"broadcast_to", {{2, 1}}, "shape=(0,2)"}, {2, 2}, {0, 0, 1, 1}},
      {{"broadcast_like", {{2, 1}, {3, 4}}, "lhs_axes=-1 rhs_axes=0"}, {2, 3}, {0, 0, 0, 1, 1, 1}},
      {{"diag", {{2, 3, 2}}, "k=1 axis1=-1 axis2=1"}, {2, 2}, {2, 5, 8, 11}},
      {{"diag", {{2}}, "k=-1"}, {3, 3}, {0, 0, 0, 0, 0, 0, 0, 1, 0}},
      {{"concat", {{2, 1}, {2, 0}, {2, 2}}}, {2, 3}, {0, 0, 1, 1, 2, 3}},
      {{"stack", {{2}, {2}}, "axis=-1"}, {2, 2}, {0, 0, 1, 1}},
      {{"split", {{2, 2}}, "num_outputs=2 squeeze_axis=1"}, {2}, {1, 3}},
      {{"_split_v2", {{7}}, "indices=() sections=3 axis=0"}, {2}, {5, 6}},
      {{"slice", {{5}}, "begin=9 end=-9 step=-2"}, {3}, {4, 2, 0}},
      {{"slice", {{5}}, "begin=3 end=-1 step=-1"}, {0}, {}},
      {{"slice_axis", {{2, 3}}, "axis=-1 begin=-2 end=None"}, {2, 2}, {1, 2, 4, 5}},
      {{"slice_like", {{3, 4}, {2, 2, 3}}, "axes=-1"}, {3, 2}, {0, 1, 4, 5, 8, 9}},
      {{"Crop", {{1, 1, 4, 5}}, "h_w=(1,2) center_crop=1"}, {1, 1, 1, 2}, {6, 7}},
      {{"Crop", {{1, 1, 4, 5}, {2, 2, 1, 2}}, "offset=(1,2)"}, {1, 1, 1, 2}, {7, 8}},
      {{"_slice_assign", {{4}, {2}}, "begin=3 end=(None,) step=-2"}, {4}, {0, 1, 2, 0}},
      {{"_slice_assign_scalar", {{3}}, "begin=1 end=2 scalar=9"}, {3}, {0, 9, 2}},
      {{"pad", {{1, 1, 1, 3}}, "mode=reflect pad_width=(0,0,0,0,0,0,2,1)"},
       {1, 1, 1, 6},
       {2, 1, 0, 1, 2, 1}},
      {{"pad", {{1, 1, 2, 1}}, "mode=edge pad_width=(0,0,0,0,0,1,1,0)"},
       {1, 1, 3, 2},
       {0, 0, 1, 1, 1, 1}},
      {{"shape_array", {{2, 3}}}, {2}, {2, 3}},
      {{"size_array", {{2, 3}}}, {1}, {6}},
      {{"SequenceLast", {{3, 2}}, "axis=1"}, {3}, {1, 3, 5}},
      {{"SequenceMask", {{2, 2}, {2}}, "use_sequence_length=1 value=7"}, {2, 2}, {7, 1, 7, 7}},
      {{"SequenceReverse", {{2, 3}, {3}}, "use_sequence_length=1"}, {2, 3}, {0, 1, 5, 3, 4, 2}},
      {{"_zeros", {}, "shape=2 dtype=int8"}, {2}, {0, 0}},
      {{"_zeros_without_dtype", {}, "shape=2 dtype=-1"}, {2}, {0, 0}},
      {{"_ones", {}, "shape=(1,2) ctx=cpu(0) dtype=bool"}, {1, 2}, {1, 1}},
      {{"_full", {}, "shape=2 value=2.7 dtype=int32"}, {2}, {2, 2}},
      {{"_arange", {}, "start=3"}, {3}, {0, 1, 2}},
      {{"_arange", {}, "start=6 stop=3 step=-2 repeat=2 dtype=int64"}, {4}, {6, 6, 4, 4}},
      {{"_linspace", {}, "start=-5 stop=10 num=5 dtype=int32"}, {5}, {-5, -1, 2, 6, 10}},
      {{"_linspace", {}, "start=0 stop=1 num=4 endpoint=0"}, {4}, {0, 0.25, 0.5, 0.75}},
      {{"_eye", {}, "N=2 M=3 k=1"}, {2, 3}, {0, 1, 0, 0, 0, 1}},
      {{"_eye", {}, "N=2 k=-5"}, {2, 2}, {0, 0, 0, 0}},
  };
  for (const auto& example : examples) {
    const Array result = run_on_counts(example.use).back();
    EXPECT_EQ(result.shape(), example.shape) << describe(example.use);
    EXPECT_EQ(result.values(), example.values) << describe(example.use);
  }
}

TEST(Shapes, AreInferredAsInMxnet) {
  const std::pair<Use, Shape> examples[] = {
      {{"reshape", {{2, 3, 4}}, "shape=(4,0,2)"}, {4, 3, 2}},
      {{"reshape", {{2, 3, 4}}, "shape=(6,1,-1)"}, {6, 1, 4}},
      {{"reshape", {{2, 3, 4}}, "shape=(2,-2,1)"}, {2, 3, 4, 1}},
      {{"reshape", {{2, 3, 4, 5}}, "shape=(-3,-3)"}, {6, 20}},
      {{"reshape", {{2, 3, 4}}, "shape=(2,-4,-1,3,-2)"}, {2, 1, 3, 4}},
      {{"reshape", {{2, 3, 4}}, "shape=(-4,1,2,-1,4)"}, {1, 2, 3, 4}},
      {{"reshape", {{10, 5, 4}}, "shape=(-1,0) reverse=1"}, {50, 4}},
      {{"reshape", {{2, 3, 4}}, "target_shape=(9,0,2) keep_highest=1"}, {2, 6, 2}},
      {{"reshape", {{0, 4}}, "shape=(-1,2)"}, {0, 2}},
      {{"reshape_like", {{30, 7}, {15, 2, 4}}, "lhs_end=1 rhs_end=-1"}, {15, 2, 7}},
      {{"flatten", {{3}}}, {3, 1}},
      {{"expand_dims", {{2, 3}}, "axis=-1"}, {2, 3, 1}},
      {{"squeeze", {{1, 1}}}, {1}},
      {{"squeeze", {{1, 2, 1}}, "axis=-1"}, {1, 2}},
  };
  for (const auto& [use, shape] : examples) {
    EXPECT_EQ(run_on_counts(use)[0].shape(), shape) << describe(use);
  }
}

TEST(Shapes, ErrorsNameTheCause) {
  const std::pair<Use, const char*> examples[] = {
      {{"reshape", {{2, 3}}, "shape=(2,2)"}, "6 elements"},
      {{"reshape", {{2, 3}}, "shape=(-1,-1)"}, "more than one"},
      {{"reshape", {{2, 3}}, "shape=(0,-3)"}, "more axes"},
      {{"reshape", {{2, 3}}, "shape=(-4,-1,0,3)"}, "cannot split"},
      {{"reshape", {{0, 3}}, "shape=(0,-1)"}, "size of 0"},
      {{"reshape_like", {{2, 3}, {5}}}, "hold 6"},
      {{"squeeze", {{2, 1}}, "axis=0"}, "size 1"},
      {{"expand_dims", {{2}}, "axis=2"}, "out of range"},
      {{"transpose", {{2, 3}}, "axes=(0,-2)"}, "named twice"},
      {{"depth_to_space", {{1, 3, 1, 1}}, "block_size=2"}, "multiple of 4"},
      {{"tile", {{4}}, "reps=4611686018427387904"}, "too large"},
      {{"broadcast_to", {{2, 3}}, "shape=(4,3)"}, "cannot broadcast"},
      {{"diag", {{2, 3}}, "k=3"}, "no diagonal"},
      {{"concat", {{2, 3}, {3, 3}}}, "only on axis 1"},
      {{"split", {{2, 3}}, "num_outputs=2"}, "does not divide"},
      {{"_split_v2", {{2, 3}}, "indices=(0,4)"}, "must rise"},
      {{"slice", {{5}}, "begin=0 end=4 step=0"}, "is 0"},
      {{"slice_axis", {{5}}, "axis=0 begin=1 end=9"}, "not a range"},
      {{"slice_like", {{2}, {3}}}, "larger"},
      {{"Crop", {{1, 1, 4, 4}}, "h_w=(2,2) offset=(3,0)"}, "does not fit"},
      {{"pad", {{1, 1, 2, 2}}, "mode=reflect pad_width=(0,0,0,0,2,0,0,0)"}, "reflection"},
      {{"_arange", {}, "start=3 stop=1"}, "is empty"},
      {{"_arange", {}, "start=inf"}, "too long"},
  };
  for (const auto& example : examples) {
    EXPECT_TRUE(fails_with([&] { run_on_counts(example.first); }, example.second))
        << describe(example.first);
  }
}

TEST(Sequences, RefuseLengthsOutsideTheTimeAxis) {
  const std::pair<const char*, double> examples[] = {
      {"SequenceLast", 0}, {"SequenceLast", 4}, {"SequenceReverse", 4}, {"SequenceMask", kNan}};
  for (const auto& example : examples) {
    const std::vector<Array> inputs = {counting({3, 2}), vector({1, example.second})};
    EXPECT_TRUE(fails_with(
        [&] {
          run(example.first, inputs, {{"use_sequence_length", "1"}}).values();
        },
        tests_gpu() ? "sequence_length must" : "sequence_length[1]"));
  }
}

TEST(Shapes, GradientsMatchDifferences) {
  const Use uses[] = {
      {"reshape", {{2, 3}}, "shape=-1"},
      {"reshape_like", {{2, 3}, {3, 2}}},
      {"transpose", {{2, 3, 4}}, "axes=(1,2,0)"},
      {"reverse", {{2, 3}}, "axis=1"},
      {"depth_to_space", {{1, 8, 2, 3}}, "block_size=2"},
      {"broadcast_like", {{2, 1, 1}, {2, 3, 2}}},
      {"tile", {{2, 3}}, "reps=(2,1,2)"},
      {"repeat", {{2, 3}}, "repeats=3 axis=0"},
      {"diag", {{3}}, "k=1"},
      {"diag", {{3, 2, 4}}, "k=-1 axis1=2 axis2=0"},
      {"concat", {{2, 1}, {2, 3}}},
      {"stack", {{2, 3}, {2, 3}}, "axis=1"},
      {"split", {{2, 4}}, "num_outputs=2"},
      {"slice", {{4, 5}}, "begin=(1,None) end=(3,0) step=(1,-2)"},
      {"Crop", {{1, 2, 4, 4}, {1, 1, 2, 3}}, "offset=(1,1)"},
      {"pad", {{1, 2, 2, 3}}, "mode=constant pad_width=(0,0,0,0,1,0,2,1)"},
      {"pad", {{1, 1, 2, 1, 3}}, "mode=edge pad_width=(0,0,0,0,1,2,1,1,2,1)"},
      {"pad", {{1, 2, 2, 3}}, "mode=reflect pad_width=(0,0,0,0,1,1,2,2)"},
      {"SequenceLast", {{4, 3, 2}, {3}}, "use_sequence_length=1"},
      {"SequenceMask", {{3, 4}, {3}}, "use_sequence_length=1 axis=1 value=2"},
      {"SequenceReverse", {{4, 3, 2}, {3}}, "use_sequence_length=1"},
  };
  for (const Use& use : uses) {
    EXPECT_TRUE(gradient_matches_differences(use.op, use.shapes, params_of(use.params)))
        << describe(use);
  }
}

/// Sizes that leave remainders in every loop, and are large enough for several threads.
TEST(Shapes, TunedMatchesPlainAtEveryElementSize) {
  const Use uses[] = {
      {"flatten", {{3, 5, 2311}}},
      {"transpose", {{131, 267}}},
      {"transpose", {{3, 5001}}},
      {"transpose", {{5001, 3}}},
      {"transpose", {{4, 1001}}},
      {"transpose", {{9, 5, 37, 21}}, "axes=(3,1,0,2)"},
      {"transpose", {{67, 35, 2}}, "axes=(1,0,2)"},
      {"transpose", {{17, 35, 11}}, "axes=(1,0,2)"},
      {"transpose", {{1, 1}}},
      {"reverse", {{37, 1001}}, "axis=(0,1)"},
      {"reverse", {{1001, 3}}, "axis=1"},
      {"depth_to_space", {{2, 8, 9, 21}}, "block_size=2"},
      {"space_to_depth", {{2, 3, 9, 33}}, "block_size=3"},
      {"broadcast_to", {{1, 301, 1}}, "shape=(7,0,19)"},
      {"broadcast_axis", {{1, 3}}, "axis=0 size=0"},
      {"repeat", {{35, 501}}, "repeats=2"},
      {"repeat", {{35, 51}}, "repeats=5 axis=0"},
      {"tile", {{1001, 3}}, "reps=(2,3)"},
      {"tile", {{2, 2, 2, 2, 2, 2, 2}}, "reps=(2,2,2,2,2,2,2)"},
      {"diag", {{31, 7, 40}}, "k=3 axis2=2"},
      {"concat", {{20011, 1}, {20011, 0}, {20011, 3}}},
      {"concat", {{3, 4001}, {5, 4001}}, "dim=0"},
      {"stack", {{70, 71}, {70, 71}, {70, 71}}, "axis=-1"},
      {"_split_v2", {{31, 700}}, "indices=(0,1,1,300)"},
      {"slice", {{61, 5, 203}}, "begin=(1,1,2) end=(-1,5,-3)"},
      {"slice", {{61, 203}}, "begin=(None,1) end=(3,None) step=(-3,2)"},
      {"slice", {{4, 4}}, "begin=3 end=1"},
      {"_slice_assign", {{61, 203}, {60, 68}}, "begin=(1,None) end=(61,0) step=(1,-3)"},
      {"_slice_assign_scalar", {{61, 203}}, "begin=(1,4) end=(9,90) scalar=3"},
      {"pad", {{3, 5, 41, 67}}, "mode=constant pad_width=(0,0,0,0,1,0,2,3) constant_value=2"},
      {"pad", {{1, 2, 0, 3}}, "mode=constant pad_width=(0,0,0,0,1,0,2,3) constant_value=2"},
      {"pad", {{3, 2, 5, 9, 21}}, "mode=edge pad_width=(0,0,0,0,1,2,3,0,2,9)"},
      {"pad", {{3, 2, 5, 9, 21}}, "mode=reflect pad_width=(0,0,0,0,4,2,3,0,2,7)"},
      {"SequenceLast", {{13, 77, 35}, {77}}, "use_sequence_length=1"},
      {"SequenceLast", {{77, 13}, {77}}, "use_sequence_length=1 axis=1"},
      {"SequenceMask", {{77, 513}, {513}}, "use_sequence_length=1 value=3"},
      {"SequenceReverse", {{13, 77, 35}, {13}}, "use_sequence_length=1 axis=1"},
      {"SequenceReverse", {{13, 77, 3}}},
  };
  for (const Use& use : uses) {
    const ParamStrings params = params_of(use.params);
    for (const DType dtype : {DType::int8, DType::float16, DType::float32, DType::float64}) {
      EXPECT_TRUE(matches_reference(use.op, inputs_for(use.op, use.shapes, params, dtype), params,
                                    is_half(dtype) ? 2e-3 : 1e-5))
          << describe(use);
    }
  }
}

TEST(Shapes, SumsOverMoreAxesThanAShapeHolds) {
  const Shape shape = {2, 2, 2, 2, 2, 2, 2};
  const ParamStrings params = {{"reps", "(2,2,2,2,2,2,2)"}};
  const Array data = counting(shape);
  Values expected = data.values();
  for (double& value : expected) value *= 128;
  EXPECT_EQ(gradients("tile", {data}, params, run("tile", {data}, params))[0], expected);
}

TEST(Shapes, AnArrayCanBeAssignedToItsOwnReverse) {
  const OpDef& op = Registry::global().at("_slice_assign");
  const std::vector<Array> inputs(2, counting({4}).copy_to(device_for(op)));
  const ParamStrings params = params_of("begin=(None,) end=(None,) step=-1");
  execute(plan_call(op, inputs, params), inputs, std::span(inputs).first(1));
  EXPECT_EQ(inputs[0].values(), (Values{3, 2, 1, 0}));
}

TEST(Shapes, QuantizedFormsPassTheRangeOn) {
  const std::vector<Array> inputs = {counting({2, 2}, DType::int8), vector({-3}), vector({5})};
  const std::vector<Array> outputs = run_all("quantized_transpose", inputs, {});
  EXPECT_EQ(outputs[0].values(), (Values{0, 2, 1, 3}));
  EXPECT_EQ(outputs[1].values(), Values{-3});
  EXPECT_EQ(outputs[2].values(), Values{5});
  EXPECT_EQ(run("quantized_reshape", inputs, {{"shape", "-1"}}).shape(), Shape{4});
}

TEST(Creation, LongRangesMatchTheReference) {
  const Use uses[] = {{"_arange", {}, "start=-7.3 stop=5000 step=0.1"},
                      {"_arange", {}, "start=13001 repeat=3"},
                      {"_linspace", {}, "start=-1 stop=3 num=40001"}};
  for (const Use& use : uses) {
    const PlanPtr plan = plan_call(Registry::global().at(use.op), {}, params_of(use.params));
    EXPECT_TRUE(near(run(use.op, {}, params_of(use.params)).values(),
                     Reference(*plan, false).forward({})[0].values()))
        << describe(use);
  }
}

}  // namespace
}  // namespace opperf::test
