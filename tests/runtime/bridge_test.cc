#include "runtime/packed/bridge.h"

#include <dlfcn.h>

#include <cstring>
#include <future>
#include <random>

#include "runtime/dlpack.h"
#include "runtime/packed/globals.h"
#include "runtime/packed/module.h"
#include "tests/support/arrays.h"
#include "tests/support/pretend_gpu.h"

namespace opperf::test {
namespace {

using namespace packed;

float& first(const Value& value) { return *value.as<Array>("an argument").tensor().as<float>(); }

Function wrapped(const Value& what, const std::vector<int64_t>& const_loc) {
  return find_global("WrapAsyncCall")(what, list_of(const_loc)).as<Function>("the wrapper");
}

const Function kNothing([](Args) { return Value(); });

TEST(Bridge, RandomProgramsFromSeveralThreadsEqualTheirSerialResult) {
  const Function mix = wrapped(Function([](Args args) {
                                 first(args[2]) =
                                     std::fmod(31 * first(args[0]) + first(args[1]), 1009.0F);
                                 return Value();
                               }),
                               {0, 1});
  const Function scale = wrapped(load_module(OPPERF_EXAMPLE_MODULE), {0});
  const Function nested = wrapped(Function([&](Args args) { return mix.call(args); }), {0, 1});
  // All threads read one array and count in another; the rest are each thread's own.
  const Array shared = vector({7});
  const Array count = vector({0});
  const Function tally =
      wrapped(Function([](Args args) { return Value(double{++first(args[0])}); }), {});
  constexpr int kSteps = 1500;
  const auto program = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Array> arrays = {vector({1}), vector({2}), vector({3}), vector({4}), shared};
    Values serial = {1, 2, 3, 4, 7};
    for (int i = 0; i < kSteps; ++i) {
      const size_t a = random() % 5;
      const size_t b = random() % 5;
      const size_t out = random() % 4;
      const unsigned kind = random() % 6;
      if (kind < 2) {
        (kind == 0 ? mix : nested)(arrays[a], arrays[b], arrays[out]);
        serial[out] = std::fmod(31 * serial[a] + serial[b], 1009);
      } else if (kind == 2) {
        scale(arrays[a], arrays[out], -1.0);
        serial[out] = -serial[a];
      } else if (kind == 3) {
        invoke("_maximum", {arrays[a], arrays[b]}, {}, {arrays[out]});
        serial[out] = std::max(serial[a], serial[b]);
      } else if (kind == 4) {
        arrays[out] = run("_plus_scalar", {arrays[a]}, {{"scalar", "1"}});
        serial[out] = serial[a] + 1;
      } else if (i % 8 == 0 && arrays[a].values()[0] != serial[a]) {
        return false;
      }
      tally(count);
    }
    return std::equal(arrays.begin(), arrays.end(), serial.begin(),
                      [](const Array& array, double value) { return array.values()[0] == value; });
  };
  std::vector<std::future<bool>> threads;
  for (unsigned seed = 0; seed < 4; ++seed)
    threads.push_back(std::async(std::launch::async, program, seed));
  for (auto& thread : threads) EXPECT_TRUE(thread.get());
  EXPECT_EQ(count.values(), Values{4 * kSteps});
  wait_all();
}

TEST(Bridge, WritingWinsForAnArrayPassedTwiceAndArraysOutliveTheirHandles) {
  std::promise<void> gate;
  const Function add = wrapped(Function([&](Args args) {
                                 gate.get_future().wait();
                                 first(args[2]) = first(args[0]) + first(args[1]);
                                 return Value();
                               }),
                               {0, 1});
  const Array x = vector({1});
  add(x, vector({2}), x);
  const Array after = run("identity", {x});
  const Array reuses_freed_memory = vector({100});
  gate.set_value();
  EXPECT_EQ(after.values(), Values{3});
}

TEST(Bridge, BadPositionsAreErrors) {
  const Array x = vector({1});
  EXPECT_TRUE(fails_with([] { wrapped(kNothing, {1, 0, 1}); }, "has 1 twice"));
  EXPECT_TRUE(fails_with([] { wrapped(kNothing, {-1}); }, "negative"));
  EXPECT_TRUE(
      fails_with([&] { wrapped(kNothing, {1})(x); }, "has 1, but the call has 1 arguments"));
  EXPECT_TRUE(
      fails_with([&] { wrapped(kNothing, {1})(x, 2.0); }, "must be an array, but is a float"));
  EXPECT_TRUE(fails_with([] { wrapped(1.0, {}); }, "must be a function"));
}

TEST(Modules, ADirectCallWaitsAndReportsItsErrorOnce) {
  const Module module = load_module(OPPERF_EXAMPLE_MODULE);
  const Array x = vector({1, 2});
  module->find("main")(x, x, 3.0);
  EXPECT_TRUE(fails_with([&] { module->find("main")(x, vector({0}), 3.0); }, "differ in length"));
  EXPECT_EQ(x.values(), (Values{3, 6}));
  EXPECT_FALSE(module->find("absent"));
}

/// Checks that `observe` sees the engine's stream in a wrapped call, and none after one that
/// failed.
void expect_stream_during_the_call(const std::function<void*()>& observe) {
  static PretendGpus gpus;
  replace_gpu_backend(gpus);
  const Array on_gpu({{1}}, Device::gpu(1));
  void* during = nullptr;
  const Function failing([&](Args) -> Value {
    during = observe();
    fail("on purpose");
  });
  EXPECT_TRUE(fails_with([&] { wrap_held(failing)(on_gpu); }, "on purpose"));
  EXPECT_EQ(std::exchange(during, nullptr), gpus.activate(1));
  EXPECT_EQ(observe(), nullptr);

  wrapped(failing, {})(on_gpu);
  EXPECT_TRUE(fails_with([&] { on_gpu.wait(); }, "on purpose"));
  EXPECT_EQ(during, gpus.activate(1));
  for (int i = 0; i < 50; ++i) {
    wrapped(Function([&](Args) { return Value(Handle{during = observe()}); }), {})();
    wait_all();
    EXPECT_EQ(during, nullptr);
  }
  EXPECT_TRUE(fails_with([&] { wrapped(kNothing, {})(on_gpu, vector({1})); },
                         "different devices, gpu(1) and cpu"));
}

TEST(BridgeDeathTest, TakingAGpusTensorWaitsForItsProducer) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto count_waits = [] {
    static PretendGpus gpus;
    replace_gpu_backend(gpus);
    const Array memory({{4}}, Device::gpu(1));
    DLManagedTensor foreign{describe_tensor(memory)};
    import_tensor(&foreign);
    std::_Exit(gpus.waits_for_all_streams);
  };
  EXPECT_EXIT(count_waits(), testing::ExitedWithCode(1), "");
}

