#include "runtime/parse.h"
#include "runtime/profiler.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr const char* kConvolution = "Convolution";

/// Moves axis 1 to the end.
Array channels_last(const Array& source) {
  const Shape& from = source.shape();
  Shape to{from[0]};
  for (int axis = 2; axis < from.rank(); ++axis) to.push_back(from[axis]);
  to.push_back(from[1]);
  const int64_t pixels = from.size(2, from.rank());
  const Values values = source.values();
  Values moved(values.size());
  for (int64_t i = 0; i < from.size(); ++i) {
    moved[(i / pixels / from[1] * pixels + i % pixels) * from[1] + i / pixels % from[1]] =
        values[i];
  }
  return array(to, moved, source.dtype());
}

Values convolve_by_loops(const std::vector<Array>& in, const Shape& out, const Tuple& stride,
                         const Tuple& dilate, const Tuple& pad) {
  const Shape& data = in[0].shape();
  const Shape& weight = in[1].shape();
  const Values x = in[0].values();
  const Values w = in[1].values();
  const Values bias = in[2].values();
  const int rank = data.rank();
  const int64_t group_filters = out[1] / (data[1] / weight[1]);
  const auto index = [&](const Shape& shape, int64_t flat, int axis) {
    return flat / shape.size(axis + 1, rank) % shape[axis];
  };
  Values y;
  for (int64_t o = 0; o < out.size(); ++o) {
    const int64_t filter = index(out, o, 1);
    double sum = bias[filter];
    for (int64_t t = filter * weight.size(1, rank); t < (filter + 1) * weight.size(1, rank); ++t) {
      int64_t at =
          index(out, o, 0) * data[1] + filter / group_filters * weight[1] + index(weight, t, 1);
      bool inside = true;
      for (int axis = 2; axis < rank; ++axis) {
        const int64_t position = index(out, o, axis) * stride[axis - 2] - pad[axis - 2] +
                                 index(weight, t, axis) * dilate[axis - 2];
        inside = inside && position >= 0 && position < data[axis];
        at = at * data[axis] + position;
      }
      if (inside) sum += x[at] * w[t];
    }
    y.push_back(sum);
  }
  return y;
}

const std::vector<Example>& small_examples() {
  static const std::vector<Example> kExamples = {
      {{{2, 2, 9}}, "kernel=3 stride=2 dilate=2 pad=1 num_filter=3"},
      {{{2, 4, 5, 6}}, "kernel=(2,3) stride=(1,2) dilate=(2,1) pad=(3,1) num_filter=6 num_group=2"},
      {{{1, 3, 4, 5}}, "kernel=(3,3) stride=(1,1) dilate=(1,1) pad=(1,1) num_filter=3 num_group=3"},
      {{{1, 2, 3, 4, 5}}, "kernel=(2,3,2) stride=(1,2,3) dilate=(2,1,2) pad=(1,0,2) num_filter=2"}};
  return kExamples;
}

TEST(Convolution, GivesMxnetsValuesAndGradients) {
  const ParamStrings params = params_of(
      "kernel=(2,2) stride=(2,1) dilate=(1,2) pad=(1,0) num_filter=2 num_group=2 workspace=8 "
      "cudnn_tune=fastest cudnn_off=true layout=NCHW");
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    const std::vector in = {ramp({1, 2, 3, 4}, dtype), ramp({2, 1, 2, 2}, dtype), ramp({2}, dtype)};
    EXPECT_EQ(run(kConvolution, in, params).shape(), Shape({1, 2, 2, 2}));
    EXPECT_EQ(run(kConvolution, in, params).values(), Values({-2, -1, -9, -4, 15, 17, 23, 2}));
    EXPECT_EQ(gradients(kConvolution, in, params),
              std::vector<Values>(
                  {{0, 0, 1, 1, -2, -2, -1, -1, 0, 0, 1, 1, 4, 4, -2, -2, 2, 2, 3, 3, 4, 4, -2, -2},
                   {5, 2, -4, 4, 1, 5, 9, -4},
                   {4, 4}}));
  }
}

TEST(Convolution, TheReferenceMatchesLoops) {
  std::vector<Example> examples = small_examples();
  // Its columns are unfolded in several tiles, which end inside a row.
  examples.push_back(
      {{{1, 20, 29, 31}}, "kernel=(3,3) stride=(1,1) dilate=(1,1) pad=(1,1) num_filter=1"});
  for (const Example& example : examples) {
    const ParamStrings params = params_of(example.params);
    const std::vector<Array> in = inputs_for(kConvolution, example.shapes, params, DType::float64);
    const Array out = run(kConvolution, in, params);
    const Values expected =
        convolve_by_loops(in, out.shape(), parse_tuple(params[1].second),
                          parse_tuple(params[2].second), parse_tuple(params[3].second));
    EXPECT_TRUE(near(out.values(), expected, 1e-12)) << example.params;
  }
}

