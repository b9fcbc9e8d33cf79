#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using Json = nlohmann::json;
using reports::Status;
using Commands = Program;

TEST_F(Commands, SmokeTimesAndChecksEveryOperatorOnce) {
  const Outcome outcome = run("opperf run --suite smoke --skip-prefix _backward -f json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  std::multiset<std::string> listed;
  std::set<std::string> differentiable;
  for (const Json& op : Json::parse(run("opperf list --skip-prefix _backward --json").out)) {
    listed.insert(op["name"].get<std::string>());
    if (op["has_backward"].get<bool>()) differentiable.insert(op["name"].get<std::string>());
  }
  std::multiset<std::string> timed;
  for (const reports::CaseResult& result : outcome.json().results) {
    timed.insert(result.op);
    for (const reports::PassResult* pass : {&result.forward, &result.backward}) {
      if (pass == &result.backward && !differentiable.contains(result.op)) {
        EXPECT_EQ(pass->status, Status::not_differentiable);
        continue;
      }
      ASSERT_TRUE(pass->timing && pass->timing->ci_ns) << result.id;
      EXPECT_EQ(pass->check, "passed") << result.id;
      const reports::Timing& t = *pass->timing;
      const std::array ascending = {0.0, t.min_ns, (*t.ci_ns)[0], t.median_ns, t.p90_ns, t.p99_ns};
      EXPECT_TRUE(std::is_sorted(ascending.begin(), ascending.end()) &&
                  t.median_ns <= (*t.ci_ns)[1])
          << result.id;
      EXPECT_NE(pass->impl.value_or("plain").substr(0, 5), "plain")
          << result.id << " is not on a tuned path";
    }
  }
  EXPECT_EQ(timed, listed);
}

class Verify : public Program, public testing::WithParamInterface<const char*> {};

TEST_P(Verify, EveryOperatorPassesOnHardInputs) {
  const Outcome outcome =
      run(std::string("opperf verify --suite smoke --skip-prefix _backward -f json --dtype ") +
          GetParam());
  const reports::Run result = outcome.json();
  EXPECT_EQ(outcome.code, 0);
  EXPECT_GT(result.results.size(), 200);
  for (const reports::CaseResult& checked : result.results) {
    EXPECT_FALSE(checked.has_fault()) << reports::remarks(checked).at(0);
    EXPECT_FALSE(checked.forward.timing);
  }
}

INSTANTIATE_TEST_SUITE_P(DTypes, Verify,
                         testing::Values("float32", "float16", "bfloat16", "float64", "int32",
                                         "uint8"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(Commands, RightResultsThatCancelAreNotCalledWrong) {
  for (const char* seed : {"1", "2"}) {
    const Outcome outcome = run(
        std::string(
            "opperf verify 'softmax(data=3000x10)' 'softmin(data=200x200,axis=0)' "
            "'softmax(data=64x1000,temperature=0.05)' 'log_softmax(data=3000x3,temperature=0.1)' "
            "'LayerNorm(data=4096x3)' 'LayerNorm(data=1000x2)' "
            "'LayerNorm(data=4096x4)/float16' 'LayerNorm(data=4096x4)/bfloat16' "
            "'BatchNorm(data=2x64,fix_gamma=false)' "
            "'erfinv(data=300000)/float16' '_power_scalar(data=37,scalar=2e7)' --seed ") +
        seed);
    EXPECT_EQ(outcome.code, 0) << outcome.out;
  }
}

TEST_F(Commands, CenteredRmsPropKeepsItsDigitsWhenTheGradientOutweighsItsStates) {
  const Outcome outcome = run("opperf run --suite mxnet rmspropalex_update -r 1 -w 0");
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
}

TEST_F(Commands, ATimeTakenWithoutEnoughCpusIsMarked) {
  if (reports::read_file("/proc/self/schedstat").starts_with("0 "))
    GTEST_SKIP() << "this kernel keeps no scheduler statistics";
  const Outcome outcome = run("taskset -c " + std::to_string(sched_getcpu()) +
                              " opperf 'exp(data=1000x1000)' --threads 4 -r 6");
  EXPECT_TRUE(has(outcome.err, "4 threads will share 1 CPU"));
  EXPECT_TRUE(has(outcome.out, "! marks a time taken while threads waited"));
}

TEST_F(Commands, AResultHasTheFieldsThatScriptsRelyOn) {
  const Outcome outcome =
      run("opperf softmax --set data=64x32 -w 2 -r 7 --threads 1 --label 'a \"b\"' --output-file "
          "r.json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  EXPECT_FALSE(exists("r.json.partial"));
  const Json json = Json::parse(read("r.json"));
  EXPECT_EQ(json["schema"], "opperf/1");
  EXPECT_EQ(json["label"], "a \"b\"");
  EXPECT_EQ(json["environment"]["threads"], 1);
  EXPECT_TRUE(json["environment"]["libraries"]["onednn"].is_string());
  const Json expected = Json::parse(R"json({
    "id": "softmax(data=64x32,axis=-1)/float32", "op": "softmax", "category": "activation", "provider": "native", "ctx": "cpu", "dtype": "float32",
    "inputs": {"data": {"shape": [64, 32], "dtype": "float32"}}, "params": {"axis": "-1"},
    "memory": {"input_bytes": 8192, "output_bytes": 8192, "workspace_bytes": 0, "peak_bytes": 16384},
    "forward": {"status": "ok", "check": "passed", "check_kind": "values", "samples": 7, "bytes": 16384},
    "backward": {"status": "ok", "check": "passed", "samples": 7, "bytes": 24576}})json");
  const Json flat = expected.flatten();
  for (const auto& field : flat.items())
    EXPECT_EQ(json["results"][0].at(Json::json_pointer(field.key())), field.value()) << field.key();
}

TEST_F(Commands, MemoryFiguresAreExactAndIgnoreEarlierCases) {
  const std::string small =
      " 'faulty(data=10x10)' 'Convolution(data=2x3x9x9,kernel=(3,3),num_filter=4)' -r 1 -f json";
  const reports::Run alone = run("opperf_faulty" + small).json();
  const reports::Run after = run("opperf_faulty 'faulty(data=999x999)' "
                                 "'Convolution(data=8x8x30x30,kernel=(3,3),num_filter=4)'" +
                                 small)
                                 .json();
  const reports::Memory memory = after.results.at(2).forward.memory.value();
  EXPECT_EQ(std::vector({memory.input_bytes, memory.output_bytes, memory.workspace_bytes,
                         memory.peak_bytes}),
            std::vector<int64_t>({400, 400, 1000, 1800}));
  EXPECT_EQ(alone.results.at(1).forward.memory->peak_bytes,
            after.results.at(3).forward.memory->peak_bytes);
  EXPECT_EQ(alone.results.at(1).backward.memory->peak_bytes,
            after.results.at(3).backward.memory->peak_bytes);
}

TEST_F(Commands, BadInputGetsOneLineAndExitCode2) {
  reports::write_file(folder / "broken.json", "{\"cases\": [");
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"relu sofmax", R"(no operator named "sofmax"; did you mean "softmax"?)"},
      {"softmax --set axes=1", "no input or parameter named \"axes\""},
      {"relu --dtype float33", "no dtype named \"float33\""},
      {"Convolution --set data=32x64x56x56 --set weight=64x3x3x3 --set num_filter=64",
       "weight has shape 64x3x3x3, but data 32x64x56x56"},
      {"relu --set data=99999999999x99999999999", "more than 2^54 elements"},
      {"--suite broken.json", "broken.json: parse error at line 1"},
      {"--suite missing.json", "cannot read missing.json: No such file"},
      {"--suite smok", "the built-in suites are bert, gpu, large, "},
      {"relu --ctx 'gpu(99)'", "gpu(99) is not available"},
      {"relu --ctx tpu", "no context named \"tpu\""},
      {"'zz*'", "no operator matches"},
      {"relu -r 0", "--runs: 0 is not between 1 and"},
      {"relu --threads two", "--threads: \"two\""},
      {"relu --timeout nan", "--timeout: nan is not between"},
      {"relu --bogus", "--bogus"},
      {"relu -f yaml", "no output format named \"yaml\""},
      {"relu -o no/such/r.json", "cannot write no/such/r.json"},
      {"relu -o broken.json", "broken.json exists; give --force"},
      {"relu -o broken.json --resume", "cannot resume from broken.json"},
      {"verify relu --check off", "would do nothing"},
      {"describe", "name is required"},
      {"worker native", "not by hand"}};
  for (const auto& [arguments, message] : rows) {
    const Outcome outcome = run("opperf " + arguments);
    EXPECT_EQ(outcome.code, 2) << arguments;
    EXPECT_TRUE(outcome.err.starts_with("opperf: ") && has(outcome.err, message))
        << arguments << ": " << outcome.err;
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
    EXPECT_EQ(outcome.out, "") << arguments;
  }
  EXPECT_EQ(read("broken.json"), "{\"cases\": [");
  EXPECT_FALSE(exists("broken.json.partial"));
}

TEST_F(Commands, WhatCannotRunIsAStatusAndNoFault) {
  const Outcome outcome =
      run("opperf 'relu(data=9000000x9000000)' 'softmax(data=4)/int8' 'relu(data=0x3)' "
          "'relu(data=4)/int8' -r 1 -f json");
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const std::vector<reports::CaseResult> results = outcome.json().results;
  EXPECT_EQ(results.at(0).forward.status, Status::skipped);
  EXPECT_TRUE(has(results[0].forward.reason.value_or(""), "PiB of memory"));
  EXPECT_EQ(results.at(1).forward.status, Status::unsupported);
  EXPECT_FALSE(results[0].forward.timing || results[0].backward.timing ||
               results[1].forward.timing);
  EXPECT_EQ(results.at(2).forward.check, "passed");
  EXPECT_EQ(results.at(3).backward.status, Status::not_differentiable);
}

TEST_F(Commands, OptionsMultiplyCasesAndChooseWhatIsTimed) {
  const Outcome outcome =
      run("opperf BatchNorm --set data=4x3x5x5 --dtype float32 --dtype float64 --threads 1 "
          "--threads 2 -p python -r 3 -f json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  std::set<std::string> keys;
  for (const reports::CaseResult& result : outcome.json().results) {
    keys.insert(result.key());
    EXPECT_FALSE(result.backward.timing.value().ci_ns);  // three samples are too few
  }
  EXPECT_EQ(keys.size(), 4);
  EXPECT_EQ(outcome.json().settings.at("profiler"), "wall");
}

TEST_F(Commands, ACaseThatMeasuresOverheadSaysSo) {
  const std::string command = "opperf relu -r 1 --check off";
  const reports::Run result = run(command + " -f json").json();
  EXPECT_EQ(result.results.front().overhead, false);
  EXPECT_EQ(result.results.back().overhead, true);
  const std::string table = run(command).out;
  EXPECT_TRUE(has(table, "measures") && has(table, " overhead ")) << table;
  EXPECT_FALSE(has(run(command + " --suite smoke").out, "measures"));
}

TEST_F(Commands, Int64TensorMeansTheLargeSuite) {
  EXPECT_EQ(run("opperf relu --int64-tensor on --dry-run").out, "relu(data=65537x65536)/float32\n");
  EXPECT_EQ(run("opperf relu --int64-tensor off --dry-run").out, run("opperf relu --dry-run").out);
  EXPECT_EQ(run("opperf relu --int64-tensor on --suite smoke").code, 2);
}

TEST_F(Commands, WritesATableOrMarkdown) {
  const Outcome table = run("opperf add --suite smoke");
  EXPECT_TRUE(has(table.out, "elemwise_add  lhs=256x256,rhs=256x256"));
  EXPECT_TRUE(has(table.err, "add is elemwise_add (binary)"));
  EXPECT_TRUE(has(table.err, "[1/1] elemwise_add("));
  EXPECT_EQ(table.err.find('\r'), std::string::npos);
  EXPECT_EQ(run("opperf add --suite smoke -o r.md").code, 0);
  EXPECT_TRUE(has(read("r.md"), "| elemwise_add | lhs=256x256,rhs=256x256 |"));
  EXPECT_EQ(run("opperf relu --dry-run --suite smoke").out, "relu(data=256x256)/float32\n");
}

TEST_F(Commands, ListAndDescribeComeFromTheDeclaration) {
  EXPECT_EQ(Json::parse(run("opperf list 'khatri*' 'stop_grad*' --json").out), Json::parse(R"([
    {"name": "khatri_rao", "aliases": [], "category": "gemm", "has_backward": false, "devices": ["cpu", "gpu"]},
    {"name": "BlockGrad", "aliases": ["stop_gradient"], "category": "unary", "has_backward": true, "devices": ["cpu", "gpu"]}])"));
  EXPECT_FALSE(has(run("opperf list").out, "_backward_relu"));
  EXPECT_TRUE(has(run("opperf list --all").out, "_backward_relu"));
  EXPECT_TRUE(has(run("opperf describe 'dot(lhs=64x128:csr@0.05,rhs=128x8)'").out,
                  "forward counted from the stored elements"));
  const std::string text = run("opperf describe log").out;
  for (const char* part : {"Natural logarithm.", "uniform in (0.1, 10)",
                           "log(data=1024x1024)/float32", "forward 8.00 MiB"})
    EXPECT_TRUE(has(text, part));
}

TEST_F(Commands, TheWorkerLibraryBringsNoKernelLibraries) {
  const Outcome outcome = run("ldd \"$2/../lib/libopperf_worker.so\"");
  EXPECT_TRUE(has(outcome.out, "libbenchmark"));
  for (const char* library : {"omp", "dnnl", "blas", "libopperf.so"})
    EXPECT_FALSE(has(outcome.out, library));
}

}  // namespace
}  // namespace opperf::test
