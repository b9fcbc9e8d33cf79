#include "tests/tools/plugins.h"

namespace opperf::test {
namespace {

class NewPlugin : public Plugins {
 protected:
  /// Saves and builds the file as its first comment says, with warnings as errors.
  void build(const std::string& name, const std::string& options = "") const {
    const Outcome printed = run("opperf new-plugin " + name + " " + options);
    ASSERT_EQ(printed.code, 0) << printed.err;
    std::ofstream(folder / (name + ".c")) << printed.out;
    const size_t start = printed.out.find("cc -O3");
    const Outcome built = run(printed.out.substr(start, printed.out.find('\n', start) - start) +
                              " -Wall -Wextra -Wpedantic -Werror");
    ASSERT_EQ(built.code, 0) << built.err;
  }

  reports::CaseResult result_of(const std::string& id,
                                const std::string& command = "run -r 6") const {
    const std::string name = id.substr(0, id.find('('));
    if (!exists(name + ".so")) build(name);
    const Outcome outcome =
        run("opperf " + command + " '" + id + "' --threads 1 -f json --provider ./" + name + ".so");
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    return outcome.json().results.at(0);
  }
};

TEST_F(NewPlugin, ItsLoopsAreRightOnHardInputsToo) {
  for (const char* id : {"relu(data=99)", "sigmoid(data=99)", "tanh(data=99)", "exp(data=99)",
                         "log(data=99)", "square(data=99)", "negative(data=99)",
                         "elemwise_add(lhs=99)", "elemwise_sub(lhs=99)", "elemwise_mul(lhs=99)"}) {
    const reports::CaseResult result = result_of(id, "verify");
    EXPECT_EQ(result.forward.impl, "plain loop") << id;
    EXPECT_EQ(result.backward.check, "passed") << id;
  }
}

TEST_F(NewPlugin, OtherOperatorsStartFromTheBuiltInKernel) {
  for (const char* id :
       {"Convolution(data=1x2x5x5,kernel=(3,3),num_filter=2)", "BatchNorm(data=4x3x2x2)",
        "Embedding(data=5,input_dim=7,output_dim=3)", "concat(arg0=2x3,arg1=2x4)",
        "split(data=2x6,num_outputs=3)", "Dropout(data=999)", "sort(data=4x9)",
        "adam_update(weight=9,lr=0.1)", "random_normal(shape=999)",
        "RNN(data=3x2x4,state_size=4,num_layers=2,mode=lstm)"}) {
    const reports::CaseResult result = result_of(id);
    EXPECT_EQ(result.forward.impl, "opperf's built-in kernel") << id;
    EXPECT_EQ(result.forward.check, "passed") << id;
    if (result.backward.status == reports::Status::not_differentiable) continue;
    EXPECT_EQ(result.backward.check, "passed") << id;
  }
}

TEST_F(NewPlugin, WhatOnlyAnOpperfCouldRepeatIsNotCalledChecked) {
  const std::string start = "RNN(data=3x2x4,state_size=4,num_layers=2,";
  const reports::CaseResult random = result_of(start + "mode=gru,p=0.5)");
  EXPECT_EQ(random.forward.check, "off");
  EXPECT_EQ(random.backward.check, "off");
  const reports::CaseResult kinked = result_of(start + "mode=rnn_relu)");
  EXPECT_EQ(kinked.forward.check, "passed");
  EXPECT_EQ(kinked.backward.check, "off");
}

TEST_F(NewPlugin, TheBuiltInGradientServesAForwardPassOfOnesOwn) {
  std::string source = run("opperf new-plugin L2Normalization").out;
  const std::string body = "return opperf_builtin(self, args, count);";
  source.replace(source.find(body), body.size(), R"(
    const float* x = data->data;
    const float length = sqrtf(x[0] * x[0] + x[1] * x[1] + eps);
    for (int i = 0; i < 2; ++i) ((float*)output->data)[i] = x[i] / length;
    return 0;)");
  compile("L2Normalization", source);
  const reports::CaseResult result = result_of("L2Normalization(data=1x2)");
  EXPECT_EQ(result.forward.impl, "plug-in");
  EXPECT_EQ(result.backward.check, "passed");
}

TEST_F(NewPlugin, CanDeclareAnOperator) {
  EXPECT_TRUE(has(run("opperf new-plugin my_op").err, "--declare starts a new operator"));
  build("my_op", "--declare");
  const reports::CaseResult result = result_of("my_op(data=3x5)");
  EXPECT_EQ(result.id, "my_op(data=3x5,scale=0.5)/float32");
  EXPECT_TRUE(result.backward.timing);
}

TEST_F(NewPlugin, PrintsTheHeaderAlone) {
  const std::string header = run("opperf new-plugin --header").out;
  EXPECT_TRUE(has(header, "opperf_unsupported"));
  EXPECT_TRUE(has(run("opperf new-plugin relu").out, header));
  EXPECT_EQ(run("opperf new-plugin relu --header").code, 2);
  EXPECT_TRUE(has(run("opperf new-plugin").err, "an operator's name, or --header"));
}

TEST_F(NewPlugin, ItsCudaCompiles) {
  const std::string nvcc = "PATH=\"$PATH:/usr/local/cuda/bin\" nvcc ";
  if (run(nvcc + "--version").code != 0) GTEST_SKIP() << "there is no nvcc";
  std::ofstream(folder / "relu.cu") << run("opperf new-plugin relu --cuda").out;
  const Outcome built = run(nvcc + "-shared -Xcompiler -fPIC relu.cu -o relu.so");
  ASSERT_EQ(built.code, 0) << built.err;
  EXPECT_EQ(result_of("relu(data=3)").forward.reason, "it takes float32 on the GPU");
}

}  // namespace
}  // namespace opperf::test