TEST(Convolution, GradientsMatchFiniteDifferences) {
  for (const Example& example : small_examples()) {
    EXPECT_TRUE(
        gradient_matches_differences(kConvolution, example.shapes, params_of(example.params)));
  }
  EXPECT_TRUE(gradient_matches_differences(
      kConvolution, {{2, 4, 3, 4}},
      params_of("kernel=(2,2) num_filter=6 num_group=2 layout=NHWC no_bias=1")));
}

TEST(Convolution, ChannelsLastIsTheSameWithTheAxesMoved) {
  for (const Example& example : small_examples()) {
    ParamStrings params = params_of(example.params);
    const std::vector<Array> in = inputs_for(kConvolution, example.shapes, params, DType::float64);
    const Array expected = channels_last(run(kConvolution, in, params));
    params.emplace_back("layout", std::array{"NWC", "NHWC", "NDHWC"}[in[0].shape().rank() - 3]);
    const Array out =
        run(kConvolution, {channels_last(in[0]), channels_last(in[1]), in[2]}, params);
    EXPECT_EQ(out.shape(), expected.shape());
    EXPECT_TRUE(near(out.values(), expected.values(), 1e-12));
  }
}

TEST(Convolution, TunedMatchesPlain) {
  std::vector<Example> examples = {
      {{{2, 17, 9, 11}}, "kernel=(3,3) pad=(1,1) num_filter=19"},
      {{{2, 32, 7, 7}}, "kernel=(3,3) pad=(1,1) num_filter=32 no_bias=1"},
      {{{3, 32, 8, 9}}, "kernel=(1,1) num_filter=48"},
      {{{3, 19, 13, 11}}, "kernel=(1,1) num_filter=21"},
      {{{3, 16, 9, 9}}, "kernel=(1,1) stride=(2,2) num_filter=16"},
      {{{2, 16, 10, 11}}, "kernel=(3,3) stride=(2,2) pad=(1,1) num_filter=32"},
      {{{2, 3, 21, 22}}, "kernel=(7,7) stride=(2,2) pad=(3,3) num_filter=16"},
      {{{2, 12, 9, 8}}, "kernel=(3,2) dilate=(2,3) pad=(2,1) num_filter=18 num_group=3"},
      {{{2, 20, 5, 5}}, "kernel=(3,3) pad=(1,1) num_filter=20 num_group=20"},
      {{{2, 20, 15, 17}}, "kernel=(3,3) stride=(2,2) pad=(1,1) num_filter=20 num_group=20"},
      {{{2, 5, 40}}, "kernel=5 stride=3 pad=2 num_filter=7"},
      {{{1, 4, 5, 6, 7}}, "kernel=(3,2,3) pad=(1,0,1) num_filter=9"},
      {{{1, 1, 1, 1}}, "kernel=(1,1) num_filter=1"},
      {{{2, 9, 8, 6}}, "kernel=(3,3) pad=(1,0) num_filter=10 num_group=2 layout=NHWC"},
      {{{2, 30, 16}}, "kernel=3 num_filter=16 layout=NWC"},
      {{{2, 6, 13, 19}}, "kernel=(3,3) pad=(1,1) num_filter=6 num_group=6"},
      {{{2, 3, 27, 70}}, "kernel=(5,5) stride=(2,2) pad=(2,2) num_filter=6 num_group=3 no_bias=1"},
      {{{2, 3, 50, 51}}, "kernel=(3,3) num_filter=1"},
      {{{3, 3, 256}}, "kernel=3 num_filter=1"},
      {{{1, 2, 301}}, "kernel=3 stride=2 dilate=2 pad=7 num_filter=4"},
      {{{1, 4, 7, 13, 17}},
       "kernel=(2,3,2) stride=(1,2,3) dilate=(2,1,2) pad=(1,0,2) num_filter=4 num_group=2"}};
  examples.insert(examples.end(), small_examples().begin(), small_examples().end());
  for (const Example& example : examples) EXPECT_TRUE(tuned_matches_plain(kConvolution, example));
}

// Sums of small whole numbers are exact in any order.
TEST(Convolution, SlicesOfALargeBatchAddUp) {
  for (const char* text : {"kernel=(1,2) num_filter=8", "kernel=(1,1) num_filter=8"}) {
    const ParamStrings params = params_of(text);
    const auto results = [&](DType dtype) {
      const std::vector in = {ramp({8, 9, 90, 90}, dtype),
                              ramp({8, 9, 1, parse_tuple(params[0].second)[1]}, dtype),
                              ramp({8}, dtype)};
      const Array out = run(kConvolution, in, params);
      std::vector<Values> values = gradients(kConvolution, in, params, ramp(out.shape(), dtype));
      values.push_back(out.values());
      return values;
    };
    EXPECT_TRUE(results(DType::float32) == results(DType::float64)) << text;
  }
}

TEST(Convolution, EachGradientCanBeWantedAlone) {
  for (const char* params : {"kernel=(3,3) num_filter=2", "kernel=(3,3) num_filter=16"}) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      EXPECT_TRUE(gradients_are_independent(kConvolution, {{{2, 4, 10, 10}}, params}, dtype));
    }
  }
}

