// The operators of language models: packed attention, experts, cross-entropy and sampling.
#include <cmath>
#include <set>

#include "runtime/judge.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

Array indices(const Values& values) { return vector(values, DType::int32); }

Plan plan_for(const char* name, const std::vector<Array>& inputs, const ParamStrings& params) {
  const OpDef& op = Registry::global().at(name);
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Array& input : inputs) types.push_back(input.type());
  return make_plan(op, parse_params(op, params, types.size()), types);
}

TEST(PackedAttention, TheLastQueryStandsAtTheLastKey) {
  // With equal scores, a query gives the mean of the values that it sees.
  const std::vector inputs = {array({6, 1, 1}, Values(6, 0)), array({5, 1, 1}, Values(5, 0)),
                              array({5, 1, 1}, {1, 3, 8, 20, 99}), indices({0, 2, 5}),
                              indices({0, 3, 4})};
  const auto with = [&](const char* window) {
    return run("varlen_attn", inputs, {{"window_size", window}}).values();
  };
  EXPECT_TRUE(near(with("(-1,-1)"), {4, 4, 20, 20, 20, 0}));
  EXPECT_TRUE(near(with("(-1,0)"), {2, 4, 0, 0, 20, 0}));
  EXPECT_TRUE(near(with("(1,0)"), {2, 5.5, 0, 0, 20, 0}));
  EXPECT_TRUE(near(with("(0,1)"), {5.5, 8, 0, 20, 20, 0}));
}

TEST(PackedAttention, MatchesTheReference) {
  for (const char* window : {"(-1,-1)", "(-1,0)", "(9,2)"}) {
    const ParamStrings params = {{"window_size", window}, {"enable_gqa", "1"}};
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      // The gradients inherit the rounding of the stored output.
      const auto expect = [&](const char* op, const std::vector<Shape>& shapes) {
        EXPECT_TRUE(matches_reference(op, inputs_for(op, shapes, params, dtype), params,
                                      is_half(dtype) ? 5e-2 : 2e-5))
            << op << " " << to_text(shapes[0]) << " " << window;
      };
      expect("varlen_attn", {{100, 2, 8}, {40, 1, 8}, {40, 1, 5}, {3}});
      expect("varlen_attn", {{20, 2, 5}, {45, 2, 5}, {45, 2, 5}, {14}});
      expect("paged_attention", {{2, 4, 9}, {30, 11, 2, 9}});
      expect("paged_attention", {{24, 2, 8}, {6, 7, 1, 8}, {6, 7, 1, 8}, {3}});
    }
  }
  EXPECT_TRUE(gradient_matches_differences("varlen_attn", {{6, 2, 3}, {9, 2, 3}},
                                           params_of("window_size=(2,0)")));
}

TEST(PackedAttention, NamesAnIndexThatMakesNoSense) {
  std::vector<Array> inputs = inputs_for("paged_attention", {{1, 1, 2}, {2, 4, 1, 2}});
  const auto refuses = [&](size_t input, const Array& value, const char* message) {
    std::vector<Array> spoilt = inputs;
    spoilt[input] = value;
    return fails_with([&] { run("paged_attention", spoilt).values(); }, message);
  };
  EXPECT_TRUE(refuses(3, indices({0, 2}), "cu_seq_q[1] is 2, but its values must ascend"));
  EXPECT_TRUE(refuses(4, indices({9}), "seqused_k[0] is 9, but a row of block_table holds 2"));
  EXPECT_TRUE(refuses(5, array({1, 2}, {0, 2}, DType::int32), "block_table[0,1] is 2"));
  // A page that the sequence does not reach may be anything.
  inputs[4] = indices({4});
  inputs[5] = array({1, 2}, {1, -1}, DType::int32);
  EXPECT_TRUE(matches_reference("paged_attention", inputs));
}

TEST(PackedAttention, CountsOnlyWhatItsWindowSees) {
  const ParamStrings params = params_of("window_size=(1,0)");
  // The sequences have 1, 2 and 3 tokens, and so 1, 3 and 5 pairs.
  const Plan packed = plan_for("varlen_attn", inputs_for("varlen_attn", {{6, 2, 4}}), params);
  EXPECT_EQ(packed.cost(Pass::forward).flops, 2 * 9 * (4 * 4 + 28));
  const Plan paged =
      plan_for("paged_attention", inputs_for("paged_attention", {{1, 1, 4}, {5, 8, 1, 4}}), params);
  EXPECT_EQ(paged.cost(Pass::forward).bytes, 4 * (4 + 2 * 2 * 4 + 2 + 1 + 5 + 4 + 1));
}

TEST(Experts, RoutingFeedsTheGroupedProduct) {
  const Array logits = array({2, 3}, {0, -kInf, std::log(3), 5, 5, 5});
  const std::vector<Array> routed = run_all("moe_route", {logits});
  EXPECT_TRUE(near(routed[0].values(), {0.75, 0.25, 0.5, 0.5}));
  EXPECT_EQ(routed[1].values(), Values({2, 0, 0, 1}));
  EXPECT_EQ(routed[2].values(), Values({1, 2, 3, 0}));
  EXPECT_EQ(routed[3].values(), Values({2, 3, 4}));
  const Array rows = array({5, 1}, {1, 2, 3, 4, 5});
  EXPECT_EQ(run("grouped_mm", {rows, array({3, 1, 1}, {1, 10, 100}), routed[3]}).values(),
            Values({1, 2, 30, 400, 0}));
}

