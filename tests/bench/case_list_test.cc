#include "bench/problem/case_list.h"

#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

using namespace bench;
using Names = std::vector<std::string>;

Names ids(const CaseQuery& query, const Suite& suite = load_suite("smoke")) {
  Names result;
  for (const Case& listed : list_cases(query, suite, [](const std::string&) {}))
    result.push_back(listed.id);
  return result;
}

Names with_set(const Names& names, const Names& assignments) {
  return ids({.selection = {.names = names}, .assignments = assignments});
}

Names operators(const Selection& selection) {
  Names result;
  for (const Selected& entry : select(selection, [](const std::string&) {}))
    result.push_back(entry.op->name);
  return result;
}

TEST(Selection, HidesPrefixedNamesUnlessNamedExactly) {
  for (const std::string& name : operators({})) EXPECT_NE(name[0], '_') << name;
  EXPECT_EQ(operators({.names = {"*plus*"}}), Names({"broadcast_add"}));
  EXPECT_EQ(operators({.names = {"_plus_scalar"}}), Names({"_plus_scalar"}));
  EXPECT_EQ(operators({.names = {"*plus_scalar"}, .skip_prefixes = {"_backward"}}),
            Names({"_plus_scalar"}));
  EXPECT_EQ(operators({.names = {"*rd_relu"}, .skip_prefixes = {""}}), Names({"_backward_relu"}));
  EXPECT_TRUE(fails_with([] { operators({.names = {"_mul*"}}); }, "that the prefix filter hides"));
}

TEST(Selection, TakesAnOperatorOnceUnderAnyOfItsNames) {
  Names remarks;
  const auto selected = select({.names = {"sum_axis", "sum", "su[m]", "matmul"}},
                               [&](const std::string& text) { remarks.push_back(text); });
  EXPECT_EQ(selected.size(), 2);
  EXPECT_EQ(remarks, Names({"sum_axis is sum (reduction)", "matmul is dot (gemm)"}));
  EXPECT_EQ(ids({.selection = {.names = {"relu", "_backward_relu"}}}),
            Names({"relu(data=256x256)/float32"}));
}

TEST(Selection, NarrowsByCategoryAndExclusion) {
  EXPECT_EQ(operators({.categories = {"gemm"}, .excluded = {"batch*"}}),
            Names({"dot", "khatri_rao"}));
  EXPECT_TRUE(
      fails_with([] { operators({.categories = {"unray"}}); }, "no category named \"unray\""));
  EXPECT_TRUE(fails_with([] { operators({.names = {"relu"}, .categories = {"gemm"}}); },
                         "no operator is left"));
  EXPECT_TRUE(fails_with([] { operators({.excluded = {"sofmax"}}); }, "did you mean \"softmax\""));
}

TEST(Ids, DoNotDependOnHowACaseIsSpelt) {
  const Names expected = {"softmax(data=8x16,axis=-1)/float32"};
  EXPECT_EQ(with_set({"softmax"}, {"data=(8, 16)"}), expected);
  EXPECT_EQ(with_set({"softmax"}, {"temperature=None", "axis=-1", "data=8x16"}), expected);
  EXPECT_EQ(with_set({"softmax(data=[8,16])"}, {}), expected);
  EXPECT_TRUE(fails_with([] { with_set({"softmax(8x16)"}, {}); }, "is not a case id"));
}

TEST(Set, SweepsAreCrossedAndLettersTieSizes) {
  EXPECT_EQ(with_set({"elemwise_add"}, {"lhs=NxN", "rhs=(N,N)", "N=2..9:x2"}),
            Names({"elemwise_add(lhs=2x2,rhs=2x2)/float32", "elemwise_add(lhs=4x4,rhs=4x4)/float32",
                   "elemwise_add(lhs=8x8,rhs=8x8)/float32"}));
  EXPECT_EQ(with_set({"sum"}, {"data=4x5", "data=6x7", "axis=0..1"}).size(), 4);
  EXPECT_EQ(with_set({"relu"}, {"data=10..30:+10"}).back(), "relu(data=30)/float32");
}

