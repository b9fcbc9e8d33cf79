#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr std::array kTypes = {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"};

// The expected values are MXNet 1.9.1's, with rrelu outside training.
TEST(LeakyRelu, Values) {
  const std::vector<std::pair<const char*, Values>> rows = {
      {"slope=-1", {1, 3, 0, 4}},
      {"act_type=rrelu", {-0.2295, -0.6885, 0, 4}},
      {"act_type=elu", {-0.1580301, -0.2375532, 0, 4}},
      {"act_type=selu", {-1.1113307, -1.6705688, 0, 4.2028041}},
      {"act_type=gelu", {-0.1586553, -0.0040497, 0, 3.9998732}}};
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Array data = vector({-1, -3, 0, 4}, dtype);
    for (const auto& [params, expected] : rows) {
      EXPECT_TRUE(near(run("LeakyReLU", {data}, params_of(params)).values(), expected)) << params;
    }
    EXPECT_TRUE(near(gradients("LeakyReLU", {data})[0], {0.25, 0.25, 0.25, 1}));
  }
}

TEST(LeakyRelu, GammaLiesAlongTheChannels) {
  const ParamStrings prelu = {{"act_type", "prelu"}};
  const Array data = array({1, 3, 2}, {-1, -2, -3, 4, 0, -1});
  for (const Shape& shape : {Shape{3}, Shape{1, 3}}) {
    const std::vector<Array> inputs = {data, array(shape, {1, 2, -3})};
    EXPECT_TRUE(near(run("LeakyReLU", inputs, prelu).values(), {-1, -2, -6, 4, 0, 3}));
    EXPECT_TRUE(near(gradients("LeakyReLU", inputs, prelu)[0], {1, 1, 2, 1, -3, -3}));
    EXPECT_TRUE(near(gradients("LeakyReLU", inputs, prelu)[1], {-3, -3, -1}));
  }
  EXPECT_TRUE(near(gradients("LeakyReLU", {data, vector({2})}, prelu)[1], {-7}));
  EXPECT_TRUE(near(gradients("LeakyReLU", {ramp({0, 2}), vector({1, 2})}, prelu)[1], {0, 0}));
  EXPECT_TRUE(fails_with(
      [&] {
        run("LeakyReLU", {data, vector({1, 2})}, prelu);
      },
      "gamma has shape 2"));
  EXPECT_TRUE(fails_with([&] { run("LeakyReLU", {data}, prelu); }, "takes 2 inputs"));
  EXPECT_TRUE(
      gradients_are_independent("LeakyReLU", {{{3, 5, 7}}, "act_type=prelu"}, DType::float32));
}

TEST(LeakyRelu, GradientsAndTunedPaths) {
  for (const char* type : kTypes) {
    const std::string params = cat("act_type=", type, " slope=0.7 upper_bound=0.9");
    EXPECT_TRUE(gradient_matches_differences("LeakyReLU", {{2, 3, 4}}, params_of(params))) << type;
    for (const Shape& shape : {Shape{37}, Shape{3, 5, 331}}) {
      EXPECT_TRUE(tuned_matches_plain("LeakyReLU", {{shape}, params}));
    }
  }
}

}  // namespace
}  // namespace opperf::test
