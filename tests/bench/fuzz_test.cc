// Each parser either refuses an input with an error of its own, or gives something that the next
// step can use. What the fuzzers have found is kept in input_test.cc.
#include <sys/socket.h>

#include <algorithm>

#include "bench/problem/case_list.h"
#include "bench/problem/declaration_file.h"
#include "bench/problem/planned_graph.h"
#include "bench/problem/sweep.h"
#include "bench/verdict/decision.h"
#include "bench/verdict/stored/compare_stored.h"
#include "reports/files.h"
#include "reports/format.h"
#include "reports/json.h"
#include "reports/stored.h"
#include "runtime/graph/infer.h"
#include "runtime/graph/symbol_file.h"
#include "tests/bench/fuzzer.h"

namespace opperf::test {
namespace {

using namespace bench;

std::string kept_file(const std::string& name) {
  return reports::read_file(OPPERF_TESTS_FOLDER "/files/" + name);
}

/// Those of tests/bench/ids, in an order that no file system changes.
std::vector<std::string> pinned_ids() {
  std::vector<std::string> ids;
  for (const auto& entry : std::filesystem::directory_iterator(OPPERF_TESTS_FOLDER "/bench/ids")) {
    std::ifstream file(entry.path());
    for (std::string id; std::getline(file, id);) ids.push_back(id);
  }
  std::sort(ids.begin(), ids.end());
  return ids;
}

TEST(Fuzz, Shapes) {
  Fuzzer({"64x128", "(64, 128)", "[3,]", "()", "torch.Size([2, 3L])", "5000:int32", "1e3 X 2.0",
          "512x4096:Float16:csr@0.01"})
      .run<Error>(5000, [](const std::string& text) {
        const std::string canonical = to_text(parse_input("", text));
        EXPECT_NO_THROW(EXPECT_EQ(to_text(parse_input("", canonical.substr(1))), canonical));
      });
}

TEST(Fuzz, Sweeps) {
  Fuzzer({"lhs=NxN;rhs=(N,M);N=2..64:x2;M=3", "data=4x5;axis=-1..1;axis=0;data=2x(K);K=1..9:+4"})
      .run<Error>(1000, [](const std::string& text) {
        const std::vector<std::string_view> parts = split(text, ';');
        EXPECT_FALSE(expand_sweeps({parts.begin(), parts.end()}).empty());
      });
}

// This reaches the parameters and the shape inference of every operator.
TEST(Fuzz, ParametersInIds) {
  std::vector<std::string> ids = pinned_ids();
  for (size_t i = 0, count = ids.size(); i < count; ++i) {
    const Case pinned = make_case(parse_id(ids[i]));
    std::string defaults;
    for (const ParamSpec& spec : pinned.plan.op->params.specs()) {
      if (!parse_id(pinned.id).has_param(spec.name) && spec.name != pinned.plan.op->dtype_param)
        defaults += cat(",", spec.name, "=", ParamSchema::spell(spec, pinned.plan.params));
    }
    if (!defaults.empty() && pinned.id.find("()/") == std::string::npos)
      ids.push_back(std::string(pinned.id).insert(pinned.id.rfind(')'), defaults));
  }
  Fuzzer(ids).run<Error>(10'000, [](const std::string& text) {
    const Case made = make_case(parse_id(text));
    if (made.unsupported) return;
    EXPECT_NO_THROW(EXPECT_EQ(make_case(parse_id(made.id)).id, made.id)) << made.id;
  });
}

TEST(Fuzz, Suites) {
  Fuzzer({kept_file("suite.json"), R"({"cases": [{"op": "relu", "inputs": {"data": [2, 3]}}]})"})
      .run<Error>(1500, [](const std::string& text) {
        const Suite suite = parse_suite(text, "f");
        EXPECT_LE(suite.sampling.least_seconds, suite.sampling.most_seconds);
        EXPECT_FALSE(list_cases({}, suite, [](const std::string&) {}).empty());
      });
}

TEST(Fuzz, Policies) {
  const reports::Run gate = reports::parse_stored(kept_file("gate.json"));
  Fuzzer({kept_file("policy.json")}).run<Error>(2000, [&](const std::string& text) {
    const Policy policy = parse_policy(text, "f");
    std::vector<reports::Comparison> comparisons = gate.comparisons;
    EXPECT_GE(policy.threshold_for(comparisons.at(0)), kLeastThresholdPercent);
    EXPECT_NO_THROW(decide(policy, comparisons));
  });
}

TEST(Fuzz, Symbols) {
  Fuzzer({kept_file("symbol.json")}).run<Error>(3000, [](const std::string& text) {
    const graph::Symbol symbol = parse_symbol(text);
    const std::string saved = graph::to_json(symbol);
    EXPECT_NO_THROW(EXPECT_EQ(graph::to_json(graph::symbol_from_json(saved)), saved));
    if (!symbol.inputs().empty())
      graph::infer_types(symbol, {{symbol.inputs()[0].get(), {Shape{1, 3, 8, 8}}}});
  });
}

TEST(Fuzz, Declarations) {
  Fuzzer({R"j({"name": "scale", "dtypes": ["float32"], "flops": "2 * (n + k) / 4", "rtol": 0.1,
      "inputs": [{"name": "x", "shape": ["...", "n"], "domain": {"uniform": [0, 1]}},
                 {"name": "at", "shape": [4], "dtype": "int32", "domain": {"indices": "n"}}],
      "outputs": [{"name": "y", "shape": ["...", "n * k"]}], "backward": true,
      "params": [{"name": "k", "default": 2, "timed": [2, 3]}], "sizes": [{"...": [2], "n": 8}]})j"})
      .run<Error>(2000, [](const std::string& text) {
        for (const Declaration& op : parse_declarations(text)) EXPECT_FALSE(op.sizes.empty());
      });
}

void use_result(const std::string& text) {
  const reports::Run run = reports::parse_stored(text);
  const std::string saved = reports::to_json(run);
  EXPECT_NO_THROW(EXPECT_EQ(reports::to_json(reports::parse_stored(saved)), saved));
  for (const char* format : {"table", "md", "csv", "html", "gbench", "junit", "bencher", "github",
                             "mxnet-json", "mxnet-md"}) {
    try {
      reports::choose_format(format, "").render(run);
    } catch (const std::runtime_error& refusal) {
      EXPECT_STRNE(refusal.what(), "") << format;
    }
  }
  const reports::Run compared = compare_stored({"a", run}, {"b", run}, {.across_machines = true});
  for (const reports::Comparison& comparison : compared.comparisons)
    EXPECT_EQ(comparison.ratio.value_or(1), 1) << "against itself: " << comparison.id;
}

TEST(Fuzz, Results) {
  Fuzzer({kept_file("gate.json"), kept_file("profile.json")})
      .run<std::runtime_error>(700, use_result);
}

TEST(Fuzz, MxnetResults) {
  Fuzzer({kept_file("mxnet.json"), kept_file("mxnet.md")})
      .run<std::runtime_error>(1500, use_result);
}

worker::Request full_request() {
  worker::Request request{.kind = worker::Request::Kind::prepare,
                          .spec = {.op = "relu", .params = {{"axis", "1"}}, .ctx = "cpu"}};
  request.spec[worker::Group::inputs] = {{"data", {2, 3}, "float32", 64, 24}};
  request.spec.all_params = {{"axis", "int", "1"}};
  return request;
}

TEST(Fuzz, WorkerRequests) {
  Fuzzer({encode(full_request()), encode(worker::Request{.kind = worker::Request::Kind::turn})})
      .run<std::runtime_error>(3000, [](const std::string& text) {
        const std::string again = encode(worker::decode_request(text));
        EXPECT_NO_THROW(EXPECT_EQ(encode(worker::decode_request(again)), again));
      });
}

// With its frame, which is mutated too.
TEST(Fuzz, WorkerReplies) {
  const std::string reply =
      encode(worker::Reply{.samples_ns = {5, 6.5},
                           .description = {.libraries = {{"a", "1"}}, .operators = {"relu"}},
                           .step = {{{0, true, "relu", "avx2", 1, 2}}}});
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  Fuzzer({reply}).run<std::runtime_error>(3000, [&](const std::string& text) {
    // A worker that writes to the socket by mistake sends no length.
    const bool is_framed = text.starts_with('{');
    ASSERT_TRUE(is_framed ? worker::send_message(ends[0], text)
                          : reports::write_all(ends[0], text));
    worker::Inbox inbox;
    while (inbox.read_from(ends[1])) {
    }
    const std::optional<std::string> message = inbox.take_message();
    if (is_framed) {
      EXPECT_EQ(message, text);
    }
    const std::string again = encode(worker::decode_reply(message.value_or("")));
    EXPECT_NO_THROW(EXPECT_EQ(encode(worker::decode_reply(again)), again));
  });
  for (const int end : ends) close(end);
}

}  // namespace
}  // namespace opperf::test
