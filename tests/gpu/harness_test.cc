// `opperf run --ctx gpu`, as a user sees it.
#include "runtime/text.h"
#include "tests/gpu/gpu.h"

namespace opperf::test {
namespace {

using reports::Status;

/// A pool is needed, since freeing memory waits for the GPU.
const std::string kRun = "OPPERF_GPU_POOL=on opperf_faulty run --ctx gpu -r 3 ";

using Harness = OnGpu;

TEST_F(Harness, HoldsTheStreamAndRecordsHowItTimed) {
  for (const std::string cache : {"warm", "cold"}) {
    const reports::Run timed = run(cat(kRun, "'exp(data=1000)' -f json --cache ", cache)).json();
    EXPECT_TRUE(timed.environment.gpu.has_value());
    EXPECT_TRUE(timed.environment.libraries.contains("cublas"));
    for (const reports::PassResult& pass :
         {timed.results.at(0).forward, timed.results.at(0).backward}) {
      const reports::GpuTimes gpu = pass.timing.value().gpu.value();
      EXPECT_EQ(gpu.timer, "held");
      EXPECT_GT(gpu.launch_ns, 0);
      EXPECT_GT(gpu.clock_mhz, 0);
      EXPECT_EQ(pass.check, "passed");
      EXPECT_GT(pass.of_ceiling, 0);
    }
  }
}

TEST_F(Harness, HasRoomToCheckMoreCallsInARowThanACpuTakes) {
  const reports::Run timed = run(kRun + "'identity(data=64x64)' -f json").json();
  EXPECT_EQ(timed.results.at(0).forward.check, "passed");
}

TEST_F(Harness, TimesACallThatWaitsInAnotherWayAndSaysSo) {
  const Outcome outcome = run(kRun + "'_gpu_waits(data=1000)' -o waits.json");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(reports::run_from_json(read("waits.json"))
                .results.at(0)
                .forward.timing.value()
                .gpu.value()
                .timer,
            "unheld");
  EXPECT_TRUE(has(run("opperf report waits.json").out, "+ marks a call that waits for the GPU"));
}

TEST_F(Harness, AStickyErrorCostsOnePass) {
  const Outcome outcome =
      run(kRun + "'_gpu_faults(data=1000)' 'exp(data=1000)' 'tanh(data=9)' -f json");
  EXPECT_EQ(outcome.code, 3);
  const reports::Run timed = outcome.json();
  ASSERT_EQ(timed.results.size(), 3);
  for (const reports::CaseResult& result : timed.results) {
    EXPECT_EQ(result.forward.status, Status::ok) << result.id << result.forward.reason.value_or("");
    EXPECT_EQ(result.backward.status, result.op == "_gpu_faults" ? Status::error : Status::ok);
  }
}

TEST_F(Harness, Tf32IsOffUnlessAskedForAndThenRecorded) {
  const std::string product = "opperf verify --ctx gpu 'dot(lhs=64x256,rhs=256x64)' -f json";
  EXPECT_EQ(run(product).json().results.at(0).forward.impl, "cublas");
  const reports::Run asked = run("OPPERF_TF32=1 " + product).json();
  EXPECT_EQ(asked.results.at(0).forward.impl, "cublas:tf32");
  EXPECT_EQ(asked.results.at(0).backward.check, "passed");
  EXPECT_EQ(asked.environment.variables.at("OPPERF_TF32"), "1");
  EXPECT_TRUE(has(run("OPPERF_TF32=yes " + product).err, "OPPERF_TF32 is \"yes\", not 0 or 1"));
}

}  // namespace
}  // namespace opperf::test
