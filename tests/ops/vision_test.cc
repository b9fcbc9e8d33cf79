#include "tests/support/examples.h"

namespace opperf::test {
namespace {

constexpr const char* kResize = "_contrib_BilinearResize2D";
constexpr const char* kAdaptive = "_contrib_AdaptiveAvgPooling2D";
constexpr const char* kAlign = "_contrib_ROIAlign";

std::string affine(const char* size) {
  return cat("transform_type=affine sampler_type=bilinear target_shape=", size);
}

TEST(Vision, GivesTheValuesOfMxnet) {
  expect_pinned_values({
      {"BilinearSampler", {{{1, 1, 2, 3}, {1, 2, 1, 2}}, ""}, {0, 1}},
      {"GridGenerator",
       {{{1, 6}}, "transform_type=affine target_shape=(2,3)"},
       {3, 1, -1, 1, -1, -3, 0, 1, 2, 4, 5, 6}},
      {"GridGenerator",
       {{{1, 2, 2, 3}}, "transform_type=warp"},
       {-3, -1, 1, 0, 2, 4, 7, -5, -3, 1, 3, 5}},
      {"Correlation", {{{1, 2, 3, 3}, {1, 2, 3, 3}}, ""}, {-2, 1, 4, 7, 10, -1, 2, -2, 1}},
      {"Correlation",
       {{{1, 1, 3, 3}, {1, 1, 3, 3}}, "is_multiply=false kernel_size=3 pad_size=1"},
       {2.44444, 2.55556, 2, 2, 0, 1.66667, 2.33333, 3, 2.66667}},
      {"UpSampling",
       {{{1, 1, 1, 2}, {1, 1, 2, 4}}, "scale=2 sample_type=nearest multi_input_mode=sum"},
       {-4, -3, -1, 0, 0, 1, 3, -3}},
      {"UpSampling",
       {{{1, 1, 1, 2}, {1, 1, 4, 4}}, "scale=2 sample_type=bilinear num_filter=1"},
       {-6, -10, 1, -4, 0, -1, -4, -1}},
      {"_contrib_AdaptiveAvgPooling2D",
       {{{1, 1, 3, 5}}, "output_size=(2,3)"},
       {1, 0.166667, 0.5, 2.5, 1.66667, 0.25}},
      {"_contrib_BilinearResize2D",
       {{{1, 1, 2, 3}}, "height=3 width=2 align_corners=false"},
       {-1.75, -0.25, -0.25, 1.25, 1.25, 2.75}},
  });
  const std::vector<Array> inputs = {ramp({1, 1, 4, 5}), array({1, 5}, {0, 1, -1, 7, 5})};
  const ParamStrings params = params_of("pooled_size=(2,3) spatial_scale=0.5");
  EXPECT_TRUE(near(run("ROIPooling", inputs, params).values(), {4, 1, 2, 4, 4, 4}));
  EXPECT_TRUE(
      near(run(kAlign, inputs, params).values(), {0.5625, -0.625, 0.375, 2.5, 1.3125, 2.3125}));
}

TEST(Vision, GradientsMatchDifferences) {
  expect_gradients_match_differences({
      {"BilinearSampler", {{{2, 2, 3, 4}, {2, 2, 3, 2}}, ""}},
      {"SpatialTransformer", {{{2, 2, 4, 3}}, affine("(3,5)")}},
      {"GridGenerator", {{{2, 6}}, "transform_type=affine target_shape=(3,4)"}},
      {"GridGenerator", {{{2, 2, 3, 4}}, "transform_type=warp"}},
      {"Correlation", {{{1, 2, 5, 6}}, "kernel_size=3 pad_size=2 stride1=2"}},
      {"Correlation",
       {{{2, 2, 4, 3}}, "max_displacement=2 stride2=2 pad_size=2 is_multiply=false"}},
      {"UpSampling", {{{2, 2, 2, 2}, {2, 1, 1, 4}}, "scale=2 sample_type=nearest"}},
      {"UpSampling", {{{1, 2, 2, 3}}, "scale=3 sample_type=bilinear"}},
      {"ROIPooling", {{{2, 2, 7, 6}, {5, 5}}, "pooled_size=(2,2) spatial_scale=0.5"}},
      {kAlign,
       {{{2, 4, 5, 6}, {3, 5}}, "pooled_size=(1,2) spatial_scale=1 position_sensitive=true"}},
      {kAdaptive, {{{1, 2, 5, 3}}, "output_size=(3,4)"}},
      {kResize, {{{1, 2, 3, 7}}, "height=5 width=3"}},
  });
}

TEST(Vision, TunedMatchesPlain) {
  expect_tuned_matches_plain({
      {"BilinearSampler", {{{3, 19, 9, 11}, {3, 2, 17, 19}}, ""}},
      {"BilinearSampler", {{{2, 3, 1, 13}}, ""}},
      {"SpatialTransformer", {{{2, 5, 9, 7}}, affine("(6,11)")}},
      {"GridGenerator", {{{3, 6}}, "transform_type=affine target_shape=(5,19)"}},
      {"GridGenerator", {{{3, 2, 5, 19}}, "transform_type=warp"}},
      {"Correlation", {{{3, 5, 11, 21}}, "max_displacement=3 pad_size=1"}},
      {"Correlation",
       {{{1, 9, 14, 37}}, "kernel_size=3 max_displacement=3 stride1=2 stride2=2 pad_size=5"}},
      {"Correlation", {{{2, 2, 9, 19}}, "stride1=3 pad_size=1 is_multiply=false"}},
      {"UpSampling", {{{2, 3, 5, 19}}, "scale=3 sample_type=nearest"}},
      {"UpSampling",
       {{{2, 3, 4, 10}, {2, 3, 2, 5}}, "scale=2 sample_type=nearest multi_input_mode=sum"}},
      {"UpSampling", {{{2, 3, 7, 9}}, "scale=2 sample_type=bilinear"}},
      {"ROIPooling", {{{3, 19, 21, 30}, {7, 5}}, "pooled_size=(3,5) spatial_scale=0.3"}},
      {kAlign, {{{3, 19, 21, 30}, {7, 5}}, "pooled_size=(3,5) spatial_scale=0.3 aligned=true"}},
      {kAlign,
       {{{2, 30, 9, 8}, {5, 5}},
        "pooled_size=(2,3) spatial_scale=1 sample_ratio=2 position_sensitive=true"}},
      {kAdaptive, {{{2, 3, 17, 61}}, "output_size=(5,19)"}},
      {kAdaptive, {{{2, 3, 7, 7}}, ""}},
      {kResize, {{{2, 3, 5, 19}}, "height=11 width=43"}},
      {kResize, {{{2, 3, 15, 71}}, "height=4 width=19 align_corners=false"}},
  });
}

TEST(Vision, WildPointsLieOutsideOrGiveNan) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const std::vector<Array> inputs = {
        array({1, 1, 2, 2}, {1, 2, 3, 4}, dtype),
        array({1, 2, 1, 5}, {0, 3e38, -kInf, kNan, 0, 0, 0, 0, 0, kInf}, dtype)};
    EXPECT_TRUE(near(run("BilinearSampler", inputs).values(), {2.5, 0, 0, kNan, 0}));
    EXPECT_TRUE(near(gradients("BilinearSampler", inputs)[0], Values(4, 0.25)));
  }
}

