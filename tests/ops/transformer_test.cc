#include <cmath>
#include <numeric>

#include "runtime/profiler.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"
#include "tests/support/threads.h"

namespace opperf::test {
namespace {

constexpr const char* kAttention = "scaled_dot_product_attention";

/// With a mask of numbers in place of the generated one of bools.
std::vector<Array> with_added_mask(std::vector<Array> inputs) {
  inputs[3] = random_array({inputs[3].shape(), inputs[0].dtype()});
  return inputs;
}

TEST(Attention, WeighsTheValuesThatAQuerySees) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    // The scores are 0 and log 3 in both rows.
    std::vector<Array> in = {array({2, 1}, {1, 1}, dtype), array({2, 1}, {0, std::log(3)}, dtype),
                             array({2, 1}, {4, 8}, dtype)};
    EXPECT_TRUE(near(run(kAttention, in).values(), {7, 7}));
    EXPECT_TRUE(near(run(kAttention, in, params_of("scale=2")).values(), {7.6, 7.6}));
    EXPECT_TRUE(near(run(kAttention, in, params_of("scale=0")).values(), {6, 6}));
    EXPECT_TRUE(near(run(kAttention, in, params_of("is_causal=true")).values(), {4, 7}));
    const ParamStrings masked = params_of("use_attn_mask=true");
    in.push_back(array({2, 2}, {0, 1, 0, 0}, DType::boolean));
    EXPECT_TRUE(near(run(kAttention, in, masked).values(), {8, 0}));
    EXPECT_TRUE(near(gradients(kAttention, in, masked)[2], {0, 1}));
    in[3] = array({2, 2}, {std::log(3), 0, -kInf, -kInf}, dtype);
    EXPECT_TRUE(near(run(kAttention, in, masked).values(), {6, 0}));
    EXPECT_TRUE(near(gradients(kAttention, in, masked)[3], {-1, 1, 0, 0}));
  }
}

TEST(Attention, GradientsMatchFiniteDifferences) {
  const std::vector<Shape> shapes = {{2, 4, 3, 2}, {2, 2, 5, 2}, {2, 2, 5, 3}};
  for (const char* params : {"scale=-0.7", "is_causal=true", "use_attn_mask=true"}) {
    const Example example = {shapes, cat("enable_gqa=true ", params)};
    EXPECT_TRUE(gradient_matches_differences(kAttention, shapes, params_of(example.params)));
    EXPECT_TRUE(gradients_are_independent(kAttention, example, DType::float32));
  }
}

/// Sums of a few hundred terms that cancel, each with the rounding of an exponential's argument.
void expect_attention_right(const std::vector<Array>& inputs, const std::string& params) {
  EXPECT_TRUE(matches_reference(kAttention, inputs, params_of(params), 5e-5)) << params;
}

TEST(Attention, TunedMatchesPlainWithAnyNumberOfThreads) {
  const std::vector<std::vector<Shape>> cases = {
      {{131, 19}, {201, 19}, {201, 70}},  // one head, which threads must share
      {{2, 4, 37, 33}, {2, 2, 21, 33}},   // blocks of rows that span heads
      {{1, 3, 1, 70}, {1, 1, 801, 70}},   // decoding, with the keys shared out
      {{3, 2, 2, 5}, {3, 2, 99, 5}}};
  for (const int threads : {1, 3}) {
    if (tests_gpu() && threads > 1) break;
    const Threads team(threads);
    for (const std::vector<Shape>& shapes : cases) {
      for (const char* kind : {"is_causal=true", "use_attn_mask=true", "scale=0.1"}) {
        const std::string params = cat("enable_gqa=true ", kind);
        std::vector<Array> inputs = inputs_for(kAttention, shapes, params_of(params));
        // With one visible key the query's gradient is 0, which gives no scale to compare at.
        if (inputs[0].shape()[inputs[0].shape().rank() - 2] == 1 && *kind == 'i') continue;
        expect_attention_right(inputs, params);
        if (inputs.size() > 3) expect_attention_right(with_added_mask(inputs), params);
        inputs[0] = with_special_values(inputs[0]);
        expect_attention_right(inputs, params);
      }
    }
  }
}

