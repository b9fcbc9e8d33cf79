#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

struct Row {
  const char* op;
  const char* params;
  Values value;  ///< at -3, -0.5 and 2
};

// Computed with PyTorch.
const std::vector<Row>& rows() {
  static const std::vector<Row> table = {
      {"softsign", "", {-0.75, -0.33333333, 0.66666667}},
      {"hard_sigmoid", "", {0, 0.4, 0.9}},
      {"hard_sigmoid", "alpha=-1 beta=0.25", {1, 0.75, 0}},
      {"_contrib_div_sqrt_dim", "", {-1.7320508, -0.28867513, 1.1547005}},
      {"log_sigmoid", "", {-3.0485874, -0.97407698, -0.12692801}},
      {"Activation", "act_type=log_sigmoid", {-3.0485874, -0.97407698, -0.12692801}},
      {"mish", "", {-0.14564746, -0.22074377, 1.943959}},
      {"Activation", "act_type=mish", {-0.14564746, -0.22074377, 1.943959}},
      {"silu", "", {-0.14227762, -0.18877033, 1.7615942}},
      {"gelu", "", {-0.0040496941, -0.15426877, 1.9544997}},
      {"gelu", "approximate=tanh", {-0.0036373921, -0.15428599, 1.9545977}},
  };
  return table;
}

TEST(Activations, ValuesAreThePeers) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Row& row : rows()) {
      const Array y = run(row.op, {vector({-3, -0.5, 2}, dtype)}, params_of(row.params));
      EXPECT_TRUE(near(y.values(), row.value)) << row.op;
    }
  }
}

TEST(Activations, GradientsAndTunedPathsAreRight) {
  for (const Row& row : rows()) {
    EXPECT_TRUE(gradient_matches_differences(row.op, {{3, 7}}, params_of(row.params)));
    EXPECT_TRUE(tuned_matches_plain(row.op, {{{3, 347}}, row.params}));
  }
  EXPECT_TRUE(gradient_matches_differences("swiglu", {{3, 7}}));
  EXPECT_TRUE(tuned_matches_plain("swiglu", {{{3, 347}}, ""}));
  EXPECT_TRUE(gradients_are_independent("swiglu", {{{3, 7}}, ""}, DType::float32));
}

TEST(Activations, HardSigmoidIsFlatFromItsKinksOn) {
  EXPECT_TRUE(
      near(gradients("hard_sigmoid", {vector({-2.5, -2.4, 2.4, 2.5})})[0], {0, 0.2, 0.2, 0}));
}

TEST(MaskedSoftmax, GivesMaskedElementsNoWeightWhateverTheyHold) {
  const Array data = array({2, 3}, {1, kNan, 2, 4, 5, 6});
  for (const DType dtype : {DType::boolean, DType::float32, DType::int32}) {
    const std::vector<Array> in = {data, array({2, 3}, {1, 0, 1, 0, 0, 0}, dtype)};
    EXPECT_TRUE(near(run("masked_softmax", in).values(), {0.2689414, 0, 0.7310586, 0, 0, 0}));
    EXPECT_TRUE(near(run("masked_log_softmax", in).values(),
                     {-1.3132617, -kInf, -0.3132617, -kInf, -kInf, -kInf}));
    EXPECT_TRUE(near(gradients("masked_log_softmax", in)[0], {0.4621172, 0, -0.4621172, 0, 0, 0}));
  }
}

TEST(MaskedSoftmax, GradientsAndTunedPathsAreRight) {
  EXPECT_TRUE(gradient_matches_differences("masked_softmax", {{2, 3, 5}, {2, 1, 5}},
                                           params_of("temperature=-0.7")));
  for (const char* op : {"masked_softmax", "masked_log_softmax"}) {
    for (const Shape& mask : {Shape{5, 99, 67}, Shape{5, 1, 67}, Shape{99, 1}}) {
      for (const char* params : {"axis=1 temperature=-2", "normalize=false"}) {
        EXPECT_TRUE(tuned_matches_plain(op, {{{5, 99, 67}, mask}, params}));
      }
    }
    EXPECT_TRUE(fails_with([&] { run(op, {ramp({2, 3}), ramp({2, 2})}); }, "does not broadcast"));
  }
}

}  // namespace
}  // namespace opperf::test
