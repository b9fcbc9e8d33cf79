#include "runtime/profiler.h"
#include "runtime/registry.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

/// Reverses a vector, which goes wrong if its output is its input.
Op reversing(const std::string& name) {
  return Op(name, "test", "Reverses.")
      .input({.name = "data"})
      .infer(infer_same)
      .kernel([](Call& call) {
        const auto* in = call.in[0].as<float>();
        if (in[0] < 0) fail("negative");
        for (int64_t i = 0, n = call.in[0].size(); i < n; ++i)
          call.out[0].as<float>()[i] = in[n - 1 - i];
      });
}

TEST(Invoke, WritesToTheCallersArray) {
  const Array x = vector({1, 2});
  const Array out = vector({0, 0});
  EXPECT_TRUE(invoke("_plus_scalar", {x}, {{"scalar", "2"}}, {out})[0].shares_memory_with(out));
  EXPECT_EQ(out.values(), Values({3, 4}));
  invoke("elemwise_mul", {x, x}, {}, {x});
  EXPECT_EQ(x.values(), Values({1, 4}));
}

TEST(Invoke, AnOutputMayBeAnInputEvenIfTheKernelCannotBearIt) {
  Registry registry;
  const Array x = vector({1, 2, 3, 4});
  invoke(registry.add(reversing("reverse")), {x}, {}, {x});
  EXPECT_EQ(x.values(), Values({4, 3, 2, 1}));
}

TEST(Invoke, AKernelsErrorIsRaisedWhenItsResultIsRead) {
  Registry registry;
  const Array derived = run("exp", invoke(registry.add(reversing("reverse")), {vector({-1})}));
  EXPECT_TRUE(fails_with([&] { derived.values(); }, "negative"));
  wait_all();
}

TEST(Invoke, BadCallsAreRefusedAtOnceAndChangeNothing) {
  const Array x = vector({1, 2});
  const Array out = vector({7});
  EXPECT_TRUE(
      fails_with([&] { run("rellu", {x}); }, R"(no operator named "rellu"; did you mean "relu"?)"));
  EXPECT_TRUE(fails_with([&] { run("elemwise_add", {x}); },
                         "elemwise_add: takes 2 inputs (lhs, rhs), but got 1"));
  EXPECT_TRUE(fails_with(
      [&] {
        run("add_n", {x}, {{"num_args", "2"}});
      },
      "takes 2 inputs (args0, args1), but got 1"));
  EXPECT_TRUE(fails_with([&] { run("relu", {Array()}); }, "input 0 is a null array"));
  EXPECT_TRUE(fails_with(
      [&] {
        run("relu", {x}, {{"axis", "1"}});
      },
      "relu: no parameter named \"axis\"; it takes none"));
  EXPECT_TRUE(fails_with([&] { invoke("relu", {x}, {}, {out}); },
                         "is 1 float32, but the result is 2 float32"));
  EXPECT_TRUE(fails_with([&] { invoke("relu", {x}, {}, {x, x}); }, "has 1 output, but got 2"));
  EXPECT_THROW(run("exp", {vector({1}, DType::boolean)}), Unsupported);
  EXPECT_EQ(out.values(), Values({7}));
}

TEST(Registry, GradientsAreOperatorsToo) {
  const Array a = vector({1, 2});
  const Array b = vector({3});
  const std::vector<Array> grads =
      invoke("_backward_broadcast_mul", {vector({1, 10}), a, b, run("broadcast_mul", {a, b})});
  EXPECT_EQ(grads.at(0).values(), Values({3, 30}));
  EXPECT_EQ(grads.at(1).values(), Values({21}));
  EXPECT_TRUE(fails_with([&] { run("_backward_relu", {a}); }, "but got 1 arrays"));
  EXPECT_TRUE(fails_with(
      [&] {
        run("_backward_relu", {b, a, a});
      },
      "is 1 float32, but must be 2 float32"));
}

TEST(Registry, AliasesShareOneOperatorAndNamesAreUnique) {
  EXPECT_EQ(Registry::global().find("stop_gradient"), Registry::global().find("BlockGrad"));
  Registry registry;
  registry.add(reversing("a").alias("b"));
  EXPECT_TRUE(fails_with([&] { registry.add(reversing("b")); }, "two operators are named \"b\""));
  EXPECT_EQ(registry.operators().size(), 1);
}

TEST(Profiler, ReturnsARecordForEachKernelAsData) {
  const Array x = random_array({{100, 10}});
  run("exp", {x});
  Profiler profiler;
  gradients("elemwise_mul", {x, x}, {}, x);
  run("elemwise_mul", {x, x});
  std::vector<ProfileRecord> records = profiler.take();
  std::erase_if(records, [](const ProfileRecord& record) { return record.name == "zeros_like"; });
  ASSERT_EQ(records.size(), 3);
  EXPECT_EQ(records[0].cost.bytes, 12000);
  EXPECT_EQ(records[0].cost.flops, 1000);
  EXPECT_EQ(records[1].name, "_backward_elemwise_mul");
  EXPECT_EQ(records[1].cost.bytes, 20000);
  EXPECT_EQ(records[1].inputs, std::vector<TensorType>(2, x.type()));
  EXPECT_GT(records[1].duration_ns, 0);
  EXPECT_GE(records[1].start_ns, records[0].start_ns + records[0].duration_ns);
  EXPECT_TRUE(profiler.take().empty());
  EXPECT_TRUE(fails_with([] { const Profiler second; }, "running already"));
}

TEST(Cost, CountsOnlyWhatAPassReads) {
  const std::vector<Array> x = {random_array({{100}})};
  const auto bytes = [&](const char* op, Pass pass) {
    return plan_call(Registry::global().at(op), x)->cost(pass).bytes;
  };
  EXPECT_EQ(bytes("zeros_like", Pass::forward), 400);
  EXPECT_EQ(bytes("floor", Pass::backward), 400);
  EXPECT_EQ(bytes("_mul_scalar", Pass::backward), 800);
  EXPECT_EQ(bytes("_rdiv_scalar", Pass::backward), 1200);
  EXPECT_EQ(bytes("gamma", Pass::backward), 1600);
}

}  // namespace
}  // namespace opperf::test
