#include <random>

#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr const char* kPooling = "Pooling";
constexpr std::array kPoolTypes = {"pool_type=max", "pool_type=avg", "pool_type=sum",
                                   "pool_type=avg count_include_pad=false"};

struct PoolingRow {
  std::string params;
  Values value;
  Values gradient;
};

void expect_pooled(const Shape& shape, const Values& data, const std::vector<PoolingRow>& rows) {
  for_each_simd_target([&] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const PoolingRow& row : rows) {
        SCOPED_TRACE(row.params);
        const std::vector in = {array(shape, data, dtype)};
        EXPECT_TRUE(near(run(kPooling, in, params_of(row.params)).values(), row.value));
        EXPECT_TRUE(near(gradients(kPooling, in, params_of(row.params))[0], row.gradient));
      }
    }
  });
}

TEST(Pooling, GivesMxnetsValuesAndGradients) {
  const std::string valid = "kernel=3 stride=2 pad=1 ";
  const std::string full = valid + "pooling_convention=full ";
  constexpr double kThird = 1.0 / 3;
  expect_pooled(
      {1, 1, 6}, {1, 3, 3, -2, 5, 4},
      {{valid, {3, 3, 5}, {0, 2, 0, 0, 1, 0}},
       {full, {3, 3, 5, 4}, {0, 2, 0, 0, 1, 1}},
       {"kernel=3 stride=2 pad=(0,0,0) pooling_convention=same", {3, 5, 5}, {0, 1, 0, 0, 2, 0}},
       {valid + "pool_type=sum", {4, 4, 7}, {1, 2, 1, 2, 1, 1}},
       {full + "pool_type=sum", {4, 4, 7, 4}, {1, 2, 1, 2, 1, 2}},
       {valid + "pool_type=avg",
        {4 * kThird, 4 * kThird, 7 * kThird},
        {kThird, 2 * kThird, kThird, 2 * kThird, kThird, kThird}},
       {full + "pool_type=avg",
        {4 * kThird, 4 * kThird, 7 * kThird, 2},
        {kThird, 2 * kThird, kThird, 2 * kThird, kThird, kThird + 0.5}},
       {full + "pool_type=avg count_include_pad=false",
        {2, 4 * kThird, 7 * kThird, 4},
        {0.5, kThird + 0.5, kThird, 2 * kThird, kThird, kThird + 1}},
       {"kernel=2 stride=2 pad=2 pool_type=avg count_include_pad=false",
        {0, 2, 0.5, 4.5, 0},
        Values(6, 0.5)},
       {"kernel=1 stride=4 pooling_convention=full pool_type=avg", {1, 5, 0}, {1, 0, 0, 0, 1, 0}}});
  const std::string lp = "kernel=2 stride=2 pool_type=lp p_value=";
  expect_pooled(
      {1, 1, 6}, {1, 3, -3, -2, 0, 0},
      {{lp + "1", {4, -5, 0}, Values(6, 1)},
       {lp + "2", {3.1622777, 3.6055512, 0}, {0.3162278, 0.9486833, -0.8320503, -0.5547002, 0, 0}},
       {lp + "3", {3.036589, -3.2710664, 0}, {0.1084496, 0.9760466, 0.8411313, 0.3738361, 0, 0}}});
  expect_pooled(
      {1, 2, 2, 3}, ramp({12}).values(),
      {{"global_pool=1 pool_type=avg kernel=(5,5) pad=(1,1)",
        {0.5, 2 * kThird},
        Values(12, 1.0 / 6)},
       {"global_pool=1 layout=NHWC", {4, 2, 3}, {0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0}},
       {"kernel=(2,1) layout=NHWC", {4, -1, 0, 1, 2, 3}, {0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0}}});
  expect_pooled({1, 1, 2, 2}, {0, 1, 1, 1}, {{"kernel=(2,2)", {1}, {0, 1, 0, 0}}});
}

// MXNet gives the lowest finite number in place of -inf.
TEST(Pooling, MaxSkipsNanAndStartsFromMinusInfinity) {
  const Values data = {kNan, 1, 1, kNan, -kInf, -kInf, kNan, kNan, 2, 2};
  const Values value = {1, 1, -kInf, -kInf, 2};
  const Values gradient = {0, 1, 1, 0, 0, 0, 0, 0, 1, 0};
  expect_pooled({1, 1, 10}, data, {{"kernel=2 stride=2", value, gradient}});
  expect_pooled({1, 5, 2}, data, {{"global_pool=1", value, gradient}});
  expect_pooled({1, 1, 40}, Values(40, -kInf), {{"global_pool=1", {-kInf}, Values(40, 0)}});
  expect_pooled({1, 1, 2}, {1, 2}, {{"kernel=2 stride=2 pad=2", {-kInf, 2, -kInf}, {0, 1}}});
}

