// Spellings that mean the same, input that is refused, and what the fuzzers have found.
#include <sys/socket.h>
#include <unistd.h>

#include "bench/problem/case_list.h"
#include "bench/problem/planned_graph.h"
#include "bench/verdict/policy.h"
#include "reports/files.h"
#include "runtime/graph/symbol_file.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

using namespace bench;
using Rows = std::vector<std::pair<std::string, std::string>>;

std::string ids_of(const std::string& suite, const CaseQuery& query = {}) {
  std::string ids;
  for (const Case& listed : list_cases(query, parse_suite(suite, "f"), [](const std::string&) {}))
    ids += listed.id;
  return ids;
}

std::string relu_on(const std::string& shape) {
  return R"({"cases": [{"op": "relu", "inputs": {"data": )" + shape + "}}]}";
}

std::string list_of(const std::string& member, int count) {
  return "[" + join(std::vector<std::string>(count, member), ",") + "]";
}

TEST(Input, EverySpellingOfAShapeGivesOneCase) {
  for (const char* shape :
       {"[64, 1024]", "[64.0, 1.024e3]", R"(["64", " 1024.0"])", "[64, 1024,]", R"("64x1024")",
        R"(" 64 x 1024 ")", R"("64X1024")", R"("64×1024")", R"("64*1024")", R"("64,1024")",
        R"j("(64, 1024)")j", R"j("(64L, 1024L,)")j", R"("[64 ,1024]")",
        R"j("torch.Size([64, 1024])")j", R"("64x1024:FLOAT32")"})
    EXPECT_EQ(ids_of(relu_on(shape)), "relu(data=64x1024)/float32") << shape;
  EXPECT_EQ(to_text(parse_input("a", "4x4:CSR@0.5")), "a=4x4:csr@0.5");
  EXPECT_EQ(parse_shape("10,100"), (Shape{10, 100}));
}

TEST(Input, WhatIsAmbiguousInASuiteIsRefusedWithItsPlace) {
  for (const auto& row :
       Rows{{relu_on(R"("1,024")"), R"(f: cases[0]: inputs: data: "1,024" is not a shape)"},
            {relu_on(R"("1.000x8")"), "with plain whole numbers"},
            {relu_on("[64.5]"), "is not a shape"},
            {relu_on(R"j(["(2)", "(3)"])j"), "data: a list of shapes stands where one shape"},
            {R"({"shapes": {"matrix": ["64", "64"]}})", "f: shapes.matrix[0]: expected a shape"},
            {R"j({"cases": ["relu(data=1)", {"op": "relu", "op": "exp"}]})j",
             R"(f: cases[1]: the key "op" appears twice)"},
            {R"j({"cases": ["relu(data=1)", {"op": []}]})j", "f: cases[1]: op: the list is empty"},
            {R"({"cases": [{"op": "relu", "dtype": "int8",
                           "shapes": [{"inputs": {"data": [1]}, "dtype": "int32"}]}]})",
             "f: cases[0]: dtype: int8 contradicts"},
            {R"({"timing": {"most_ms": "0,5"}})",
             R"(f: timing: most_ms: "0,5" is not a number; the decimal mark is a point)"},
            {R"j({"cases": [{"id": "relu(data=1)", "count": "1.000"}]})j", "is ambiguous"}})
    EXPECT_TRUE(fails_with([&] { ids_of(row.first); }, row.second)) << row.first;
}

