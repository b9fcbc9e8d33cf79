#include "runtime/engine.h"

#include <atomic>
#include <future>
#include <random>

#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

using Accesses = std::vector<Access>;

TEST(Engine, ReadyWorkRunsOnTheCallingThreadAndOtherWorkWaits) {
  Engine engine(2);
  Var var;
  const Accesses write = {{&var, Access::write}};
  std::thread::id ran_on;
  EXPECT_TRUE(engine.try_run(write, [&] { ran_on = std::this_thread::get_id(); }));
  EXPECT_EQ(ran_on, std::this_thread::get_id());

  std::promise<void> gate;
  engine.push(write, [&] { gate.get_future().wait(); });
  EXPECT_FALSE(engine.try_run(Accesses{{&var, Access::read}}, [] {}));
  gate.set_value();
  engine.wait(var);
  EXPECT_TRUE(engine.try_run(write, [] {}));
}

TEST(Engine, ReadersRunTogether) {
  Engine engine(2);
  Var var;
  std::promise<void> first;
  std::promise<void> second;
  std::atomic<int> meetings = 0;
  for (const auto& [own, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    engine.push(Accesses{{&var, Access::read}}, [&, own = own, seen = other->get_future().share()] {
      own->set_value();
      meetings += seen.wait_for(std::chrono::seconds(60)) == std::future_status::ready ? 1 : 0;
    });
  }
  engine.wait_all();
  EXPECT_EQ(meetings, 2);
}

TEST(Engine, RandomProgramsEqualTheirSerialResult) {
  Engine engine(4);
  const auto program = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::array<Var, 5> vars;
    std::array<uint64_t, 5> values = {1, 2, 3, 4, 5};
    std::array<uint64_t, 5> serial = values;
    for (int i = 0; i < 3000; ++i) {
      const size_t a = random() % 5;
      const size_t b = random() % 5;
      const size_t out = random() % 5;
      const auto step = [=](std::array<uint64_t, 5>& v) { v[out] = v[a] * 31 + v[b] + i; };
      step(serial);
      const Accesses accesses = {
          {&vars[a], Access::read}, {&vars[b], Access::read}, {&vars[out], Access::write}};
      const Engine::Work work = [&values, step] { step(values); };
      if (i % 97 == 0) {
        engine.wait_and_run(accesses, work);
      } else if (i % 2 == 0 || !engine.try_run(accesses, work)) {
        engine.push(accesses, work);
      }
    }
    for (Var& var : vars) engine.wait_and_run(Accesses{{&var, Access::update}}, [] {});
    return values == serial;
  };
  std::vector<std::future<bool>> runs;
  for (unsigned seed = 0; seed < 4; ++seed)
    runs.push_back(std::async(std::launch::async, program, seed));
  for (auto& result : runs) EXPECT_TRUE(result.get());
}

TEST(Engine, AnErrorFollowsTheDataUntilItIsOverwritten) {
  Engine engine(2);
  Var failed;
  Var derived;
  Var unrelated;
  bool ran = false;
  engine.push(Accesses{{&failed, Access::write}}, [] { fail("no luck"); });
  engine.push(Accesses{{&failed, Access::read}, {&derived, Access::write}}, [&] { ran = true; });
  EXPECT_NO_THROW(engine.wait(unrelated));
  EXPECT_TRUE(fails_with([&] { engine.wait(derived); }, "no luck"));
  EXPECT_TRUE(fails_with([&] { engine.wait(failed); }, "no luck"));
  EXPECT_FALSE(ran);
  EXPECT_NO_THROW(engine.wait_all());
  engine.push(Accesses{{&failed, Access::write}}, [] {});
  EXPECT_NO_THROW(engine.wait(failed));
}

TEST(Engine, WaitingForAllRaisesAnErrorThatNobodySawOnce) {
  Engine engine(1);
  Var var;
  EXPECT_TRUE(engine.try_run(Accesses{{&var, Access::write}}, [] { fail("unseen"); }));
  EXPECT_TRUE(fails_with([&] { engine.wait_all(); }, "unseen"));
  EXPECT_NO_THROW(engine.wait_all());
}

TEST(Engine, AnOperatorWaitsItsTurnAndKeepsItsOperandsAlive) {
  std::promise<void> gate;
  Array result;
  {
    const Array x = vector({1, 2});
    Engine::global().push(Accesses{{&x.var(), Access::write}},
                          [x, opened = gate.get_future().share()] {
                            opened.wait();
                            x.tensor().as<float>()[0] = 5;
                          });
    result = run("square", {run("negative", {x})});
  }
  gate.set_value();
  EXPECT_EQ(result.values(), Values({25, 4}));
}

}  // namespace
}  // namespace opperf::test
