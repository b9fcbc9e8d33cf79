#include "runtime/autograd.h"
#include "tests/support/examples.h"

namespace opperf::test {
namespace {

TEST(Deprecated, PoolingGivesTheValuesOfMxnet) {
  expect_pinned_values({
      {"Pooling_v1", {{{1, 1, 2, 2}}, "kernel=(1,2) pad=(0,1)"}, {0, -1, 0, 0, 1, 1}},
      {"Pooling_v1",
       {{{1, 1, 3, 3}}, "kernel=(2,2) stride=(2,2) pool_type=avg pooling_convention=full"},
       {0, 0.75, 0.5, -0.25}},
  });
}

TEST(Deprecated, PoolingGivesEveryTieTheGradient) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Array data = array({1, 1, 2, 2}, {3, 1, 3, 3}, dtype);
    EXPECT_EQ(gradients("Pooling_v1", {data}, {{"kernel", "(2,2)"}})[0], Values({1, 0, 1, 1}));
  }
}

TEST(Deprecated, BatchNormReturnsTheVariance) {
  const std::vector<Array> inputs = {array({2, 1}, {1, 7}), vector({1}), vector({0}), vector({0}),
                                     vector({1})};
  const autograd::Record record;
  EXPECT_EQ(invoke("BatchNorm_v1", inputs, {{"output_mean_var", "true"}})[2].values(), Values({9}));
}

TEST(Deprecated, GradientsMatchDifferences) {
  expect_gradients_match_differences({
      {"BatchNorm_v1", {{{4, 3}}, "fix_gamma=false eps=0.5"}},
      {"BatchNorm_v1", {{{2, 2, 2, 2}}, "use_global_stats=true"}},
      {"Pooling_v1", {{{1, 2, 5, 4}}, "kernel=(3,2) pad=(1,1) stride=(2,1)"}},
      {"Pooling_v1",
       {{{1, 2, 5, 5}}, "kernel=(2,2) stride=(2,2) pool_type=avg pooling_convention=full"}},
  });
}

TEST(Deprecated, TunedMatchesPlain) {
  expect_tuned_matches_plain({
      {"BatchNorm_v1", {{{5, 3, 7, 9}}, "fix_gamma=false"}},
      {"CuDNNBatchNorm", {{{5, 7, 9}}, "axis=2"}},
      {"Convolution_v1", {{{2, 8, 9, 7}}, "kernel=(3,3) num_filter=8"}},
      {"Pooling_v1",
       {{{2, 3, 12, 38}}, "kernel=(3,3) pad=(1,1) stride=(2,2) pooling_convention=full"}},
      {"Pooling_v1",
       {{{2, 3, 9, 21}}, "kernel=(2,2) stride=(2,2) pool_type=avg pooling_convention=full"}},
      {"Pooling_v1", {{{2, 3, 5, 7}}, "global_pool=true"}},
  });
}

TEST(Deprecated, TakeOnlyTheirOwnParameters) {
  expect_errors({
      {"BatchNorm_v1", {{{2, 3}}, "axis=0"}, "axis"},
      {"Convolution_v1", {{{1, 2, 5}}, "kernel=(3,) num_filter=1"}, "4 to 5 axes"},
      {"Pooling_v1", {{{1, 1, 4, 4}}, "kernel=(2,2) pool_type=lp"}, "lp"},
      {"Pooling_v1", {{{1, 1, 4, 4}}, ""}, "kernel is ()"},
  });
}

}  // namespace
}  // namespace opperf::test