TEST(Attention, TheWeightsOfEachQuerySumToOneUnderAnyFiniteMask) {
  const ParamStrings masked = params_of("use_attn_mask=true");
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    for (const int64_t queries : {1, 70}) {
      for (const double low : {-1e4, -1e9, -3e38}) {
        // The mask is fixed, as a padding mask is, so no gradient of it is wanted.
        const std::vector<Array> in = {
            random_array({{2, queries, 8}, dtype}), random_array({{2, 300, 8}, dtype}, {}, 2),
            random_array({{2, 300, 8}, dtype}, {}, 3), vector(Values(300, low))};
        const PlanPtr plan = plan_call(Registry::global().at(kAttention), in, masked);
        const std::vector<Array> placed_in = placed(in, device_for(*plan->op));
        const std::vector<Array> out = execute(plan, placed_in, {}, {});
        const std::vector<Array> ones = placed(
            std::vector{array(out[0].shape(), Values(16 * queries, 1), dtype)}, out[0].device());
        const Array value_grad(plan->in[2], out[0].device());
        execute_backward(plan, ones, placed_in, out, std::vector<Array>{{}, {}, value_grad, {}},
                         {});
        const Values values = value_grad.values();
        const double total = std::accumulate(values.begin(), values.end(), 0.0);
        EXPECT_NEAR(total / static_cast<double>(16 * queries), 1, is_half(dtype) ? 1e-2 : 1e-5)
            << cat(dtype, ", ", queries, " queries, ", low);
      }
    }
  }
}

TEST(Attention, AMaskThatLowersAWholeRowChangesNothing) {
  OPPERF_SKIP_ON_GPU("a GPU adds the mask in float32, which rounds the scores away");
  for (const int64_t queries : {2, 70}) {
    std::vector<Array> in = inputs_for(kAttention, {{2, queries, 8}, {2, 300, 8}});
    const Values output = run(kAttention, in).values();
    const std::vector<Values> expected = gradients(kAttention, in);
    Values levels(queries, -1e9);
    levels[0] = 0;
    in.push_back(array({queries, 1}, levels));
    const ParamStrings masked = params_of("use_attn_mask=true");
    EXPECT_TRUE(near(run(kAttention, in, masked).values(), output));
    const std::vector<Values> found = gradients(kAttention, in, masked);
    for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(near(found[i], expected[i], 1e-5));
  }
}

TEST(Attention, HugeScoresKeepTheirWeights) {
  const Domain huge = Domain::uniform(-1e4, 1e4);
  for (const int64_t queries : {1, 20}) {
    const std::vector<Array> in = {random_array({{8, queries, 64}}, huge),
                                   random_array({{8, 5, 64}}, huge, 2), random_array({{8, 5, 1}})};
    const Values weights = gradients(kAttention, in)[2];
    EXPECT_EQ(std::accumulate(weights.begin(), weights.end(), 0.0), 8 * queries);
  }
  const Array twins = array({2, 1}, {1e4, 1e4});
  EXPECT_TRUE(near(gradients(kAttention, {array({1, 1}, {1e4}), twins, twins})[2], {0.5, 0.5}));
}

TEST(Attention, NeitherPassHoldsTheScores) {
  OPPERF_SKIP_ON_GPU("a GPU holds as many scores as fill it, which GpuAttention tests");
  constexpr int64_t kLength = 2048;
  const Threads team(2);
  for (const DType dtype : {DType::float32, DType::float64}) {
    const std::vector<Array> inputs = inputs_for(kAttention, {{kLength, 8}}, {}, dtype);
    Profiler profiler;
    gradients(kAttention, inputs);
    int passes = 0;
    for (const ProfileRecord& record : profiler.take()) {
      if (!record.name.ends_with(kAttention)) continue;
      ++passes;
      EXPECT_LT(record.workspace_bytes, kLength * kLength * size_of(dtype) / 25) << record.name;
    }
    EXPECT_EQ(passes, 2);
  }
}