TEST(Pooling, GradientsMatchFiniteDifferences) {
  std::vector<std::string> types(kPoolTypes.begin(), kPoolTypes.end());
  types.insert(types.end(), {"pool_type=lp p_value=2", "pool_type=lp p_value=3"});
  for (const std::string& type : types) {
    for (const Example& example : std::vector<Example>{
             {{{2, 2, 5, 6}}, "kernel=(3,2) stride=(2,1) pad=(1,1) pooling_convention=full"},
             {{{1, 3, 4, 3, 2}}, "kernel=(2,2,3) stride=(1,2,1) pad=(0,1,1) layout=NDHWC"},
             {{{2, 2, 7}}, "global_pool=1"}}) {
      EXPECT_TRUE(gradient_matches_differences(kPooling, example.shapes,
                                               params_of(cat(example.params, " ", type))))
          << type;
    }
  }
}

TEST(Pooling, TunedMatchesPlain) {
  const std::vector<Example> examples = {
      {{{2, 3, 17, 37}}, "kernel=(3,3)"},
      {{{2, 9, 31, 71}}, "kernel=(3,3) stride=(2,2) pad=(1,1)"},
      {{{1, 3, 13, 35}}, "kernel=(2,2) stride=(2,2)"},
      {{{2, 3, 4, 6}}, "kernel=(2,2) stride=(2,2)"},
      {{{2, 3, 130}}, "kernel=4 stride=3 pooling_convention=same"},
      {{{1, 2, 5, 9, 20}}, "kernel=(2,3,3) stride=(2,1,2) pad=(1,1,0) pooling_convention=full"},
      {{{2, 5, 6, 70}}, "kernel=(3,3) stride=(2,2) pad=(1,1) layout=NHWC"},
      {{{2, 5, 6, 1}}, "kernel=(3,3) layout=NHWC"},
      {{{2, 5, 6, 70}}, "global_pool=1 layout=NHWC"},
      {{{3, 5, 3}}, "global_pool=1"},
      {{{3, 5, 7, 7}}, "global_pool=1"},
      {{{3, 5, 16}}, "kernel=16"},
      {{{2, 3, 41, 51}}, "global_pool=1"}};
  for (const char* type : kPoolTypes) {
    for (const Example& example : examples) {
      EXPECT_TRUE(tuned_matches_plain(kPooling, {example.shapes, cat(example.params, " ", type)}));
    }
  }
  EXPECT_TRUE(
      tuned_matches_plain(kPooling, {{{2, 3, 9, 9}}, "kernel=(3,3) pool_type=lp p_value=2"}));
}

TEST(Pooling, TunedMatchesPlainOnRandomWindowsFullOfTies) {
  std::mt19937 engine(1);
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  };
  for (int trial = 0; trial < 400; ++trial) {
    Shape shape{1, 2};
    Tuple kernel;
    Tuple stride;
    Tuple pad;
    for (int64_t left = between(1, 3); left > 0; --left) {
      shape.push_back(between(1, left == 1 ? 45 : 6));
      pad.push_back(between(0, 3));
      kernel.push_back(between(1, std::min<int64_t>(shape.back() + 2 * pad.back(), 4)));
      stride.push_back(between(1, 4));
    }
    const std::string params =
        cat("kernel=(", join(kernel, ","), ") stride=(", join(stride, ","), ") pad=(",
            join(pad, ","), ") pooling_convention=", between(0, 1) != 0 ? "full " : "valid ",
            kPoolTypes[trial % kPoolTypes.size()]);
    const Array data = random_array({shape}, Domain::indices(0, 3), trial);
    ASSERT_TRUE(matches_reference(kPooling, {data}, params_of(params))) << params;
  }
}