TEST(Input, PastALimitItIsRefusedBeforeAnyCaseIsPlanned) {
  EXPECT_EQ(ids_of(relu_on(list_of("1", 12))), "relu(data=1x1x1x1x1x1x1x1x1x1x1x1)/float32");
  for (const auto& row : Rows{{relu_on(list_of("1", 13)), "data: a shape has at most 12 axes"},
                              {relu_on("[4294967296, 4294967296]"), "more than 2^54 elements"},
                              {cat(R"({"cases": [{"op": )", list_of("\"relu\"", 500),
                                   R"(, "shapes": )", list_of("[1]", 401), "}]}"),
                               "f: cases[0]: there are more than 200000 cases"}})
    EXPECT_TRUE(fails_with([&] { ids_of(row.first); }, row.second)) << row.second;
  const CaseQuery in_many_dtypes{.dtypes = std::vector<DType>(200'001, DType::float32)};
  EXPECT_TRUE(
      fails_with([&] { ids_of(relu_on("[1]"), in_many_dtypes); }, "f: there are more than"));
  EXPECT_TRUE(
      fails_with([] { parse_policy(cat("{\"waivers\":", list_of("{}", 10'001), "}"), "p"); },
                 "p: waivers: it has more than 10000 entries"));
}

TEST(Input, EachOfManyInputsIsFoundByItsName) {
  const Case joined = make_case(parse_id("concat(arg0=2x3,arg65535=2x5,num_args=65536)"));
  EXPECT_EQ(joined.plan.input_name(65535), "arg65535");
  EXPECT_EQ(joined.plan.out.at(0).shape, (Shape{2, 3 * 65535 + 5}));
  const std::string update = "preloaded_multi_sgd_mom_update(num_weights=3,weight_0=4,";
  const Case grouped = make_case(parse_id(update + "weight_2=7,mom_2=7)"));
  EXPECT_EQ(grouped.plan.input_name(8), "mom_2");
  EXPECT_EQ(grouped.plan.in.at(8).shape, Shape{7});
  for (const std::string name : {"mom_3", "mom_02"}) {
    EXPECT_TRUE(
        fails_with([&] { make_case(parse_id(update + name + "=4)")); }, "has no input \"" + name));
  }
}

TEST(Input, TheKeptPolicyLoadsWhole) {
  const Policy policy = load_policy(OPPERF_TESTS_FOLDER "/files/policy.json");
  EXPECT_EQ(std::tuple(policy.threshold_percent, policy.time_budget_seconds.value_or(0),
                       policy.inconclusive_percent, policy.fails_if_noisy,
                       policy.false_alarm_percent, policy.most_pairs),
            std::tuple(7.5, 600, 20, false, 2, 16));
  EXPECT_EQ(policy.threshold_for({.category = "linalg"}), 10);
  EXPECT_EQ(policy.threshold_for({.pass = "backward", .op = "Convolution"}), 3);
  EXPECT_EQ(policy.threshold_for({.pass = "forward", .op = "Convolution"}), 7.5);
  EXPECT_TRUE(policy.waivers.at(0).match.fits({.id = "sort(data=1024x1024,axis=-1)/float32"}));
  EXPECT_EQ(policy.waivers.at(0).reason, "slower since it became stable");
}

TEST(Input, TheKeptSuiteLoadsWhole) {
  const Suite suite = load_suite(OPPERF_TESTS_FOLDER "/files/suite.json");
  const worker::Sampling& sampling = suite.sampling;
  EXPECT_EQ(std::tuple(sampling.warmup_seconds, sampling.least_seconds, sampling.most_seconds,
                       sampling.precision, suite.timeout_seconds),
            std::tuple(0.001, 0.002, 0.004, 0.02, 30));
  std::string lines;
  const CaseQuery query{.selection = {.names = {"relu", "softmax", "broadcast_add", "Convolution",
                                                "max", "min", "take", "dot", "slice", "exp"}}};
  for (const Case& listed : list_cases(query, suite, [](const std::string&) {})) {
    lines += cat(listed.id, " ", listed.request.count.value_or(0),
                 listed.request.is_overhead ? " overhead\n" : "\n");
  }
  EXPECT_EQ(lines, reports::read_file(OPPERF_TESTS_FOLDER "/files/suite-cases.txt"));
}

std::string symbol_with(const std::string& node) {
  return R"({"heads": [[1, 0]], "nodes": [{"op": "null", "name": "x", "inputs": []},
             {"op": "sum", "name": "s", )" +
         node + "}]}";
}

TEST(Input, ASymbolMayBeEditedByHandButNotMisspelt) {
  EXPECT_EQ(graph::to_json(parse_symbol(
                "\xEF\xBB\xBF// edited\r\n" +
                symbol_with(R"("inputs": [["0", 0.0],], "attrs": {"axis": [0, 1.0],},)"))),
            graph::to_json(parse_symbol(
                symbol_with(R"j("inputs": [[0, 0]], "attrs": {"axis": "(0,1.0)"})j"))));
  for (const auto& row :
       Rows{{R"("inputs": [[0, 0]], "atrs": {})", R"(node "s": unknown key "atrs"; did you mean)"},
            {R"("inputs": [[0.5, 0]])", R"(node "s": an edge must be)"},
            {R"("inputs": [[0, 0]], "attrs": {"axis": [[0]]})", R"(node "s": attribute "axis")"},
            {R"("inputs": [[0, 0]], "attrs": {"axis": "0", "axis": "1"})",
             R"(nodes[1].attrs: the key "axis" appears twice)"}})
    EXPECT_TRUE(fails_with([&] { parse_symbol(symbol_with(row.first)); }, row.second)) << row.first;
}

TEST(Input, AWorkersStrayBytesAreMalformedAtOnceAndNeverASuccess) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  reports::write_all(ends[0], "hello from a kernel\n");
  worker::Inbox inbox;
  inbox.read_from(ends[1]);
  for (const int end : ends) close(end);
  const std::optional<std::string> stray = inbox.take_message();
  EXPECT_TRUE(stray);
  for (const std::string& message :
       std::vector<std::string>{stray.value_or(""), R"({"status": 256})", R"({"status": 0.5})"})
    EXPECT_THROW(worker::decode_reply(message), std::runtime_error) << message;
}

}  // namespace
}  // namespace opperf::test
