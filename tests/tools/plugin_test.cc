#include <sched.h>

#include "tests/tools/plugins.h"

namespace opperf::test {
namespace {

using reports::Status;

struct Misdeed {
  std::string name;
  Status status;
  std::string reason;
};

void PrintTo(const Misdeed& misdeed, std::ostream* out) { *out << misdeed.name; }

class MisbehavingPlugin : public Plugins, public testing::WithParamInterface<Misdeed> {};

TEST_P(MisbehavingPlugin, IsNamedAndCostsOnlyItsOwnPass) {
  const Misdeed& misdeed = GetParam();
  const Outcome outcome =
      run("OPPERF_PLUGIN_MEMORY_MIB=64 OPPERF_TEST_FAULT=" + misdeed.name +
          " opperf relu negative --set data=8x8 -r 6 -f json --provider " + plugin("misbehaving") +
          (misdeed.status == Status::timeout ? " --timeout 2" : ""));
  EXPECT_EQ(outcome.code, misdeed.status == Status::ok ? 0 : 3);
  const std::vector<reports::CaseResult> results = outcome.json().results;
  ASSERT_EQ(results.size(), 2);
  const bool backward = misdeed.name.ends_with("backward");
  const reports::PassResult& pass = backward ? results[0].backward : results[0].forward;
  EXPECT_EQ(pass.status, misdeed.status);
  EXPECT_TRUE(has(pass.reason.value_or(""), misdeed.reason));
  EXPECT_EQ(pass.timing.has_value(), misdeed.status == Status::ok);
  EXPECT_EQ(results[0].forward.check == "passed", backward || misdeed.status == Status::ok);
  EXPECT_TRUE(results[1].forward.timing && results[1].forward.check == "passed");
  EXPECT_EQ(results[1].backward.status, Status::unsupported);
}

INSTANTIATE_TEST_SUITE_P(
    Misdeeds, MisbehavingPlugin,
    testing::Values(
        Misdeed{"none", Status::ok, ""}, Misdeed{"print", Status::ok, ""},
        Misdeed{"crash", Status::crashed, "signal 11"},
        Misdeed{"crash_backward", Status::crashed, "signal 11"},
        Misdeed{"hang", Status::timeout, "no answer within 2 s"},
        Misdeed{"print_for_ever", Status::timeout, "no answer within 2 s; its last output: "},
        Misdeed{"exit", Status::crashed, "exited with code 0"},
        Misdeed{"eat_memory", Status::crashed, "stopped for taking more than"},
        Misdeed{"bad_alloc", Status::error, "opperf_relu ran out of memory"},
        Misdeed{"throw", Status::error, "opperf_relu threw: out of ? ideas"},
        Misdeed{"throw_int", Status::error, "opperf_relu threw an exception"},
        Misdeed{"return_code", Status::error, "opperf_relu returned 42"},
        Misdeed{"zeros", Status::wrong, " is 0, but the reference is "},
        Misdeed{"nothing", Status::wrong, "output[0,0] was never written"},
        Misdeed{"overrun", Status::wrong, "the kernel overran output"},
        Misdeed{"underrun", Status::wrong, "the kernel underran output"},
        Misdeed{"overrun_later", Status::wrong, "during timing: the kernel overran output"},
        Misdeed{"overrun_backward", Status::wrong, "the kernel overran data_grad"},
        Misdeed{"alter", Status::wrong, "the kernel changed data"},
        Misdeed{"alter_later", Status::wrong, "during timing: the kernel changed data"},
        Misdeed{"only_once", Status::wrong, "during timing: output[0,0] was never written"},
        Misdeed{"cache", Status::wrong, "during timing: output["}),
    [](const auto& info) { return info.param.name; });

TEST_F(Plugins, WeightsMayBePreparedUntimedButTheCallsWorkMayNot) {
  const auto result_with = [&](const std::string& prepared, const std::string& product) {
    compile("scale", R"(#include <unistd.h>
      struct Value { long tag; float** data; };
      static struct { float* weight; float kept; } sets[999];
      static float* kept(const struct Value* a) {
        int i = 0;
        while (sets[i].weight != 0 && sets[i].weight != *a[1].data) ++i;
        sets[i].weight = *a[1].data;
        return &sets[i].kept;
      }
      int opperf_FullyConnected_prepare(void* self, const struct Value* a) {
        usleep(2000);
        *kept(a) = )" + prepared +
                         R"(;
        return 0;
      }
      int opperf_FullyConnected(void* self, const struct Value* a) {
        **a[2].data = )" +
                         product + "; return 0; }");
    return run("opperf 'FullyConnected(data=1x1,num_hidden=1,no_bias=true)' -r 6 -f json "
               "--provider ./scale.so")
        .json()
        .results.at(0)
        .forward;
  };
  const reports::PassResult honest = result_with("**a[1].data", "**a[0].data * *kept(a)");
  ASSERT_EQ(honest.status, Status::ok) << honest.reason.value_or("");
  EXPECT_LT(honest.timing.value().median_ns, 2e6);
  EXPECT_EQ(result_with("**a[0].data * **a[1].data", "*kept(a)").status, Status::wrong);
}

TEST_F(Plugins, WithoutANameTheExportedOperatorsAreSelected) {
  const Outcome outcome = run("opperf --dry-run --set data=3 --provider " + plugin("misbehaving"));
  EXPECT_EQ(outcome.out, "negative(data=3)/float32\nrelu(data=3)/float32\n");
}

TEST_F(Plugins, ASuiteNeedNotHaveEveryExportedOperator) {
  reports::write_file(folder / "mine.json", R"j({"cases": ["relu(data=3)"]})j");
  const Outcome outcome =
      run("opperf --dry-run --suite mine.json --provider " + plugin("misbehaving"));
  EXPECT_EQ(outcome.out, "relu(data=3)/float32\n");
  EXPECT_TRUE(has(outcome.err, "has no case for negative"));
}

TEST_F(Plugins, OtherOperatorsAndSparseCasesAreUnsupported) {
  const Outcome outcome = run("opperf 'exp(data=3)' 'relu(data=4x4:csr@0.5)' -f json --provider " +
                              plugin("misbehaving"));
  EXPECT_EQ(outcome.code, 0);
  const std::vector<reports::CaseResult> results = outcome.json().results;
  EXPECT_EQ(results.at(0).forward.reason, "the library has no opperf_exp");
  EXPECT_EQ(results.at(1).forward.status, Status::unsupported);
  EXPECT_TRUE(has(results[1].forward.reason.value_or(""), "data is sparse"));
}

TEST_F(Plugins, TheirOwnThreadsGetEveryCpu) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof(cpus), &cpus);
  const Outcome outcome =
      run("OPPERF_TEST_FAULT=count_cpus opperf 'relu(data=3)' -f json --threads " +
          std::to_string(CPU_COUNT(&cpus)) + " --provider " + plugin("misbehaving"));
  EXPECT_EQ(outcome.json().results.at(0).forward.reason,
            "opperf_relu returned " + std::to_string(1000 + CPU_COUNT(&cpus)));
}