TEST(Set, WhatIsLeftOutIsInferredOrTakenFromTheSuite) {
  EXPECT_EQ(with_set({"FullyConnected"}, {"data=4x5", "num_hidden=3"}),
            Names({"FullyConnected(data=4x5,weight=3x5,bias=3,num_hidden=3)/float32"}));
  EXPECT_EQ(with_set({"softmax"}, {"axis=0"}), Names({"softmax(data=256x256,axis=0)/float32"}));
  EXPECT_EQ(with_set({"add_n"}, {"args0=5", "args1=5"}),
            Names({"add_n(args0=5,args1=5,num_args=2)/float32"}));
  EXPECT_EQ(with_set({"Convolution"}, {"data=2x3x9x9"}).size(), 1);
  EXPECT_EQ(with_set({"add"}, {"rhs=3x3"}), Names({"elemwise_add(lhs=3x3,rhs=3x3)/float32"}));
  EXPECT_EQ(with_set({"Con*", "re[l]u"}, {"data=4x4"}), Names({"relu(data=4x4)/float32"}));
  EXPECT_TRUE(fails_with(
      [] {
        with_set({"FullyConnected"}, {"data=4x20", "weight=10x20"});
      },
      "(taken from the suite: num_hidden=64)"));
  EXPECT_EQ(with_set({"Pooling"}, {"data=2x3x9x9"}).size(), 1);
  EXPECT_EQ(with_set({"s[uq]*"}, {"data=4", "keepdims=1"}),
            Names({"sum(data=4,axis=None,keepdims=true)/float32"}));
}

TEST(Set, ErrorsNameTheCause) {
  const std::vector<std::pair<Names, std::string>> rows = {
      {{"data"}, "is not KEY=VALUE"},
      {{"dta=4"}, "did you mean \"data\""},
      {{"data=NxN"}, "needs --set N=SIZE"},
      {{"data=8..4"}, "does not rise"},
      {{"data=4x-1"}, "negative size"},
      {{"data=4x4", "axis=2"}, "axis 2 is out of range for shape 4x4"},
      {{"data=1..9999999"}, "more than 100000"},
      {{"data=4", "N=3"}, "no input or parameter named \"N\""}};
  for (const auto& row : rows)
    EXPECT_TRUE(fails_with([&] { with_set({"softmax"}, row.first); }, row.second)) << row.second;
}

TEST(SuiteFile, CrossesShapesWithTimedValuesAndListsCases) {
  const Suite suite = parse_suite(
      "\xef\xbb\xbf"
      R"json({ // comments are allowed
    "shapes": {"reduction": [[4, 5.0], {"inputs": {"data": "2x3"}, "params": {"axis": 1}}]},
    "cases": [{"op": "_mul_scalar", "inputs": {"data": [3]}, "params": {"scalar": 2}, "dtype": "Float16"},
              "relu(data=7)/int8"]})json",
      "mine");
  EXPECT_EQ(ids({.selection = {.names = {"softmax"}}}, suite),
            Names({"softmax(data=4x5,axis=-1)/float32", "softmax(data=4x5,axis=0)/float32",
                   "softmax(data=2x3,axis=1)/float32"}));
  EXPECT_EQ(ids({.selection = {.categories = {"binary"}}}, suite),
            Names({"_mul_scalar(data=3,scalar=2)/float16"}));
  EXPECT_EQ(ids({.selection = {.names = {"relu"}}, .dtypes = {DType::float64}}, suite),
            Names({"relu(data=7)/float64"}));
  EXPECT_TRUE(fails_with([&] { ids({.selection = {.names = {"exp"}}}, suite); },
                         "mine has no case for exp"));
}

TEST(SuiteFile, ATimedValueThatDoesNotFitIsLeftOutButAShapeMustFit) {
  const Suite suite =
      parse_suite(R"({"shapes": {"reduction": [[64]], "convolution": [[64]]}})", "mine");
  EXPECT_EQ(ids({.selection = {.names = {"moments"}}}, suite).size(), 2);
  EXPECT_TRUE(fails_with([&] { ids({}, suite); }, "mine: shapes.convolution[0]: Convolution: "));
}

