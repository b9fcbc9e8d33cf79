#include "runtime/graph/cached_op.h"

#include <future>
#include <random>

#include "runtime/autograd.h"
#include "runtime/engine.h"
#include "runtime/graph/symbol_file.h"
#include "tests/support/arrays.h"
#include "tests/support/graphs.h"

namespace opperf::test {
namespace {

using graph::CachedOp;
using graph::Symbol;
using Arrays = std::vector<Array>;

const std::vector<ParamStrings> kFlags = {
    {}, {{"static_alloc", "True"}}, {{"static_alloc", "True"}, {"static_shape", "True"}}};

int64_t live_bytes() { return Pool::of(Device::cpu()).stats().live_bytes; }

Symbol chain(const std::string& op, int length) {
  Symbol symbol = variable("x");
  for (int i = 0; i < length; ++i) symbol = node(op, {symbol});
  return symbol;
}

/// A random graph with shared values, duplicates and constants, and what its calls give one by one.
struct RandomGraph {
  RandomGraph(unsigned seed, const Array& x) : symbols{variable("x")}, arrays{x} {
    std::mt19937 random(seed);
    add("_full", {}, {{"shape", to_text(x.shape())}, {"value", "0.5"}});
    for (int i = 0; i < 30; ++i) {
      const size_t a = random() % symbols.size();
      const size_t b = random() % symbols.size();
      const std::array<std::function<void()>, 5> calls = {
          [&] { add("sin", {a}); },
          [&] {
            add("elemwise_mul", {a, b});
          },
          [&] {
            add("elemwise_sub", {a, b});
          },
          [&] { add("transpose", {a}); },
          [&] {
            add("FullyConnected", {a, b},
                {{"num_hidden", to_text(x.shape()[0])}, {"no_bias", "1"}});
            add("tanh", {symbols.size() - 1});
          }};
      calls.at(random() % calls.size())();
    }
    heads = {0, 1, symbols.size() - 1, symbols.size() - 1, random() % symbols.size()};
  }

  void add(const std::string& op, const std::vector<size_t>& inputs,
           const ParamStrings& params = {}) {
    symbols.push_back(node(op, pick(symbols, inputs), params));
    arrays.push_back(run(op, pick(arrays, inputs), params));
  }

  template <class T>
  static std::vector<T> pick(const std::vector<T>& all, const std::vector<size_t>& positions) {
    std::vector<T> picked;
    picked.reserve(positions.size());
    for (const size_t position : positions) picked.push_back(all[position]);
    return picked;
  }

  std::vector<Symbol> symbols;
  Arrays arrays;
  std::vector<size_t> heads;
};

TEST(CachedOp, RandomGraphsGiveWhatTheirCallsGiveForwardAndBackward) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Array x = random_array({{5, 5}}, Domain::unit(), seed);
    const Array gradient = autograd::attach_gradient(x);
    autograd::set_recording(true);
    const RandomGraph random(seed, x);
    autograd::set_recording(false);
    const Arrays expected = RandomGraph::pick(random.arrays, random.heads);
    autograd::backward(expected);
    const Values expected_gradient = gradient.values();

    CachedOp op(group(RandomGraph::pick(random.symbols, random.heads)),
                kFlags[seed % kFlags.size()]);
    CachedOp read_back(graph::symbol_from_json(graph::to_json(op.running_symbol())));
    for (const bool recording : {false, true, false, true}) {
      autograd::set_recording(recording);
      const Arrays results = op.invoke({&x, 1});
      autograd::set_recording(false);
      const Arrays again = read_back.invoke({&x, 1});
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(results[i].values(), expected[i].values()) << seed;
        EXPECT_EQ(again[i].values(), expected[i].values()) << seed;
      }
      if (!recording) continue;
      autograd::backward(results);
      EXPECT_TRUE(near(gradient.values(), expected_gradient, 1e-4)) << seed;
      // The results are the caller's own, so this must not show in the next run.
      for (const Array& result : results) invoke("zeros_like", {result}, {}, {result});
    }
    EXPECT_EQ(op.plans_made(), 1);
  }
}

TEST(CachedOp, AFusedConvolutionGivesTheSameBitsNanIncluded) {
  const ParamStrings params = {{"kernel", "(3,3)"}, {"num_filter", "32"}};
  for (const DType dtype : {DType::float32, DType::float16, DType::float64}) {
    Arrays inputs = inputs_for("Convolution", {{8, 16, 48, 48}}, params, dtype);
    Values data = inputs[0].values();
    data[1234] = kNan;
    inputs[0] = Array::from_values(inputs[0].type(), data);
    CachedOp op(node("relu", {node("Convolution", {variable("x")}, params)}));
    EXPECT_TRUE(near(op.invoke(inputs)[0].values(),
                     run("relu", {run("Convolution", inputs, params)}).values(), 0));
  }
}

