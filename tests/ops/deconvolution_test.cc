#include "tests/support/examples.h"

namespace opperf::test {
namespace {

TEST(Deconvolution, GivesTheValuesOfMxnet) {
  expect_pinned_values({
      {"Deconvolution",
       {{{1, 2, 3}, {2, 1, 3}, {2}},
        "kernel=(3,) stride=(2,) pad=(1,) adj=(1,) num_filter=2 num_group=2 no_bias=false"},
       {0, 0, -1, -2, -2, -2, 1, 4, 3, 8, 5, 8}},
      {"im2col",
       {{{1, 1, 2, 3}}, "kernel=(2,2) pad=(0,1)"},
       {0, -2, -1, 0, -2, -1, 0, 0, 0, 1, 2, 3, 1, 2, 3, 0}},
      {"col2im", {{{1, 4, 4}}, "kernel=(2,2) output_size=(3,3)"}, {-2, 1, 3, -1, 8, 2, 1, 0, -1}},
  });
}

TEST(Deconvolution, GradientsMatchDifferences) {
  expect_gradients_match_differences({
      {"Deconvolution",
       {{{2, 4, 3, 2}},
        "kernel=(3,2) stride=(2,3) pad=(1,0) adj=(1,2) dilate=(1,2) num_filter=6 num_group=2 "
        "no_bias=false"}},
      {"Deconvolution",
       {{{1, 2, 2, 3, 2}}, "kernel=(2,1,2) num_filter=3 layout=NDHWC no_bias=false"}},
      {"im2col", {{{2, 2, 4, 5}}, "kernel=(2,3) stride=(2,1) pad=(1,2) dilate=(2,1)"}},
      {"col2im", {{{2, 6, 3}}, "kernel=(3,) stride=(2,) pad=(1,) output_size=(6,)"}},
  });
}

TEST(Deconvolution, TunedMatchesPlain) {
  expect_tuned_matches_plain({
      {"Deconvolution",
       {{{3, 19, 7, 9}}, "kernel=(4,4) stride=(2,2) pad=(1,1) num_filter=17 no_bias=false"}},
      {"Deconvolution",
       {{{2, 6, 9, 11}}, "kernel=(3,3) stride=(2,3) adj=(1,2) num_filter=9 num_group=3"}},
      {"Deconvolution", {{{2, 16, 21}}, "kernel=(3,) stride=(2,) target_shape=(40,) num_filter=8"}},
      {"Deconvolution", {{{2, 5, 6, 16}}, "kernel=(2,2) num_filter=8 layout=NHWC no_bias=false"}},
      {"im2col", {{{2, 3, 9, 37}}, "kernel=(3,3) stride=(1,2) pad=(4,1)"}},
      {"im2col", {{{1, 2, 3, 4, 11}}, "kernel=(2,3,2) stride=(2,1,3) pad=(1,1,5) dilate=(2,1,9)"}},
      {"col2im", {{{3, 18, 95}}, "kernel=(3,3) pad=(1,1) output_size=(5,19)"}},
  });
}

TEST(Deconvolution, DataWithoutChannelsGivesTheBias) {
  const std::vector<Array> inputs = {ramp({1, 0, 2}), ramp({0, 2, 1}), vector({5, 7})};
  const ParamStrings params = params_of("kernel=(1,) num_filter=2 no_bias=false");
  EXPECT_EQ(run("Deconvolution", inputs, params).values(), Values({5, 5, 7, 7}));
  EXPECT_EQ(gradients("Deconvolution", inputs, params)[2], Values({2, 2}));
}

TEST(Deconvolution, ErrorsNameTheCause) {
  expect_errors({
      {"Deconvolution", {{{1, 2, 3}}, "kernel=(2,) num_filter=1 adj=(1,)"}, "less than the stride"},
      {"Deconvolution", {{{1, 2, 3}}, "kernel=(2,) num_filter=1 pad=(2,)"}, "leaves nothing"},
      {"Deconvolution",
       {{{1, 2, 3}}, "kernel=(2,) num_filter=1 target_shape=(5,)"},
       "cannot be met"},
      {"Deconvolution", {{{1, 2, 3}}, "kernel=(2,2) num_filter=1"}, "kernel is (2,2)"},
      {"Deconvolution", {{{1, 2, 3}}, "kernel=(2,) num_filter=3 num_group=2"}, "must divide"},
      {"im2col", {{{1, 2, 3, 3}}, "kernel=(2,)"}, "needs 2 values"},
      {"col2im", {{{1, 5, 4}}, "kernel=(2,2) output_size=(3,3)"}, "a multiple of 4 rows"},
      {"col2im", {{{1, 4, 5}}, "kernel=(2,2) output_size=(3,3)"}, "has 4 windows"},
  });
}

}  // namespace
}  // namespace opperf::test
