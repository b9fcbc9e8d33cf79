#include "tests/support/kernels.h"
#include "tests/support/threads.h"

namespace opperf::test {
namespace {

/// 0, 1, 2 ...
struct IndexingRow {
  std::string op;
  std::vector<Array> inputs;
  std::string params;
  Values expected;
};

TEST(Indexing, GivesTheValuesOfMxnet) {
  const Array matrix = counting({2, 3});
  const std::vector<IndexingRow> rows = {
      {"take", {counting({4}), vector({-1, 5, 1.7, -0.5})}, "mode=wrap", {3, 1, 1, 0}},
      {"take", {matrix, vector({-1, 5})}, "axis=1", {0, 2, 3, 5}},
      {"pick", {matrix, vector({-1, 4})}, "mode=wrap", {2, 4}},
      {"pick", {matrix, array({2, 1}, {1, 2})}, "", {1, 5}},
      {"batch_take", {matrix, vector({-1, 7}, DType::int32)}, "", {0, 5}},
      {"fill_element_0index", {matrix, vector({8, 9}), vector({1, 2})}, "", {0, 8, 2, 3, 4, 9}},
      {"one_hot", {vector({-1, 2, 1.5})}, "depth=2 on_value=2.5 dtype=int32", {0, 0, 0, 0, 0, 2}},
      {"gather_nd", {matrix, array({2, 1}, {-1, -2})}, "", {4}},
      {"scatter_nd", {vector({1, 2}), array({2, 2}, {1, 1, 0, 0})}, "shape=(2,2)", {0, 0, 2, 0}},
      {"ravel_multi_index", {array({2, 2}, {1, 5, 2, 1})}, "shape=(-1,3)", {5, 16}},
      {"unravel_index", {vector({5, 7})}, "shape=(-1,3)", {1, 2, 2, 1}},
      {"where", {vector({kNan, 0}), matrix, ramp({2, 3})}, "", {0, 1, 2, 1, 2, 3}},
      {"Embedding",
       {vector({-1, 7, 1.5}), counting({3, 2})},
       "input_dim=3 output_dim=2",
       {0, 1, 4, 5, 2, 3}}};
  for (const IndexingRow& row : rows) {
    EXPECT_EQ(run(row.op, row.inputs, params_of(row.params)).values(), row.expected) << row.op;
  }
}

TEST(Indexing, OnlyTheLastOfRepeatedCoordinatesGetsAGradient) {
  const std::vector<Array> inputs = {vector({1, 2, 3}), array({1, 3}, {1, 0, -1}, DType::int32)};
  EXPECT_EQ(gradients("scatter_nd", inputs, params_of("shape=(2,)"), vector({5, 7}))[0],
            Values({0, 5, 7}));
}

TEST(Indexing, TakesIndicesOfEveryDtype) {
  for (const DType dtype : kAllDTypes) {
    if (is_float8(dtype)) continue;  // Float8.IsMovedButNotComputedIn
    const Array indices = vector({1, 0, 1}, dtype);
    EXPECT_EQ(run("take", {vector({5, 7}, DType::int8), indices}).values(), Values({7, 5, 7}));
    EXPECT_EQ(run("where", {indices, counting({3}), ramp({3})}).values(), Values({0, -1, 2}));
  }
}

TEST(Indexing, UnravelsExactlyAroundMultiplesOfAnExtent) {
  for (const int64_t width : {1, 3, 49, 1021, 46341, 715827882, 2147483647}) {
    const int64_t height = INT32_MAX / width;
    Values positions;
    std::array<Values, 2> expected;
    for (int64_t i = 0; i < 1500; ++i) {
      const int64_t row = std::max<int64_t>(height - 1 - i / 2, 0);
      const int64_t column = i % 2 * (width - 1);
      positions.push_back(static_cast<double>(row * width + column));
      expected[0].push_back(static_cast<double>(row));
      expected[1].push_back(static_cast<double>(column));
    }
    expected[0].insert(expected[0].end(), expected[1].begin(), expected[1].end());
    const ParamStrings shape = params_of(cat("shape=(", height, ",", width, ")"));
    for_each_simd_target([&] {
      const Array point = run("unravel_index", {vector(positions, DType::int32)}, shape);
      EXPECT_EQ(point.values(), expected[0]) << width;
      EXPECT_EQ(run("ravel_multi_index", {point}, shape).values(), positions) << width;
    });
  }
}

TEST(Indexing, KeepsIntegersThatNoDoubleHolds) {
  const ParamStrings shape = params_of("shape=(2147483649,2147483649)");
  const Array point = array({2, 1}, {2147483648, 2147483647}, DType::int64);
  const Array position = run("ravel_multi_index", {point}, shape);
  const Array chosen = run("where", {vector({0.5}), position, vector({0}, DType::int64)});
  EXPECT_EQ(run("unravel_index", {chosen}, shape).values(), point.values());
}

TEST(Indexing, GradientsMatchDifferences) {
  const std::vector<std::pair<std::string, Example>> examples = {
      {"take", {{{3, 4, 2}, {2, 3}}, "axis=1"}},
      {"Embedding", {{{2, 5}}, "input_dim=4 output_dim=3"}},
      {"pick", {{{3, 4, 2}}, "axis=1 keepdims=true"}},
      {"gather_nd", {{{2, 3, 2}, {2, 9}}, ""}},
      {"scatter_nd", {{{9, 2}}, "shape=(2,3,2)"}},
      {"where", {{{5}, {5, 2}}, ""}}};
  for (const auto& [op, example] : examples) {
    EXPECT_TRUE(gradient_matches_differences(op, example.shapes, params_of(example.params)));
  }
}

TEST(Indexing, TunedKernelsMatchPlainOnes) {
  const std::vector<std::pair<std::string, Example>> examples = {
      {"take", {{{5001}, {40003}}, ""}},
      {"take", {{{3, 700, 5}, {1500}}, "axis=1"}},
      {"take", {{{2, 3, 4099}, {7}}, "axis=1"}},
      {"take", {{{1, 70001}, {1}}, ""}},
      {"take", {{{301, 67}, {2, 33}}, "axis=-1"}},
      {"take", {{{4, 3}, {0}}, ""}},
      {"Embedding", {{{9, 131}}, "input_dim=900 output_dim=37"}},
      {"pick", {{{33, 5, 701}}, "axis=1"}},
      {"pick", {{{9001, 3}}, "axis=1"}},
      {"gather_nd", {{{70, 90, 3}, {2, 5, 1001}}, ""}},
      {"scatter_nd", {{{40001}}, "shape=(71,301)"}},
      {"scatter_nd", {{{999, 3}}, "shape=(9,101,3)"}},
      {"scatter_nd", {{{9, 2500}}, "shape=(7,2500)"}},
      {"one_hot", {{{9001}}, "depth=11 off_value=-1"}},
      {"where", {{{301}, {301, 7}}, ""}}};
  for (const auto& [op, example] : examples) {
    EXPECT_TRUE(tuned_matches_plain(op, example));
    const ParamStrings params = params_of(example.params);
    EXPECT_TRUE(matches_reference(op, inputs_for(op, example.shapes, params, DType::bfloat16),
                                  params, 1e-2));
  }
}

TEST(Indexing, SumsDoNotDependOnTheThreads) {
  OPPERF_SKIP_ON_GPU("its sums are atomic, in any order");
  const std::vector<Array> inputs = inputs_for("take", {{5000}, {100000}}, {}, DType::float64);
  const Array out_grad = random_array({{100000}, DType::float64});
  const auto gradient_on = [&](int threads) {
    const Threads team(threads);
    return gradients("take", inputs, {}, out_grad)[0];
  };
  EXPECT_EQ(gradient_on(1), gradient_on(5));
}

TEST(Indexing, TheFirstBadCoordinateIsNamedWhereverItLies) {
  OPPERF_SKIP_ON_GPU("its alarm carries no numbers");
  constexpr int64_t kCount = 40000;
  Values coordinates(2 * kCount, 1);
  coordinates[kCount + 5] = 9;
  coordinates[kCount - 7] = 8;
  const Array bad = array({2, kCount}, coordinates);
  EXPECT_TRUE(
      fails_with([&] { run("ravel_multi_index", {bad}, params_of("shape=(2,3)")).values(); },
                 "element 39993 of the data of ravel_multi_index is 8, but must be from 0 to 1"));
  EXPECT_TRUE(fails_with(
      [&] {
        run("gather_nd", {counting({2, 3}), bad}).values();
      },
      "element 39993 "));
}

TEST(Indexing, ErrorsNameTheCause) {
  const Array matrix = counting({2, 3});
  // A GPU's alarm carries no numbers.
  const auto outside = [](const char* text) {
    return tests_gpu() ? "lies outside its axis" : text;
  };
  const std::vector<std::tuple<std::string, std::vector<Array>, std::string, std::string>> rows = {
      {"take",
       {matrix, vector({0, -1})},
       "mode=raise",
       outside("element 1 of the indices of take is -1")},
      {"take", {matrix, vector({kNan})}, "", "is NaN"},
      {"take", {counting({0, 3}), vector({0})}, "", "nothing to index"},
      {"pick", {matrix, vector({0, 1})}, "axis=None", "axis is None"},
      {"pick", {matrix, vector({0, 1, 2})}, "", "index has shape 3"},
      {"gather_nd", {matrix, array({2, 1}, {0, 3})}, "", outside("must be from -3 to 2")},
      {"gather_nd", {matrix, counting({3, 1})}, "", "1 to 2 coordinates"},
      {"scatter_nd", {matrix, counting({1, 2})}, "shape=(4,4)", "needs 2x4"},
      {"fill_element_0index", {matrix, vector({0, 0}), vector({0, 3})}, "", outside("from 0 to 2")},
      {"ravel_multi_index", {matrix}, "", "shape must be given"},
      {"ravel_multi_index", {matrix}, "shape=(4294967296,4294967296)", "more elements"},
      {"unravel_index", {vector({6})}, "shape=(2,3)", outside("from 0 to 5")},
      {"where", {vector({0, 1, 0}), matrix, matrix}, "", "condition has shape 3"},
      {"Embedding", {matrix, matrix}, "input_dim=3 output_dim=2", "needs 3x2"}};
  for (const auto& row : rows) {
    EXPECT_TRUE(fails_with(
        [&] { run(std::get<0>(row), std::get<1>(row), params_of(std::get<2>(row))).values(); },
        std::get<3>(row)));
  }
}

}  // namespace
}  // namespace opperf::test
