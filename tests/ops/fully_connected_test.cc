#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr const char* kFullyConnected = "FullyConnected";

TEST(FullyConnected, GivesMxnetsValuesAndGradients) {
  const ParamStrings flat = params_of("num_hidden=2");
  const ParamStrings last = params_of("num_hidden=2 flatten=false");
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    const auto inputs = [&](const Shape& data, int64_t features) {
      return std::vector{ramp(data, dtype), ramp({2, features}, dtype), ramp({2}, dtype)};
    };
    EXPECT_EQ(run(kFullyConnected, inputs({2, 1, 3}, 3), flat).shape(), Shape({2, 2}));
    EXPECT_EQ(run(kFullyConnected, inputs({2, 1, 3}, 3), flat).values(), Values({3, -5, -6, 13}));
    EXPECT_EQ(gradients(kFullyConnected, inputs({2, 1, 3}, 3), flat),
              std::vector<Values>({{-1, 1, 3, -1, 1, 3}, {-1, 1, 3, -1, 1, 3}, {2, 2}}));
    EXPECT_EQ(run(kFullyConnected, inputs({2, 2, 3}, 3), last).shape(), Shape({2, 2, 2}));
    EXPECT_EQ(run(kFullyConnected, inputs({2, 2, 3}, 3), last).values(),
              Values({3, -5, -6, 13, -8, -4, -3, 7}));
    EXPECT_EQ(run(kFullyConnected, inputs({3}, 1), flat).values(), Values({2, 1, 0, 0, -2, -1}));
    EXPECT_EQ(run(kFullyConnected, inputs({3}, 3), last).shape(), Shape({2}));
    EXPECT_EQ(gradients(kFullyConnected, inputs({3}, 3), last),
              std::vector<Values>({{-1, 1, 3}, {-2, -1, 0, -2, -1, 0}, {1, 1}}));
  }
}

TEST(FullyConnected, GradientsMatchFiniteDifferences) {
  for (const char* params : {"num_hidden=5", "num_hidden=5 flatten=0", "num_hidden=1 no_bias=1"}) {
    EXPECT_TRUE(gradient_matches_differences(kFullyConnected, {{2, 3, 4}}, params_of(params)));
    EXPECT_TRUE(gradients_are_independent(kFullyConnected, {{{2, 3, 4}}, params}, DType::float32));
  }
}

TEST(FullyConnected, TunedMatchesPlain) {
  for (const Example& example : std::vector<Example>{{{{33, 3, 43}}, "num_hidden=65"},
                                                     {{{33, 3, 43}}, "num_hidden=17 flatten=0"},
                                                     {{{33, 129}}, "num_hidden=64 no_bias=1"},
                                                     {{{1, 300}}, "num_hidden=70"},
                                                     {{{1, 300}}, "num_hidden=1"},
                                                     {{{50, 30}}, "num_hidden=1"},
                                                     {{{50, 7}}, "num_hidden=45"},
                                                     {{{50}}, "num_hidden=9"}}) {
    EXPECT_TRUE(tuned_matches_plain(kFullyConnected, example));
  }
  EXPECT_TRUE(is_thread_safe(kFullyConnected, {{{40, 100}}, "num_hidden=64"}));
}

TEST(FullyConnected, EmptyDataLeavesTheBiasAndZeroGradients) {
  const ParamStrings params = params_of("num_hidden=2");
  EXPECT_EQ(run(kFullyConnected, {ramp({2, 0}), ramp({2, 0}), ramp({2})}, params).values(),
            Values({-2, -1, -2, -1}));
  EXPECT_EQ(gradients(kFullyConnected, {ramp({0, 3}), ramp({2, 3}), ramp({2})}, params),
            std::vector<Values>({{}, Values(6, 0), Values(2, 0)}));
}

TEST(FullyConnected, CountsTheBiasOnce) {
  const ParamStrings params = params_of("num_hidden=5");
  const PlanPtr plan = plan_call(Registry::global().at(kFullyConnected),
                                 inputs_for(kFullyConnected, {{2, 3}}, params), params);
  EXPECT_EQ(plan->cost(Pass::forward).flops, 70);
  EXPECT_EQ(plan->cost(Pass::backward).flops, 130);
}

TEST(FullyConnected, ErrorsSayWhatWouldWork) {
  EXPECT_TRUE(fails_with(
      [] {
        inputs_for(kFullyConnected, {{4, 3, 2}, {5, 2}}, params_of("num_hidden=5"));
      },
      "FullyConnected: weight has shape 5x2, but data 4x3x2 with num_hidden=5 needs 5x6"));
  EXPECT_TRUE(fails_with(
      [] {
        inputs_for(kFullyConnected, {{4, 3}}, params_of("num_hidden=4611686018427387904"));
      },
      "more than 2^54 elements"));
}

}  // namespace
}  // namespace opperf::test