TEST(SuiteFile, AnOperatorThatAShapeDoesNotFitIsLeftOutUnlessNamed) {
  const Suite suite = parse_suite(R"({"shapes": {"matrix": [[4, 4]]}})", "mine");
  EXPECT_EQ(ids({.selection = {.names = {"rel[u]", "_arang[e]"}, .skip_prefixes = {}}}, suite),
            Names({"relu(data=4x4)/float32"}));
  EXPECT_TRUE(fails_with(
      [&] {
        ids({.selection = {.names = {"relu", "_arange"}}}, suite);
      },
      "mine: shapes.matrix[0]: _arange: "));
}

TEST(SuiteFile, ACaseCrossesItsOperatorsWithItsShapes) {
  const Suite suite = parse_suite(
      R"({"cases": [{"op": ["max", "min"], "shapes": [[4], "2x3"], "params": {"axis": 0}}]})",
      "mine");
  EXPECT_EQ(ids({}, suite), Names({"max(data=4,axis=0)/float32", "max(data=2x3,axis=0)/float32",
                                   "min(data=4,axis=0)/float32", "min(data=2x3,axis=0)/float32"}));
}

TEST(SuiteFile, PartsAddUpButDefineAClassOnce) {
  std::map<std::string, std::string_view> configs = {
      {"s", "{}"},
      {"s/a", R"({"shapes": {"matrix": [[4]]}})"},
      {"s/b", R"({"cases": [{"op": "exp", "inputs": {"data": [1]}, "overhead": true}]})"},
      {"s2/a", R"({"shapes": {"matrix": [[5]]}})"}};
  EXPECT_EQ(ids({.selection = {.names = {"exp"}}}, assemble_suite("s", configs)),
            Names({"exp(data=4)/float32", "exp(data=1)/float32"}));
  configs["s/c"] = configs["s2/a"];
  EXPECT_TRUE(fails_with([&] { assemble_suite("s", configs); },
                         "configs/s/c.json: the shape class \"matrix\" is defined already"));
}

TEST(SuiteFile, ErrorsNameTheFileAndThePlace) {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"", "f.json: it is empty"},
      {"{\n\"shapes\": }", "f.json: parse error at line 2"},
      {"[]", "expected an object, but found a list"},
      {"{}", "neither shapes nor cases"},
      {std::string(100, '['), "nested more than 32 deep"},
      {R"({"schema": "opperf/1"})", "its schema is \"opperf/1\""},
      {R"({"case": []})", R"(unknown key "case"; did you mean "cases"?)"},
      {R"({"cases": [], "cases": []})", "appears twice"},
      {R"({"shapes": {"matrx": []}})", R"(shapes: unknown key "matrx"; did you mean "matrix"?)"},
      {R"({"shapes": {"matrix": [4, 4]}})", "shapes.matrix[0]: expected a shape"},
      {R"({"shapes": {"matrix": [[4, 4], [4, -4]]}})",
       "shapes.matrix[1]: shape 4x-4 has a negative size"},
      {R"({"cases": [{"op": "relu", "inputs": {"data": [[1, 2]]}}]})",
       "cases[0]: inputs: data: a list of lists"},
      {R"({"cases": [{"op": "relu", "inputs": {"data": ["1x2", "3x4"]}}]})", "a list of shapes"},
      {R"({"cases": [{"op": "relu", "inputs": {"x": [1]}}]})",
       "cases[0]: relu: has no input \"x\""},
      {R"({"cases": [{"op": "nope", "inputs": {}}]})", "cases[0]: no operator named \"nope\""},
      {R"({"timing": {"most_ms": -1}})", "timing: most_ms: -1 is not between"}};
  for (const auto& row : rows)
    EXPECT_TRUE(fails_with([&] { parse_suite(row.first, "f.json"); }, row.second)) << row.first;
}

}  // namespace
}  // namespace opperf::test
