#include "runtime/autograd.h"

#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

using autograd::attach_gradient;
using autograd::backward;
using autograd::GradReq;
using autograd::Record;

TEST(Autograd, SumsOverEveryPath) {
  const Array x = vector({2, 3});
  const Array gradient = attach_gradient(x);
  const Record record;
  const Array square = run("elemwise_mul", {x, x});
  const Array y = run("add_n", {run("elemwise_mul", {square, x}), square, vector({9, 9})});
  backward({y}, {vector({1, 10})});
  EXPECT_EQ(gradient.values(), Values({16, 330}));
}

TEST(Autograd, WritesAddsOrSkipsAsRequested) {
  for (const auto& [request, expected] :
       {std::pair(GradReq::write, 6), {GradReq::add, 112}, {GradReq::none, 100}}) {
    const Array x = vector({3});
    const Array gradient = vector({100});
    autograd::mark_variable(x, gradient, request);
    const Record record;
    for (int i = 0; i < 2; ++i) backward({run("square", {x})});
    EXPECT_EQ(gradient.values()[0], expected);
  }
}

TEST(Autograd, AGradientArrayMayBeReadByTheSameBackward) {
  const Array x = vector({3});
  const Array w = vector({7});
  const Array gradient = vector({2});
  autograd::mark_variable(x, gradient);
  const Array w_gradient = attach_gradient(w);
  const Record record;
  backward({run("elemwise_mul", {run("elemwise_mul", {w, gradient}), x})});
  EXPECT_EQ(gradient.values(), Values({14}));
  EXPECT_EQ(w_gradient.values(), Values({6}));
}

TEST(Autograd, OutputsWithoutAGradientCountAsZero) {
  const Array a = vector({1});
  const Array b = vector({1, 2});
  const Array a_gradient = attach_gradient(a);
  const Array b_gradient = attach_gradient(b);
  const Record record;
  backward({invoke("amp_multicast", {a, b})[1]});
  EXPECT_EQ(a_gradient.values(), Values({0}));
  EXPECT_EQ(b_gradient.values(), Values({1, 1}));
}

TEST(Autograd, TheGraphIsFreedUnlessRetained) {
  const Array x = vector({3});
  const Array gradient = attach_gradient(x, GradReq::add);
  Pool& pool = Pool::of(Device::cpu());
  const int64_t before = pool.stats().live_bytes;
  const Record record;
  const Array y = run("square", {run("negative", {run("negative", {x})})});
  EXPECT_EQ(pool.stats().live_bytes - before, 8);  // y, and the one value that a gradient reads
  backward({y}, {}, true);
  backward({y});
  EXPECT_EQ(pool.stats().live_bytes - before, 4);
  EXPECT_TRUE(fails_with([&] { backward({y}); }, "pass retain_graph"));
  EXPECT_EQ(gradient.values(), Values({12}));
}

TEST(Autograd, RefusesWhatWouldGiveAWrongGradient) {
  const Array x = vector({3});
  attach_gradient(x);
  EXPECT_TRUE(fails_with([&] { backward({run("exp", {x})}); }, "not computed while recording"));
  EXPECT_TRUE(fails_with([] { attach_gradient(vector({1}, DType::int32)); }, "must be floating"));
  const Record record;
  EXPECT_TRUE(
      fails_with([&] { invoke("exp", {x}, {}, {x}); }, "cannot be overwritten while recording"));
  const Array inner = run("negative", {x});
  const Array y = run("square", {inner});
  EXPECT_TRUE(fails_with(
      [&] {
        backward({y}, {vector({1, 2})});
      },
      "but its gradient is 2 float32"));
  invoke("exp", {inner}, {}, {inner});
  EXPECT_TRUE(fails_with([&] { backward({y}); }, "the gradient of square reads was overwritten"));
}

TEST(Autograd, ALongChainNeedsNoDeepRecursion) {
  const Array x = vector({1});
  const Array gradient = attach_gradient(x);
  const Record record;
  Array y = x;
  for (int i = 0; i < 100001; ++i) y = run("negative", {y});
  backward({y}, {}, true);
  EXPECT_EQ(gradient.values(), Values({-1}));
}

TEST(Autograd, RecordingRestoresTheSwitches) {
  {
    const Record record(false);
    EXPECT_TRUE(autograd::is_recording());
    EXPECT_FALSE(autograd::is_training());
  }
  EXPECT_FALSE(autograd::is_recording());
}

}  // namespace
}  // namespace opperf::test