// In a process of its own, since the backend cannot be put back.
TEST(BridgeDeathTest, OnAGpuTheEnginesStreamIsCurrentOnlyDuringTheCall) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto check = [] {
    expect_stream_during_the_call([] { return current_stream(Device::gpu(1)); });
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

class Tvm : public testing::Test {
 protected:
  void SetUp() override {
    const char* path = std::getenv("OPPERF_TVM_MODULE");
    if (path == nullptr)
      GTEST_SKIP() << "needs a library that TVM compiled; tools/test --peers runs it with one";
    axpy = load_module(path);
  }

  Module axpy;
};

TEST_F(Tvm, AKernelRunsBetweenOperators) {
  const Array x = vector({1, 2});
  const Array y = vector({0, 0});
  wrapped(axpy, {0, 1})(x, run("square", {x}), y);
  invoke("negative", {y}, {}, {x});
  EXPECT_EQ(x.values(), (Values{-3, -8}));
}

TEST_F(Tvm, ItsOwnStreamIsSetAndRestored) {
  const auto get =
      reinterpret_cast<void* (*)(int32_t, int32_t)>(dlsym(RTLD_DEFAULT, "TVMFFIEnvGetStream"));
  ASSERT_NE(get, nullptr);
  expect_stream_during_the_call([get] { return get(kDLCUDA, 1); });
}

}  // namespace
}  // namespace opperf::test