TEST_F(Plugins, ALibraryThatCannotServeIsBadInput) {
  const std::vector<std::pair<std::string, std::string>> sources = {
      {"int opperf_sofmax(void) { return 0; }", "did you mean \"softmax\"?"},
      {"int relu(void) { return 0; }", "exports no function named opperf_<operator>"},
      {"int _Z11opperf_reluv(void) { return 0; }", "declare it extern \"C\""},
      {"int __tvm_ffi_relu(void) { return 0; }", "name it as tvm:"},
      {"int opperf_relu_backward(void) { return 0; }", "but not opperf_relu"},
      {"int absent(void); int opperf_relu(void) { return absent(); }", "undefined symbol: absent"},
      {"int opperf_Dropout(void) { return 0; } int opperf_dropout(void) { return 0; }",
       "are both Dropout"},
      {"const char* opperf_declarations = \"[]\";", "must be a function"},
      {"int opperf_main(void) { return 0; }", "name one"}};
  for (const auto& [source, message] : sources) {
    compile("bad", source);
    const Outcome outcome = run("opperf --dry-run --provider ./bad.so");
    EXPECT_EQ(outcome.code, 2) << source;
    EXPECT_TRUE(has(outcome.err, message));
  }
  std::filesystem::resize_file(folder / "bad.so", 2000);
  EXPECT_TRUE(has(run("opperf --provider ./bad.so").err, "not a whole shared library"));
  const Outcome crash =
      run("OPPERF_TEST_CRASH_ON_LOAD=1 opperf --provider " + plugin("misbehaving"));
  EXPECT_EQ(crash.code, 2);
  EXPECT_TRUE(has(crash.err, "signal 11"));
}

constexpr const char* kBareInterface = R"(
  #include <stdint.h>
  #include <stdlib.h>
  typedef struct { int32_t tag; uint32_t zero; float** data; } Value;
  #define AT(arg) (*args[arg].data)
)";

TEST_F(Plugins, ARandomOperatorIsJudgedByItsDistributionAndNeedsNoMask) {
  compile("dropout", std::string(kBareInterface) + R"(
    int opperf_dropout(void* self, const Value* args, int32_t count) {
      const double kept = atof(getenv("KEPT"));
      for (int i = 0; i < 4096; ++i) AT(1)[i] = drand48() < kept ? 2 * AT(0)[i] : 0;
      return count != 2;
    }
    int opperf_dropout_backward(void* self, const Value* args, int32_t count) {
      for (int i = 0; i < 4096; ++i) AT(3)[i] = AT(2)[i] != 0 ? 2 * AT(0)[i] : 0;
      return count != 4;
    })");
  const std::string command = " opperf verify 'Dropout(data=4096)' -f json --provider ./dropout.so";
  const reports::CaseResult fair = run("KEPT=0.5" + command).json().results.at(0);
  EXPECT_EQ(fair.forward.check, "passed") << fair.forward.reason.value_or("");
  EXPECT_EQ(fair.forward.check_kind, "distribution");
  EXPECT_EQ(fair.backward.check, "passed") << fair.backward.reason.value_or("");
  EXPECT_EQ(run("KEPT=0.7" + command).json().results.at(0).forward.status, Status::wrong);
}

TEST_F(Plugins, TheExampleIsRightOnEitherAxisAndWithATemperature) {
  const Outcome outcome =
      run("opperf verify --set data=70x90 --set axis=0 --set axis=-1 --set temperature=None "
          "--set temperature=2 -f json --provider " +
          plugin("softmax"));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const std::vector<reports::CaseResult> results = outcome.json().results;
  ASSERT_EQ(results.size(), 8);
  for (const reports::CaseResult& result : results)
    EXPECT_EQ(result.backward.check, "passed") << result.id;
  EXPECT_EQ(results[0].forward.impl, "strided");
}

TEST_F(Plugins, TheyRunWithColdCaches) {
  const Outcome outcome = run("opperf 'negative(data=8)' --cache cold -r 1 -f json --provider " +
                              plugin("misbehaving"));
  EXPECT_TRUE(outcome.json().results.at(0).forward.timing) << outcome.err;
}

}  // namespace
}  // namespace opperf::test