TEST(Pooling, MaxMatchesPlainOnTiesAndSpecialValues) {
  const Values pool = {1, 1, 2, -kInf, -kInf, kNan};
  std::mt19937 engine(1);
  for (const int64_t width : {2, 3, 5, 8, 15, 16, 19, 37, 64}) {
    const Shape shape{2, 3, 4 + width % 3, width};
    Values values(shape.size());
    for (double& value : values) value = pool[engine() % pool.size()];
    for (const char* params : {"kernel=(2,2) stride=(2,2)", "kernel=(3,2)", "global_pool=1"})
      EXPECT_TRUE(matches_reference(kPooling, {array(shape, values)}, params_of(params)))
          << width << params;
  }
}

TEST(Pooling, HalfDtypesGoThroughFloat32) {
  for (const char* type : kPoolTypes) {
    const ParamStrings params = params_of(cat("kernel=(3,3) stride=(2,2) ", type));
    const std::vector<Array> in = inputs_for(kPooling, {{2, 3, 9, 21}}, params, DType::float16);
    EXPECT_TRUE(matches_reference(kPooling, in, params, 1e-3));
    EXPECT_TRUE(impl_of(kPooling, in, params).ends_with(" via float32"));
    EXPECT_TRUE(matches_reference(
        kPooling, inputs_for(kPooling, {{2, 3, 9, 21}}, params, DType::bfloat16), params, 8e-3));
  }
}

TEST(Pooling, HugeWindowsAndEmptyDataStayInBounds) {
  for (const char* type : kPoolTypes) {
    for (const char* window :
         {"kernel=(2,2) stride=(2147483647,2147483647) pooling_convention=full",
          "kernel=(2147483647,2147483647) pad=(1073741824,1073741824)",
          "kernel=(1,1) pad=(2147483647,2147483647) stride=(2147483647,2147483647)"}) {
      EXPECT_TRUE(tuned_matches_plain(kPooling, {{{1, 2, 5, 6}}, cat(window, " ", type)}));
    }
  }
  EXPECT_EQ(run(kPooling, {ramp({0, 2, 4})}, params_of("kernel=2")).shape(), Shape({0, 2, 3}));
  EXPECT_EQ(run(kPooling, {ramp({1, 2, 0})}, params_of("kernel=2 pad=1 pool_type=avg")).values(),
            Values({0, 0}));
}

TEST(Pooling, RunsOnSeveralThreadsAtOnce) {
  EXPECT_TRUE(is_thread_safe(kPooling, {{{4, 8, 33, 33}}, "kernel=(3,3) stride=(2,2)"}));
}

TEST(Pooling, OnlyMaxAndLpReadTheDataBackward) {
  const auto cost = [](const char* type) {
    const ParamStrings params = params_of(cat("kernel=2 stride=2 ", type));
    return plan_call(Registry::global().at(kPooling), std::vector{ramp({1, 1, 8})}, params)
        ->cost(Pass::backward);
  };
  EXPECT_EQ(cost("pool_type=max").bytes, 4 * (8 + 8 + 4));
  EXPECT_EQ(cost("pool_type=avg").bytes, 4 * (8 + 4));
  EXPECT_EQ(cost("pool_type=avg").flops, 8);
}

TEST(Pooling, ErrorsSayWhatWouldWork) {
  const std::vector<std::pair<Example, const char*>> rows = {
      {{{{1, 1, 6}}}, "Pooling: needs a kernel, or global_pool=true"},
      {{{{1, 1, 6}}, "kernel=0"}, "kernel: 0 is below 1"},
      {{{{1, 1, 6}}, "kernel=7 pooling_convention=full"}, "spans 7 elements"},
      {{{{1, 1, 6, 6}}, "kernel=2"}, "kernel is (2), but data 1x1x6x6 needs 2 values"},
      {{{{1, 1, 6}}, "kernel=3 pad=1 pooling_convention=same"}, "needs pad to be 0"},
      {{{{1, 1, 6}}, "kernel=3 pool_type=lp"}, "needs p_value to be 1, 2 or 3"},
      {{{{1, 1, 6}}, "kernel=3 pool_type=lp p_value=4"}, "needs p_value to be 1, 2 or 3"},
      {{{{1, 1, 0}}, "global_pool=1"}, "no elements for global_pool"},
      {{{{1, 1, 6}}, "global_pool=1 layout=NHWC"}, "layout=NHWC needs 4 axes"}};
  for (const auto& row : rows) {
    EXPECT_TRUE(fails_with(
        [&] { inputs_for(kPooling, row.first.shapes, params_of(row.first.params)); }, row.second));
  }
}

}  // namespace
}  // namespace opperf::test