TEST(Experts, AnIdleExpertHasNoGradientAndIsNotCounted) {
  const std::vector inputs = {array({1, 1}, {3}), array({2, 1, 1}, {kNan, 5}), indices({0, 1})};
  const std::vector<Values> found = gradients("grouped_mm", inputs);
  EXPECT_EQ(found[0], Values({5}));
  EXPECT_EQ(found[1], Values({0, 3}));
  EXPECT_EQ(plan_for("grouped_mm", inputs, {}).cost(Pass::forward).bytes, 4 * (1 + 1 + 2 + 1));
  EXPECT_TRUE(fails_with(
      [&] {
        run("grouped_mm", {inputs[0], inputs[1], indices({1, 0})}).values();
      },
      "offs[1] is 0, but its values must ascend"));
}

TEST(Experts, HaveTheGradientsOfDifferences) {
  for (const char* flag : {"0", "1"}) {
    EXPECT_TRUE(
        gradient_matches_differences("grouped_mm", {{7, 3}, {3, 3, 3}}, {{"transpose_b", flag}}));
    EXPECT_TRUE(gradient_matches_differences("moe_route", {{4, 5}}, {{"renormalize", flag}}));
  }
}

TEST(CrossEntropy, LeavesIgnoredRowsOutOfTheMean) {
  const Array scores = array({3, 2}, {0, 0, kNan, 1, 0, std::log(3)});
  const Array labels = vector({0, -100, 1}, DType::int64);
  EXPECT_TRUE(near(run("cross_entropy", {scores, labels}).values(), {std::log(8.0 / 3) / 2}));
  EXPECT_TRUE(
      near(gradients("cross_entropy", {scores, labels})[0], {-0.25, 0.25, 0, 0, 0.125, -0.125}));
  const Array none = vector(Values(3, -100), DType::int64);
  EXPECT_TRUE(near(run("cross_entropy", {scores, none}).values(), {kNan}));
  EXPECT_EQ(gradients("cross_entropy", {scores, none})[0], Values(6, 0));
  EXPECT_TRUE(fails_with(
      [&] {
        run("cross_entropy", {scores, labels}, params_of("ignore_index=1")).values();
      },
      "class"));
}

TEST(Sampling, KeepsEqualLogitsTogether) {
  Values logits;
  for (int row = 0; row < 80; ++row) logits.insert(logits.end(), {1, 0.5, 1.25, -kInf, 1});
  const auto drawn = [&](const char* settings) {
    const Values tokens =
        run("top_k_top_p_sampling", {array({80, 5}, logits)}, params_of(settings)).values();
    return std::set<double>(tokens.begin(), tokens.end());
  };
  using Tokens = std::set<double>;
  EXPECT_EQ(drawn(""), Tokens({0, 1, 2, 4}));
  EXPECT_EQ(drawn("top_k=2"), Tokens({0, 2, 4}));
  EXPECT_EQ(drawn("top_p=0.4"), Tokens({0, 2, 4}));
  EXPECT_EQ(drawn("top_p=0.3"), Tokens({2}));
  EXPECT_EQ(drawn("top_k=2 top_p=0.35"), Tokens({2}));
  for (const double bad : {kNan, kInf}) {
    EXPECT_TRUE(fails_with(
        [&] {
          run("top_k_top_p_sampling", {array({1, 2}, {1, bad})}).values();
        },
        "needs a finite highest logit"));
  }
}

TEST(Sampling, ItsJudgeFindsOtherSettings) {
  OPPERF_SKIP_ON_GPU("the judge runs on the CPU");
  const std::vector inputs = inputs_for("top_k_top_p_sampling", {{2000, 300}});
  const Plan plan = plan_for("top_k_top_p_sampling", inputs, params_of("top_k=50 top_p=0.9"));
  const auto is_accepted = [&](const char* settings) {
    const Array tokens = run("top_k_top_p_sampling", inputs, params_of(settings));
    tokens.wait();
    return !find_objection(plan, Pass::forward, {{inputs[0].tensor()}, {tokens.tensor()}}, {});
  };
  EXPECT_TRUE(is_accepted("top_k=50 top_p=0.9"));
  for (const char* other :
       {"top_k=50", "top_k=1", "top_k=50 top_p=0.7", "top_k=50 top_p=0.9 temperature=0.5"})
    EXPECT_FALSE(is_accepted(other)) << other;
}

TEST(Portions, GiveWhatTheWholeCallGives) {
  OPPERF_SKIP_ON_GPU("only the CPU converts in portions");
  const std::vector<std::pair<const char*, Shape>> calls = {{"fused_add_rms_norm", {601, 130}},
                                                            {"LayerNorm", {601, 130}},
                                                            {"softmax", {9, 70, 130}},
                                                            {"InstanceNorm", {8, 5, 50, 50}}};
  for (const auto& [op, shape] : calls)
    EXPECT_TRUE(matches_reference(op, inputs_for(op, {shape}, {}, DType::bfloat16), {}, 3e-2))
        << op;
}

}  // namespace
}  // namespace opperf::test
