#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

/// Three layers, of which the last two are alike.
constexpr const char* kLayers = R"({"nodes": [
  {"op": "null", "name": "data", "inputs": []},
  {"op": "tanh", "name": "squash", "inputs": [[0, 0]]},
  {"op": "null", "name": "w0", "inputs": []},
  {"op": "FullyConnected", "name": "<b>first|", "attrs": {"num_hidden": "32", "no_bias": "True"},
   "inputs": [[1, 0], [2, 0]]},
  {"op": "null", "name": "w1", "inputs": []},
  {"op": "FullyConnected", "name": "second", "attrs": {"num_hidden": "32", "no_bias": "True"},
   "inputs": [[3, 0], [4, 0]]},
  {"op": "null", "name": "w2", "inputs": []},
  {"op": "FullyConnected", "name": "third", "attrs": {"num_hidden": "32", "no_bias": "True"},
   "inputs": [[5, 0], [6, 0]]}],
  "arg_nodes": [0, 2, 4, 6], "heads": [[7, 0]]})";

class Profile : public Program {
 protected:
  Profile() { std::ofstream(folder / "model.json") << kLayers; }
  Outcome profile(const std::string& more) const {
    return run("opperf profile model.json --set data=8x16 --threads 1 -r 3 " + more);
  }
};

TEST_F(Profile, AddsNodesUpByOperator) {
  const Outcome outcome = profile("-f json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const reports::Run result = outcome.json();
  EXPECT_EQ(result.results.size(), 3);
  const reports::Profile found = result.profile.value_or(reports::Profile());
  EXPECT_EQ(found.calls, 4);
  EXPECT_EQ(found.mapped_calls, 4);
  ASSERT_EQ(found.nodes.size(), 4);
  // No weight lies before it.
  EXPECT_FALSE(found.nodes[0].backward_ns);
  double shares = 0;
  double layers_ns = 0;
  for (const reports::ProfileRow& node : found.nodes) {
    EXPECT_GT(node.forward_ns, 0);
    shares += node.share.value_or(0);
    if (node.op == "FullyConnected") layers_ns += node.backward_ns.value_or(-1e9);
  }
  EXPECT_NEAR(shares, 1, 1e-6);
  for (const reports::ProfileRow& row : found.operators) {
    EXPECT_EQ(row.calls, row.name == "tanh" ? 1 : 3);
    EXPECT_NEAR(row.backward_ns.value_or(0), row.name == "tanh" ? 0 : layers_ns, 1);
  }
  EXPECT_GT(found.whole_backward_ns, 0);
  // The weights and their gradients.
  EXPECT_GE(found.peak_bytes, 2 * 4 * (16 + 32 + 32) * 32);
}

TEST_F(Profile, EmitsASuiteWhoseRunGivesTheWeightedTotal) {
  ASSERT_EQ(profile("--emit-suite suite.json --dry-run").code, 0);
  const Outcome outcome = run("opperf --suite suite.json --threads 1 -r 3 -f json");
  const std::vector<reports::CaseResult> results = outcome.json().results;
  double forward_ns = 0;
  double backward_ns = 0;
  for (const reports::CaseResult& result : results) {
    const int count = result.id.find("8x32") == std::string::npos ? 1 : 2;
    EXPECT_EQ(result.count, count) << result.id;
    forward_ns += count * result.forward.timing.value_or(reports::Timing()).median_ns;
    if (result.op != "tanh")
      backward_ns += count * result.backward.timing.value_or(reports::Timing()).median_ns;
  }
  const nlohmann::json total = nlohmann::json::parse(outcome.out).at("totals").at(0);
  EXPECT_EQ(total.at("calls"), 4);
  EXPECT_NEAR(total.at("forward_ns"), forward_ns, 1);
  EXPECT_NEAR(total.at("backward_ns"), backward_ns, 1);

  const Outcome gate =
      run("opperf gate --baseline native --candidate native --suite suite.json "
          "--threads 1 --threshold 200");
  EXPECT_TRUE(has(gate.out, "the model's operator time"));
}

TEST_F(Profile, WritesATraceWhoseEventsFollowEachOther) {
  ASSERT_EQ(profile("--trace trace.json").code, 0);
  const nlohmann::json trace = nlohmann::json::parse(read("trace.json"));
  std::string nodes;
  double end = 0;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X") continue;
    EXPECT_GE(event.at("ts").get<double>(), end - 1e-3);
    end = event.at("ts").get<double>() + event.at("dur").get<double>();
    nodes += event.at("args").value("node", "") + " ";
  }
  EXPECT_EQ(nodes, "squash <b>first| second third third second <b>first| ");
}

TEST_F(Profile, IsRenderedFromItsStoredResultWithNamesAsText) {
  ASSERT_EQ(profile("-o result.json").code, 0);
  EXPECT_TRUE(has(run("opperf report result.json").out, "4 of 4 calls are mapped"));
  for (const std::string format : {"md", "html"}) {
    const std::string text = run("opperf report result.json -f " + format).out;
    EXPECT_TRUE(has(text, "squash"));
    EXPECT_EQ(text.find("<b>first|"), std::string::npos);
  }
}

TEST_F(Profile, CanLeaveOutTheBackwardPass) {
  const reports::Run result = profile("--pass forward -f json").json();
  const reports::Profile found = result.profile.value_or(reports::Profile());
  EXPECT_GT(found.whole_forward_ns, 0);
  EXPECT_FALSE(found.backward_ns || found.whole_backward_ns);
  for (const reports::CaseResult& each : result.results)
    EXPECT_EQ(each.backward.status, reports::Status::not_asked);
}

TEST_F(Profile, ListsWhatFollowsFromAnUnknownOperatorAndProfilesTheRest) {
  std::ofstream(folder / "nms.json") << R"({"nodes": [
    {"op": "null", "name": "data", "inputs": []},
    {"op": "null", "name": "limits", "inputs": []},
    {"op": "relu", "name": "before", "inputs": [[0, 0]]},
    {"op": "_contrib_box_nms", "name": "nms", "inputs": [[2, 0], [1, 0]]},
    {"op": "tanh", "name": "after", "inputs": [[3, 0]]}], "heads": [[4, 0]]})";
  const Outcome outcome =
      run("opperf profile nms.json --set data=1x8x6 --set limits=2 -r 3 -f json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const reports::Profile found = outcome.json().profile.value_or(reports::Profile());
  ASSERT_EQ(found.nodes.size(), 1);
  EXPECT_EQ(found.nodes[0].name, "before");
  EXPECT_EQ(found.calls, 3);
  EXPECT_EQ(found.unmapped.size(), 2);
}

TEST_F(Profile, RefusesBadInputByItsCause) {
  std::ofstream(folder / "empty.json").flush();
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {"model.json", "the shape of data is needed"},
      {"model.json --set dta=8x16", "did you mean \"data\""},
      {"model.json --set data", "NAME=SHAPE"},
      {"model.json --set data=8x16 --set w1=3x3", "second"},
      {"model.json --set data=8x16 --emit-suite model.json --force", "named twice"},
      {"model.json --set data=8x16 --threads 1,2", "--emit-suite"},
      {"absent.json", "absent.json: No such file"},
      {"empty.json", "empty.json: it is empty"}};
  for (const auto& [arguments, cause] : refusals) {
    const Outcome outcome = run("opperf profile " + arguments);
    EXPECT_EQ(outcome.code, 2) << arguments;
    EXPECT_TRUE(has(outcome.err, cause));
  }
  EXPECT_EQ(read("model.json"), kLayers);
}

}  // namespace
}  // namespace opperf::test