TEST(Convolution, RunsOnSeveralThreadsAtOnce) {
  EXPECT_TRUE(is_thread_safe(kConvolution, {{{2, 8, 96, 96}}, "kernel=(1,2) num_filter=8"}));
  EXPECT_TRUE(
      is_thread_safe(kConvolution, {{{4, 17, 12, 12}}, "kernel=(3,3) pad=(1,1) num_filter=24"}));
  EXPECT_TRUE(
      is_thread_safe(kConvolution, {{{4, 8, 30, 30}}, "kernel=(3,3) num_filter=8 num_group=8"}));
}

TEST(Convolution, EmptyDataLeavesTheBiasAndZeroGradients) {
  const ParamStrings params = params_of("kernel=2 pad=1 num_filter=2");
  EXPECT_EQ(run(kConvolution, {ramp({1, 0, 1}), ramp({2, 0, 2}), ramp({2})}, params).values(),
            Values({-2, -2, -1, -1}));
  EXPECT_EQ(run(kConvolution, {ramp({1, 1, 0}), ramp({2, 1, 2}), ramp({2})}, params).values(),
            Values({-2, -1}));
  EXPECT_EQ(gradients(kConvolution, {ramp({0, 1, 5}), ramp({2, 1, 2}), ramp({2})}, params),
            std::vector<Values>({{}, Values(4, 0), Values(2, 0)}));
}

TEST(Convolution, HugeStepsStayInBounds) {
  for (const char* params : {"kernel=(2,2) stride=(2147483647,2147483647) num_filter=8",
                             "kernel=(2,1) dilate=(2147483647,2147483647) pad=(1073741824,0) "
                             "stride=(1000000000,1) num_filter=1"}) {
    EXPECT_TRUE(tuned_matches_plain(kConvolution, {{{1, 2, 5, 60}}, params}));
  }
}

TEST(Convolution, NamesItsImplementationAndCountsItsWork) {
  const ParamStrings params = params_of("kernel=(3,3) num_filter=32 num_group=2");
  const std::vector<Array> in = inputs_for(kConvolution, {{2, 32, 6, 6}}, params);
  EXPECT_TRUE(impl_of(kConvolution, in, params).starts_with("onednn:"));
  const PlanPtr plan = plan_call(Registry::global().at(kConvolution), in, params);
  EXPECT_EQ(plan->cost(Pass::forward).flops, 2 * 32 * 16 * (2 * 16 * 9 + 1));
  EXPECT_EQ(plan->cost(Pass::backward).flops, 2 * 32 * 16 * (4 * 16 * 9 + 1));
}

// oneDNN 3 has only a reference kernel for this gradient in the formats that suit oneDNN 2.
TEST(Convolution, TheGradientOfAStridedStemHasAFastKernel) {
  OPPERF_SKIP_ON_GPU("it is about oneDNN");
  const ParamStrings params = params_of("kernel=(7,7) stride=(2,2) pad=(3,3) num_filter=16");
  Profiler profiler;
  gradients(kConvolution, inputs_for(kConvolution, {{2, 3, 32, 32}}, params), params);
  int fast = 0;
  for (const ProfileRecord& record : profiler.take()) {
    fast += record.name.ends_with(kConvolution) && record.impl.starts_with("onednn:") ? 1 : 0;
  }
  EXPECT_EQ(fast, 2);
}

TEST(Convolution, ErrorsSayWhatWouldWork) {
  const std::vector<std::pair<Example, const char*>> rows = {
      {{{{32, 64, 56, 56}, {64, 3, 3, 3}}, "kernel=(3,3) num_filter=64"},
       "Convolution: weight has shape 64x3x3x3, but data 32x64x56x56 with num_filter=64 needs "
       "64x64x3x3"},
      {{{{1, 1, 3}}, "kernel=(3,3) num_filter=1"}, "kernel is (3,3), but data 1x1x3 needs 1 value"},
      {{{{1, 1, 3, 3}}, "kernel=(2,2) stride=2 num_filter=1"}, "stride is (2), but data"},
      {{{{1, 1, 3}}, "kernel=2 dilate=3 num_filter=1"}, "spans 4 elements"},
      {{{{1, 3}}, "kernel=2 num_filter=1"}, "needs 3 to 5 axes"},
      {{{{1, 3, 3}}, "kernel=2 num_filter=2 num_group=2"}, "does not divide the 3 channels"},
      {{{{1, 2, 3}}, "kernel=2 num_filter=3 num_group=2"}, "does not divide num_filter=3"},
      {{{{1, 2, 3}}, "kernel=2 num_filter=3 layout=NCHW"}, "layout=NCHW needs 4 axes"},
      {{{{1, 2, 3}}, "kernel=2 num_filter=3 stride=0"}, "stride: 0 is below 1"},
      {{{{1, 1, 3, 3}}, "kernel=(1,1) num_filter=1 pad=(2000000000,2000000000)"},
       "more than 2^54"}};
  for (const auto& row : rows) {
    EXPECT_TRUE(
        fails_with([&] { inputs_for(kConvolution, row.first.shapes, params_of(row.first.params)); },
                   row.second));
  }
}

}  // namespace
}  // namespace opperf::test
