#include "runtime/registry.h"
#include "tests/support/hard_inputs.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

Array zeros(const Shape& shape) { return array(shape, Values(shape.size())); }

/// 0, 1/9, 2/9 ... for three frames of three classes.
Array frames(int64_t batch) {
  Values values(9 * batch);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i) / 9;
  return array({3, batch, 3}, values);
}

TEST(Loss, GivesTheGradientsOfMxnet) {
  const Array scores = array({2, 3}, {0.5, 2, -3, -0.2, 2, 0});
  const Array classes = vector({0, 1});
  const std::vector<std::tuple<std::string, std::vector<Array>, std::string, Values>> rows = {
      {"SoftmaxOutput",
       {zeros({2, 4}), vector({1, 2})},
       "smooth_alpha=0.3 use_ignore=true ignore_label=2",
       {0.15, -0.45, 0.15, 0.15, 0, 0, 0, 0}},
      {"SoftmaxOutput",
       {zeros({1, 2, 2}), array({1, 2}, {1, 0})},
       "multi_output=true",
       {0.25, -0.25, -0.25, 0.25}},
      {"SoftmaxOutput",
       {zeros({2, 2}), classes},
       "normalization=valid ignore_label=1",
       {-0.5, 0.5, 0.5, -0.5}},
      {"SoftmaxOutput", {zeros({1, 2}), array({1, 2}, {1, 0})}, "grad_scale=2", {-1, 1}},
      {"SVMOutput", {scores, classes}, "margin=1.5", {-2, 7, 0, 2.6, 0, 3}},
      {"SVMOutput", {scores, classes}, "margin=1.5 use_linear=true", {-1, 1, 0, 1, 0, 1}},
      {"LinearRegressionOutput", {array({2, 1}, {0, 1}), vector({3, 4})}, "", {-3, -3}},
      {"MAERegressionOutput", {vector({0, 1, 2}), vector({0, 3, 1})}, "", {-1, -1, 1}},
      {"LogisticRegressionOutput",
       {array({1, 2}, {0, 1}), array({1, 2}, {0, 1})},
       "",
       {0.25, -0.1344707}},
      {"make_loss", {classes}, "", {1, 1}},
      {"MakeLoss", {vector({1, 2, 3})}, "normalization=valid valid_thresh=1", {0.5, 0.5, 0.5}},
      {"MakeLoss", {zeros({1, 2, 1})}, "normalization=batch grad_scale=3", {1.5, 1.5}},
      {"smooth_l1", {vector({-2, 0.1, 0.3})}, "scalar=2", {-1, 0.4, 1}},
      {"IdentityAttachKLSparseReg",
       {array({2, 2}, {0.2, 0.4, 0.6, 0.9}), vector({0.3, 0.5})},
       "penalty=1",
       {1.9817673, 2.6614952, 1.9817673, 2.6614952}}};
  for (const auto& [op, inputs, params, expected] : rows) {
    EXPECT_TRUE(near(gradients(op, inputs, params_of(params))[0], expected)) << op << " " << params;
  }
}

TEST(Ctc, GivesTheLossesOfMxnet) {
  EXPECT_TRUE(near(run("CTCLoss", {frames(2), array({2, 3}, {1, 1, 1, 0, 0, 0})}).values(),
                   {0, 3.6415029}));
  EXPECT_TRUE(near(run("CTCLoss", {frames(2), array({2, 3}, {1, 0, 1, 2, 2, 0}), vector({2, 3})},
                       {{"use_data_lengths", "true"}})
                       .values(),
                   {1.17952, 3.1970587}));
  EXPECT_TRUE(near(
      run("CTCLoss", {frames(2), array({2, 3}, {1, -1, 1, 0, 1, -1})}, {{"blank_label", "last"}})
          .values(),
      {1.3648939, 1.7615486}));
}

TEST(Loss, CrossEntropyIsNotCutOff) {
  const Array scores = array({1, 2}, {0, 5000});
  EXPECT_EQ(run("softmax_cross_entropy", {scores, vector({0})}).values(), Values({5000}));
}

