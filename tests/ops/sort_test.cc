#include <cmath>

#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

TEST(Sort, IsStableWithNanAboveEveryNumber) {
  const std::vector<std::tuple<std::string, std::string, Values>> rows = {
      {"argsort", "", {5, 2, 3, 0, 6, 4, 1, 7}},
      {"argsort", "is_ascend=false dtype=int64", {1, 7, 4, 0, 6, 2, 3, 5}},
      {"sort", "", {-kInf, 0, 0, 2, 2, kInf, kNan, kNan}},
      {"topk", "k=4", {1, 7, 4, 0}},
      {"topk", "k=2 is_ascend=true ret_typ=mask", {0, 0, 1, 0, 0, 1, 0, 0}},
      {"argmax", "", {1}},
      {"argmin", "", {1}}};
  for (const DType dtype : {DType::float32, DType::float64, DType::float16}) {
    const Array data = vector({2, -kNan, 0, -0.0, kInf, -kInf, 2, kNan}, dtype);
    for (const auto& [op, params, expected] : rows) {
      EXPECT_TRUE(near(run(op, {data}, params_of(params)).values(), expected, 0)) << op << params;
    }
    EXPECT_TRUE(std::signbit(run("sort", {data}).values()[2]));
  }
}

TEST(Sort, HasTheShapesOfMxnet) {
  const std::vector<std::tuple<std::string, std::string, Shape>> rows = {
      {"argmax", "", {1}},
      {"argmax", "keepdims=true", {1, 1, 1}},
      {"argmax_channel", "", {2, 4}},
      {"sort", "axis=None", {24}},
      {"topk", "axis=1 k=0", {2, 3, 4}},
      {"topk", "axis=None k=5", {5}},
      {"topk", "axis=None ret_typ=mask", {2, 3, 4}}};
  for (const auto& [op, params, shape] : rows) {
    EXPECT_EQ(run(op, {ramp({2, 3, 4})}, params_of(params)).shape(), shape) << op << params;
  }
  EXPECT_EQ(invoke("topk", std::vector{ramp({4})}, params_of("ret_typ=both")).size(), 2);
  EXPECT_EQ(invoke("topk", std::vector{ramp({4})}, params_of("ret_typ=value")).size(), 1);
}

TEST(Sort, GradientsMatchDifferences) {
  EXPECT_TRUE(gradient_matches_differences("sort", {{3, 4, 2}}, params_of("axis=1")));
  EXPECT_TRUE(gradient_matches_differences("topk", {{3, 5}}, params_of("k=2 ret_typ=both")));
  EXPECT_TRUE(gradient_matches_differences("topk", {{3, 5}}, params_of("k=2 ret_typ=mask")));
}

TEST(Sort, TunedKernelsMatchPlainOnes) {
  const std::vector<std::pair<std::string, Example>> examples = {
      {"sort", {{{701, 7}}, ""}},
      {"sort", {{{2, 96, 45}}, "axis=1 is_ascend=false"}},
      {"sort", {{{3, 97, 5}}, "axis=1"}},
      {"argsort", {{{4099, 2}}, "axis=0 dtype=int32"}},
      {"sort", {{{70001}}, ""}},
      {"topk", {{{19, 1001}}, "k=1 ret_typ=both"}},
      {"topk", {{{1001, 19}}, "k=150 axis=0 ret_typ=value is_ascend=true"}},
      {"topk", {{{2, 65, 37}}, "k=16 axis=1 ret_typ=mask"}},
      {"topk", {{{90, 33}}, "k=5 ret_typ=mask"}},
      {"argmax", {{{1500, 3}}, "axis=1"}},
      {"argmin", {{{40, 531}}, "axis=1"}},
      {"argmax", {{{70001}}, ""}},
      {"argmin", {{{9001, 9}}, "axis=0"}},
      {"argmax_channel", {{{2, 5, 1031}}, ""}}};
  for (const auto& [op, example] : examples) {
    EXPECT_TRUE(tuned_matches_plain(op, example));
    for (const DType dtype : {DType::bfloat16, DType::int8, DType::int32}) {
      const Array tied = random_array({example.shapes[0], dtype}, Domain::indices(-3, 3));
      EXPECT_TRUE(matches_reference(op, {tied}, params_of(example.params), 0)) << example.params;
    }
  }
}

TEST(Sort, ErrorsNameTheCause) {
  EXPECT_TRUE(fails_with([] { run("topk", {ramp({2, 3})}, {{"k", "4"}}); }, "has only 3"));
  EXPECT_TRUE(fails_with([] { run("argsort", {ramp({257})}, {{"dtype", "uint8"}}); }, "use int64"));
  EXPECT_TRUE(fails_with([] { run("sort", {ramp({3})}, {{"axis", "1"}}); }, "out of range"));
  EXPECT_TRUE(fails_with([] { run("argmax", {ramp({2, 0})}); }, "nothing to search"));
}

}  // namespace
}  // namespace opperf::test