TEST(Vision, WildRegionsAreSafe) {
  const Array rois = array(
      {7, 5}, {2, 0, 0, 1, 1, -1,   0, 0, 1,     1,     kNan, 0,    0, 1,    1, 0,   0,   kNan,
               1, 1, 0, 0, 0, kInf, 1, 0, -3e38, -3e38, 3e38, 3e38, 1, -1e9, 0, 1e9, 1e18});
  const std::vector<Array> inputs = {random_array({{2, 1, 4, 4}}, Domain::positive()), rois};
  const ParamStrings params = params_of("pooled_size=(2,2) spatial_scale=1");
  for (const char* op : {"ROIPooling", kAlign}) {
    const Values values = run(op, inputs, params).values();
    EXPECT_EQ(Values(values.begin(), values.begin() + 20), Values(20, 0)) << op;
    EXPECT_TRUE(matches_reference(op, inputs, params));
  }
}

TEST(Vision, ErrorsNameTheCause) {
  expect_errors({
      {"BilinearSampler", {{{2, 1, 3, 3}, {1, 2, 3, 3}}, ""}, "needs 2x2x3x3"},
      {"BilinearSampler", {{{2, 1, 0, 3}}, ""}, "have no pixels"},
      {"SpatialTransformer", {{{2, 1, 3, 3}}, affine("(0,0)")}, "a positive height and width"},
      {"GridGenerator", {{{2, 5}}, "transform_type=affine"}, "batch by 6"},
      {"Correlation", {{{1, 1, 9, 9}}, "kernel_size=2"}, "must be odd"},
      {"Correlation", {{{1, 1, 2, 9}}, ""}, "need 3 elements"},
      {"UpSampling",
       {{{1, 1, 2, 2}, {1, 1, 3, 3}}, "scale=2 sample_type=nearest"},
       "does not scale up"},
      {"UpSampling",
       {{{1, 3, 2, 2}}, "scale=2 sample_type=bilinear num_filter=2"},
       "has 3 channels"},
      {"ROIPooling", {{{1, 1, 4, 4}, {2, 4}}, "pooled_size=(2,2) spatial_scale=1"}, "needs 2x5"},
      {kAlign,
       {{{1, 3, 4, 4}}, "pooled_size=(2,2) spatial_scale=1 position_sensitive=true"},
       "a multiple of 4 channels"},
      {kResize, {{{1, 1, 4, 4}}, "mode=odd_scale"}, "needs scale_height"},
      {kResize, {{{1, 1, 4, 4}}, "scale_width=0.1"}, "have no pixels"},
      {kAdaptive, {{{1, 1, 4, 4}}, "output_size=(1,2,3)"}, "at most 2"},
  });
}

}  // namespace
}  // namespace opperf::test