TEST(Loss, TheMovingAverageChangesOnlyInTraining) {
  const std::vector<Array> inputs = {array({2, 1}, {0.2, 0.6}), vector({0.3})};
  run("IdentityAttachKLSparseReg", inputs);
  EXPECT_TRUE(near(inputs[1].values(), {0.3}));
  const OpDef& op = Registry::global().at("IdentityAttachKLSparseReg");
  const std::vector<Array> moved = placed(inputs, device_for(op));
  execute(plan_call(op, moved, {}), moved, {}, {.training = true});
  EXPECT_TRUE(near(moved[1].values(), {0.31}));
}

TEST(Loss, TrueGradientsMatchDifferences) {
  const std::vector<std::pair<std::string, Example>> examples = {
      {"CTCLoss", {{{9, 3, 3}, {3, 4}}, ""}},
      {"CTCLoss",
       {{{9, 4, 4}, {4, 3}}, "blank_label=last use_data_lengths=true use_label_lengths=true"}},
      {"softmax_cross_entropy", {{{4, 5}}, ""}},
      {"SoftmaxActivation", {{{2, 3, 4}}, ""}},
      {"SoftmaxActivation", {{{2, 3, 4}}, "mode=channel"}},
      {"smooth_l1", {{{20}}, "scalar=1.5"}}};
  for (const auto& [op, example] : examples) {
    EXPECT_TRUE(gradient_matches_differences(op, example.shapes, params_of(example.params)));
  }
}

TEST(Loss, TunedKernelsMatchPlainOnes) {
  const std::vector<std::pair<std::string, Example>> examples = {
      {"CTCLoss", {{{37, 11, 19}}, "use_data_lengths=true"}},
      {"CTCLoss", {{{301, 2, 5}, {2, 133}}, "blank_label=last"}},
      {"SoftmaxOutput", {{{301, 131}}, "smooth_alpha=0.1 out_grad=true normalization=batch"}},
      {"SoftmaxOutput", {{{3, 5, 7, 9}}, "multi_output=true use_ignore=true ignore_label=2"}},
      {"SoftmaxOutput", {{{3, 5, 7}, {3, 5, 7}}, "preserve_shape=true"}},
      {"softmax_cross_entropy", {{{67, 531}}, ""}},
      {"SVMOutput", {{{3, 5, 37}}, "margin=0.3"}},
      {"MakeLoss", {{{301, 131}}, "normalization=valid"}},
      {"IdentityAttachKLSparseReg", {{{301, 131}}, "penalty=0.1"}}};
  for (const auto& [op, example] : examples) EXPECT_TRUE(tuned_matches_plain(op, example));
  // The probability of every path is far below the smallest double.
  EXPECT_TRUE(matches_reference("CTCLoss", rescaled(inputs_for("CTCLoss", {{60, 3, 9}}), 300)));
}

TEST(Loss, ErrorsNameTheCause) {
  // A GPU's alarm names no numbers.
  const auto either = [](const char* cpu, const char* gpu) { return tests_gpu() ? gpu : cpu; };
  const std::vector<std::tuple<std::string, std::vector<Array>, std::string, std::string>> rows = {
      {"CTCLoss",
       {frames(1), array({1, 1}, {3})},
       "",
       either("the classes are 0 to 2", "no class")},
      {"CTCLoss",
       {frames(1), zeros({1, 1}), vector({4})},
       "use_data_lengths=true",
       either("from 0 to 3", "data_lengths")},
      {"CTCLoss", {frames(1), zeros({2, 1})}, "", "label has shape 2x1"},
      {"SoftmaxOutput", {zeros({2, 3, 4}), zeros({2, 3})}, "", "preserve_shape=true"},
      {"SoftmaxOutput", {zeros({2}), zeros({2})}, "multi_output=true", "axis 1 is out of range"},
      {"softmax_cross_entropy",
       {zeros({1, 2}), vector({2})},
       "",
       either("the label of row 0 is 2, which is not one of the 2 classes", "no class")},
      {"LinearRegressionOutput", {zeros({2, 3}), zeros({3, 2})}, "", "needs 2x3"}};
  for (const auto& row : rows) {
    EXPECT_TRUE(fails_with(
        [&] { run(std::get<0>(row), std::get<1>(row), params_of(std::get<2>(row))).values(); },
        std::get<3>(row)));
  }
}

}  // namespace
}  // namespace opperf::test
