#include <cmath>

#include "runtime/registry.h"
#include "tests/support/arrays.h"
#include "tests/support/threads.h"

namespace opperf::test {
namespace {

std::vector<const OpDef*> binary_operators(std::string_view shape_class) {
  std::vector<const OpDef*> ops;
  for (const OpDef* op : Registry::global().operators()) {
    if (op->category == "binary" && op->forward == nullptr && op->shape_class == shape_class) {
      ops.push_back(op);
    }
  }
  return ops;
}

/// Where an operand of three axes holds element `i` of the result.
int64_t offset_in(const Shape& of, const Shape& result, int64_t i) {
  return (i / result.size(1, 3) % of[0] * of[1] + i / result[2] % result[1] % of[1]) * of[2] +
         i % result[2] % of[2];
}

// The expected values of the first three tests are MXNet 1.9.1's.
TEST(Binary, EdgeValuesAndTheirGradients) {
  const Array lhs = vector({kNan, 1, 1, 5, -5, 5, 0, 4, -4, 0});
  const Array rhs = vector({1, kNan, 1, 0, 3, -3, 0, -2, 2, 2});
  struct Row {
    const char* op;
    Values value, lhs_grad, rhs_grad;
  };
  const std::vector<Row> rows = {
      {"broadcast_maximum",
       {kNan, kNan, 1, 5, 3, 5, 0, 4, 2, 2},
       {0, 0, 1, 1, 0, 1, 1, 1, 0, 0},
       {0, 0, 0, 0, 1, 0, 0, 0, 1, 1}},
      {"broadcast_minimum",
       {kNan, kNan, 1, 0, -5, -3, 0, -2, -4, 0},
       {0, 0, 1, 0, 1, 0, 1, 0, 1, 1},
       {0, 0, 0, 1, 0, 1, 0, 1, 0, 0}},
      {"broadcast_mod",
       {kNan, kNan, 0, 0, 1, -1, 0, 0, 0, 0},
       Values(10, 1),
       {kNan, kNan, -1, -kInf, 2, 2, kNan, 2, 2, 0}},
      {"broadcast_power",
       {kNan, 1, 1, 1, -125, 0.008, 1, 0.0625, 16, 0},
       {1, kNan, 1, 0, 75, -0.0048, kNan, -0.03125, -8, 0},
       {kNan, 0, 0, 1.6094379, kNan, 0.0128755, -kInf, 0.0866434, kNan, kNan}},
      {"broadcast_hypot",
       {kNan, kNan, 1.4142136, 5, 5.8309519, 5.8309519, 0, 4.472136, 4.472136, 2},
       {kNan, kNan, 0.7071068, 1, -0.8574929, 0.8574929, kNan, 0.8944272, -0.8944272, 0},
       {kNan, kNan, 0.7071068, 0, 0.5144958, -0.5144958, kNan, -0.4472136, 0.4472136, 1}},
      {"broadcast_div",
       {kNan, kNan, 1, kInf, -5.0 / 3, -5.0 / 3, kNan, -2, -2, 0},
       {1, kNan, 1, kInf, 1.0 / 3, -1.0 / 3, kInf, -0.5, 0.5, 0.5},
       {kNan, kNan, -1, -kInf, 5.0 / 9, -5.0 / 9, kNan, -1, 1, 0}},
      {"broadcast_logical_and", {1, 1, 1, 0, 1, 1, 0, 1, 1, 0}, Values(10, 0), Values(10, 0)},
  };
  for_each_simd_target([&] {
    for (const Row& row : rows) {
      SCOPED_TRACE(row.op);
      EXPECT_TRUE(near(run(row.op, {lhs, rhs}).values(), row.value));
      const std::vector<Values> grads = gradients(row.op, {lhs, rhs});
      EXPECT_TRUE(near(grads[0], row.lhs_grad));
      EXPECT_TRUE(near(grads[1], row.rhs_grad));
    }
  });
}

TEST(Binary, ThePowersGradientSurvivesExtremeExponents) {
  EXPECT_TRUE(near(gradients("_power", {vector({1.0078125}), vector({11500})})[1],
                   {std::pow(1.0078125, 11500) * std::log(1.0078125)}));
  EXPECT_TRUE(
      near(gradients("_power", {vector({-2, -kInf}), vector({2e7, 2e7})})[0], {-kInf, -kInf}));
}

TEST(Binary, IntegersTruncate) {
  const std::vector<Array> in = {vector({5, -5, 2, -7}, DType::int32),
                                 vector({-3, 3, -1, 2}, DType::int32)};
  EXPECT_EQ(run("broadcast_mod", in).values(), Values({-1, 1, 0, 1}));
  EXPECT_EQ(run("broadcast_power", in).values(), Values({0, -125, 0, 49}));
  EXPECT_EQ(run("broadcast_div", in).values(), Values({-1, -1, -2, -3}));
  EXPECT_EQ(run("broadcast_hypot", in).values(), Values({5, 5, 2, 7}));
}

TEST(Binary, AScalarIsTruncatedForIntegersUnlessItIsDeclaredReal) {
  const Array data = vector({2, 3, 5}, DType::int32);
  EXPECT_EQ(run("_mul_scalar", {data}, {{"scalar", "2.5"}}).values(), Values({4, 6, 10}));
  const Array real = run("_mul_scalar", {data}, {{"scalar", "2.5"}, {"is_int", "False"}});
  EXPECT_EQ(real.dtype(), DType::float64);
  EXPECT_EQ(real.values(), Values({5, 7.5, 12.5}));
}

TEST(Binary, IntegerDivisionNeverTraps) {
  const std::vector<Array> in = {vector({7, -0x1p63}, DType::int64), vector({0, -1}, DType::int64)};
  EXPECT_EQ(run("elemwise_div", in).values(), Values({0, -0x1p63}));
  EXPECT_EQ(run("_mod", in).values(), Values({0, 0}));
}

TEST(Binary, IntegersWrapAndKeepAllTheirBits) {
  EXPECT_EQ(run("elemwise_add", {vector({127}, DType::int8), vector({2}, DType::int8)}).values(),
            Values({-127}));
  const Array big = vector({0x1p60}, DType::int64);
  const Array odd = run("_plus_scalar", {big}, {{"scalar", "1"}});
  EXPECT_EQ(run("elemwise_sub", {odd, big}).values(), Values({1}));
}

TEST(Binary, EachFormGivesItsValue) {
  const Array a = vector({1, 2, 0, 4});
  const Array b = vector({2, 2, 0, 0});
  const std::vector<std::pair<std::string, Values>> predicates = {
      {"equal", {0, 1, 1, 0}},         {"not_equal", {1, 0, 0, 1}},  {"greater", {0, 0, 0, 1}},
      {"greater_equal", {0, 1, 1, 1}}, {"lesser", {1, 0, 0, 0}},     {"lesser_equal", {1, 1, 1, 0}},
      {"logical_and", {1, 1, 0, 0}},   {"logical_or", {1, 1, 0, 1}}, {"logical_xor", {0, 0, 0, 1}}};
  for (const auto& [name, expected] : predicates) {
    EXPECT_EQ(run("broadcast_" + name, {a, b}).values(), expected) << name;
    EXPECT_EQ(run("_" + name, {a, b}).values(), expected) << name;
    EXPECT_EQ(run("_" + name + "_scalar", {a}, {{"scalar", "2"}}).values(),
              run("_" + name, {a, vector({2, 2, 2, 2})}).values())
        << name;
  }
  const std::vector<std::pair<std::string, Values>> scalars = {{"plus", {5, 6}},
                                                               {"minus", {1, 2}},
                                                               {"rminus", {-1, -2}},
                                                               {"mul", {6, 8}},
                                                               {"div", {1.5, 2}},
                                                               {"rdiv", {2.0 / 3, 0.5}},
                                                               {"mod", {1, 0}},
                                                               {"rmod", {2, 2}},
                                                               {"power", {9, 16}},
                                                               {"rpower", {8, 16}},
                                                               {"maximum", {3, 4}},
                                                               {"minimum", {2, 2}},
                                                               {"hypot", {3.6055513, 4.472136}}};
  for (const auto& [name, expected] : scalars) {
    EXPECT_TRUE(
        near(run("_" + name + "_scalar", {vector({3, 4})}, {{"scalar", "2"}}).values(), expected))
        << name;
  }
  EXPECT_EQ(run("ElementWiseSum", {a, b, a, b, a}).values(), Values({7, 10, 0, 12}));
}

TEST(Binary, AScalarIsRoundedAsTheDataIs) {
  for (const DType dtype : {DType::float32, DType::float16, DType::float64}) {
    const Array data = vector({0.1}, dtype);
    EXPECT_EQ(run("_equal_scalar", {data}, {{"scalar", "0.1"}}).values(), Values({1}));
    EXPECT_TRUE(matches_reference("_equal_scalar", {data}, {{"scalar", "0.1"}}));
  }
}

// The reference shares the broadcasting code, so that code is compared with plain indexing here.
TEST(Binary, BroadcastsEveryPatternOfAxes) {
  for (const Shape& full :
       {Shape{3, 5, 7}, Shape{2, 3, 1031}, Shape{40, 130, 9}, Shape{3, 70, 200}}) {
    for (int pattern = 0; pattern < 64; ++pattern) {
      Shape left = full;
      Shape right = full;
      for (int axis = 0; axis < 3; ++axis) {
        if (((pattern >> axis) & 1) != 0) left[axis] = 1;
        if (((pattern >> axis) & 8) != 0) right[axis] = 1;
      }
      const DType dtype = pattern % 3 == 0 ? DType::float16 : DType::float32;
      const Array a = random_array({left, dtype}, Domain::indices(0, 900), 1);
      const Array b = random_array({right, dtype}, Domain::indices(0, 900), 2);
      const Array difference = run("broadcast_sub", {a, b});
      const Shape shape = difference.shape();
      const Values x = a.values();
      const Values y = b.values();
      Values expected;
      for (int64_t i = 0; i < shape.size(); ++i)
        expected.push_back(x[offset_in(left, shape, i)] - y[offset_in(right, shape, i)]);
      ASSERT_TRUE(near(difference.values(), expected, 0))
          << to_text(left) << " and " << to_text(right);
    }
  }
}

TEST(Binary, LargeGradientsAreSummedForEveryPatternOfAxes) {
  OPPERF_SKIP_ON_GPU("only the CPU sums large gradients a stretch at a time");
  for (const Shape& full : {Shape{67, 59, 53}, Shape{70, 333, 9}, Shape{3, 4, 17003}}) {
    for (int pattern = 0; pattern < 27; ++pattern) {
      const Threads threads(1 + pattern % 2);
      std::array sides = {full, full};
      for (int axis = 0, rest = pattern; axis < 3; ++axis, rest /= 3) {
        if (rest % 3 < 2) sides[rest % 3][axis] = 1;
      }
      // Sums of small whole numbers are exact, and are rounded once.
      const DType dtype = pattern % 5 == 0 ? DType::bfloat16 : DType::float32;
      const std::vector inputs = {random_array({sides[0], dtype}, Domain::indices(0, 9), 1),
                                  random_array({sides[1], dtype}, Domain::indices(0, 9), 2)};
      const Array out_grad = random_array({full, dtype}, Domain::indices(0, 9), 3);
      const std::array values = {inputs[0].values(), inputs[1].values(), out_grad.values()};
      const std::vector<Values> actual = gradients("broadcast_mul", inputs, {}, out_grad);
      for (const int side : {0, 1}) {
        Values sums(sides[side].size());
        for (int64_t i = 0; i < full.size(); ++i) {
          sums[offset_in(sides[side], full, i)] +=
              values[2][i] * values[1 - side][offset_in(sides[1 - side], full, i)];
        }
        ASSERT_EQ(actual[side], array(sides[side], sums, dtype).values())
            << to_text(sides[0]) << " and " << to_text(sides[1]);
      }
    }
  }
}

TEST(Binary, GradientsMatchFiniteDifferences) {
  for (const OpDef* op : binary_operators("broadcast")) {
    if (!op->gradient.reads.out_grads) continue;  // steps have no slope to compare with
    EXPECT_TRUE(gradient_matches_differences(op->name, {{2, 1, 4}, {3, 1}}));
    EXPECT_TRUE(gradient_matches_differences(op->name, {{2, 3}, {1, 2, 3}}));
  }
  for (const OpDef* op : binary_operators("matrix")) {
    if (!op->gradient.reads.out_grads) continue;
    ParamStrings params;
    if (op->params.find("scalar") != nullptr) params = {{"scalar", "0.7"}};
    if (op->name == "add_n") params = {{"num_args", "6"}};
    EXPECT_TRUE(gradient_matches_differences(op->name, {{3, 4}}, params));
  }
}

TEST(Binary, EverySimdTargetMatchesTheReferenceOnAwkwardLengths) {
  for (const int64_t n : {1, 3, 15, 17, 63, 1025, 2053}) {
    for (const OpDef* op : binary_operators("matrix")) {
      EXPECT_TRUE(matches_reference(op->name, inputs_for(op->name, {{n}})));
    }
    for (const OpDef* op : binary_operators("broadcast")) {
      EXPECT_TRUE(matches_reference(op->name, inputs_for(op->name, {{19, n}, {n}})));
      EXPECT_TRUE(matches_reference(op->name, inputs_for(op->name, {{19, 1}, {19, n}})));
    }
  }
}

TEST(Binary, ManyTermsAddUpInFloat32) {
  for (const int count : {2, 3, 4, 11}) {
    const ParamStrings params = {{"num_args", to_text(count)}};
    EXPECT_TRUE(matches_reference("add_n", inputs_for("add_n", {{40001}}, params), params));
    EXPECT_TRUE(matches_reference("add_n", inputs_for("add_n", {{1500}}, params, DType::float16),
                                  params, 1e-3));
  }
}

TEST(Binary, BroadcastingToNothingGivesZeroGradients) {
  const Array empty = array({0, 3}, {});
  EXPECT_EQ(run("broadcast_mul", {empty, vector({1, 2, 3})}).shape(), Shape({0, 3}));
  for (const char* op : {"broadcast_mul", "broadcast_sub"}) {
    EXPECT_EQ(gradients(op, {empty, vector({1, 2, 3})})[1], Values({0, 0, 0}));
  }
}

TEST(Binary, MismatchesNameBothSides) {
  EXPECT_TRUE(fails_with(
      [] {
        run("elemwise_add", {vector({1, 2}), vector({1})});
      },
      "elemwise_add: rhs has shape 1, but lhs 2 needs 2"));
  EXPECT_TRUE(fails_with(
      [] {
        run("broadcast_add", {vector({1, 2}), vector({1, 2, 3})});
      },
      "lhs 2 and rhs 3 do not broadcast"));
  EXPECT_TRUE(fails_with(
      [] {
        run("broadcast_add", {vector({1}), vector({1}, DType::int32)});
      },
      "rhs is int32, but lhs in float32 needs float32"));
}

}  // namespace
}  // namespace opperf::test