TEST(Attention, EmptyAxesGiveWhatIsLeft) {
  EXPECT_EQ(run(kAttention, {ramp({2, 3}), ramp({0, 3}), ramp({0, 1})}).values(), Values({0, 0}));
  EXPECT_EQ(run(kAttention, {ramp({1, 0}), ramp({2, 0}), ramp({2, 1})}).values(), Values({-1.5}));
  EXPECT_EQ(gradients(kAttention, {ramp({0, 1}), ramp({2, 1}), ramp({2, 1})})[1], Values({0, 0}));
}

TEST(RmsNorm, DividesByTheRootMeanSquare) {
  const Array x = array({2, 2}, {1, 7, 0, 0});
  EXPECT_TRUE(near(run("rms_norm", {x, vector({1, 2})}).values(), {0.2, 2.8, 0, 0}));
  EXPECT_TRUE(near(
      run("rms_norm", {x}, params_of("no_weight=true normalized_shape=(2,2) eps=3.5")).values(),
      {0.25, 1.75, 0, 0}));
  EXPECT_TRUE(near(run("rms_norm", {vector({1e30, 7e30}), vector({1, 1})}).values(), {0.2, 1.4}));
}

TEST(Rope, TurnsEachPairByItsAngle) {
  const std::vector<Array> in = {array({1, 5}, {1, 2, 3, 4, 5}), vector({0, 1}), vector({1, 0})};
  EXPECT_EQ(run("rope", in).values(), Values({-3, 2, 1, 4, 5}));
  EXPECT_EQ(run("rope", in, params_of("interleaved=true")).values(), Values({-2, 1, 3, 4, 5}));
}

TEST(Transformer, GradientsAndTunedPathsOfTheSmallerOperatorsAreRight) {
  const std::vector<std::pair<const char*, const char*>> rows = {{"rms_norm", "eps=0.1"},
                                                                 {"rms_norm", "no_weight=true"},
                                                                 {"rope", ""},
                                                                 {"rope", "interleaved=true"}};
  for (const auto& [op, params] : rows) {
    EXPECT_TRUE(gradient_matches_differences(op, {{2, 3, 5}}, params_of(params)));
    EXPECT_TRUE(gradients_are_independent(op, {{{2, 3, 5}}, params}, DType::float32));
    EXPECT_TRUE(tuned_matches_plain(op, {{{3, 41, 301}}, params}));
  }
}

TEST(Transformer, BadRequestsAreNamed) {
  struct Row {
    const char* op;
    Example example;
    const char* message;
  };
  const std::vector<Row> rows = {
      {kAttention, {{{4}}, ""}, "needs 2 or more axes"},
      {kAttention, {{{3, 4}, {3, 5}}, ""}, "only in its heads and its length"},
      {kAttention, {{{3, 4}, {3, 4}, {2, 4}}, ""}, "only in its last axis"},
      {kAttention, {{{4, 3, 4}, {2, 3, 4}}, ""}, "needs enable_gqa"},
      {kAttention, {{{4, 3, 4}, {3, 3, 4}}, "enable_gqa=true"}, "no multiple"},
      {kAttention, {{{3, 4}, {3, 4}, {3, 4}, {2, 3}}, "use_attn_mask=true"}, "does not broadcast"},
      {kAttention, {{{3, 4}}, "use_attn_mask=true is_causal=true"}, "cannot be given together"},
      {kAttention, {{{3, 4}}, "dropout_p=0.1"}, "dropout_p is 0.1"},
      {"rms_norm", {{{3, 4}}, "normalized_shape=(3,)"}, "last axes of input 3x4"},
      {"rope", {{{3, 4}, {3, 3}}, ""}, "only 2 pairs"},
      {"rope", {{{3, 4}, {2, 2}}, ""}, "do not broadcast"}};
  for (const Row& row : rows) {
    EXPECT_TRUE(
        fails_with([&] { inputs_for(row.op, row.example.shapes, params_of(row.example.params)); },
                   row.message));
  }
}

}  // namespace
}  // namespace opperf::test