TEST(CachedOp, StaticAllocKeepsOneBlockAndStaticShapeOneForEachSignature) {
  const Array small = random_array({{256}});
  const Array large = random_array({{1024}});
  // Only two of a chain's values are alive at once.
  const std::vector<int64_t> kept = {0, 2 * large.type().bytes(),
                                     2 * (large.type().bytes() + small.type().bytes())};
  for (size_t i = 0; i < kFlags.size(); ++i) {
    const int64_t before = live_bytes();
    {
      CachedOp op(chain("sin", 10), kFlags[i]);
      for (const Array& x : {small, large, small, large}) op.invoke({&x, 1});
      EXPECT_EQ(live_bytes() - before, kept[i]);
      EXPECT_EQ(op.plans_made(), 2);
    }
    EXPECT_EQ(live_bytes(), before);
  }
}

TEST(CachedOp, StaticAllocNeverReusesWhatARecordingStillNeeds) {
  CachedOp op(chain("square", 3), kFlags[1]);
  const Array a = vector({1});
  const Array b = vector({2});
  const Arrays gradients = {autograd::attach_gradient(a), autograd::attach_gradient(b)};
  const autograd::Record record;
  autograd::backward({op.invoke({&a, 1})[0], op.invoke({&b, 1})[0]});
  EXPECT_EQ(gradients[0].values(), Values{8});
  EXPECT_EQ(gradients[1].values(), Values{1024});
  const int64_t before = live_bytes();
  const Array result = op.invoke({&a, 1})[0];
  EXPECT_EQ(live_bytes() - before, result.type().bytes());
}

TEST(CachedOp, ServesManyThreadsAndOutlivesItsHandleInTheQueue) {
  auto op = std::make_unique<CachedOp>(chain("negative", 3), kFlags[2]);
  std::vector<std::future<bool>> threads;
  for (int size = 1; size <= 4; ++size) {
    threads.push_back(std::async(std::launch::async, [&op, size] {
      const Values values(size / 2 + 1, size);
      const Array x = vector(values);
      for (int i = 0; i < 500; ++i) op->invoke({&x, 1}, {&x, 1});
      return x.values() == values;
    }));
  }
  for (auto& thread : threads) EXPECT_TRUE(thread.get());

  const Array x = vector({3});
  std::promise<void> gate;
  const Access write{&x.var(), Access::update};
  Engine::global().push({&write, 1}, [&] { gate.get_future().wait(); });
  const Array queued = op->invoke({&x, 1})[0];
  op.reset();
  gate.set_value();
  EXPECT_EQ(queued.values(), Values{-3});
  wait_all();
}

TEST(CachedOp, DrawsNewRandomNumbersAndUpdatesStates) {
  CachedOp sampler(node("random_uniform", {}, {{"shape", "4"}}), kFlags[2]);
  EXPECT_NE(sampler.invoke({})[0].values(), sampler.invoke({})[0].values());
  CachedOp step(node("sgd_mom_update", {}, {{"lr", "1"}, {"momentum", "1"}}));
  const Arrays operands = {vector({0}), vector({1}), vector({0})};
  for (int i = 0; i < 3; ++i) step.invoke(operands, {&operands[0], 1});
  EXPECT_EQ(operands[0].values(), Values{-6});
}

TEST(CachedOp, ErrorsNameTheirCause) {
  CachedOp op(node("take", {}, {{"mode", "raise"}}, "pick"));
  const Array x = vector({1, 2});
  const std::vector<std::pair<std::function<void()>, std::string>> cases = {
      {[&] {
         op.invoke({&x, 1});
       },
       "takes 2 inputs (pick_a, pick_indices), but got 1"},
      {[&] {
         op.invoke(Arrays{x, x}, Arrays{vector({1})});
       },
       "the array given for pick_output is 1 float32"},
      {[&] {
         op.invoke(Arrays{x, vector({9})})[0].wait();
       },
       R"(node "pick": )"},
      {[&] {
         CachedOp(node("elemwise_add", {}, {}, "sum")).invoke(Arrays{x, vector({1})});
       },
       R"(node "sum": elemwise_add: rhs has shape 1)"},
      {[&] {
         CachedOp(node("_zeros", {}, {{"shape", "(0,2)"}}, "z")).invoke({});
       },
       R"(node "z": _zeros: shape (0,2) leaves)"},
      {[&] {
         CachedOp(variable("x"), {{"static_shape", "1"}}).invoke({});
       },
       "static_shape needs static_alloc"},
      {[&] {
         CachedOp(variable("x"), {{"bulk", "1"}}).invoke({});
       },
       R"(no parameter named "bulk")"}};
  for (const auto& [action, message] : cases) EXPECT_TRUE(fails_with(action, message));
}

}  // namespace
}  // namespace opperf::test
