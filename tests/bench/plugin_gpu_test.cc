#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>

#include "bench/side/plugin/workload.h"
#include "tests/support/pretend_gpu.h"

namespace opperf::bench {
namespace {

using worker::Group;

void run_on_the_pretend_gpu() {
  // Its memory is the host's, so a plug-in for the CPU can stand in for one in CUDA.
  static test::PretendGpus gpu;
  replace_gpu_backend(gpu);
  const KernelLibrary library(std::filesystem::read_symlink("/proc/self/exe").parent_path() /
                                  "../lib/libdeclaring_plugin.so",
                              false, false);
  worker::CaseSpec spec{.op = "pick_rows", .params = {{"scale", "3"}}, .ctx = "gpu", .threads = 1};
  spec[Group::inputs] = {{"rows", {1}, "int32", 0, 4, 0}, {"table", {2, 1}, "float32", 0, 8, 1}};
  spec[Group::outputs] = {{"output", {1, 1}, "float32", 0, 4, 0}};
  const int32_t row = 1;
  const std::array<float, 2> table = {5, 7};
  float output = 0;
  const std::unique_ptr<worker::Workload> workload = library_workload(library, spec);
  workload->load(Group::inputs, spec[Group::inputs][0], &row);
  workload->load(Group::inputs, spec[Group::inputs][1], table.data());
  workload->load(Group::outputs, spec[Group::outputs][0], &output);
  const std::string impl = workload->evaluate(false).impl;
  workload->store(Group::outputs, spec[Group::outputs][0], &output);
  const double elapsed = workload->gpu_timer()->time([&] { workload->call(false); }, 0).device_ns;
  std::fprintf(stderr, "%s; %g in %g ns, %d blocks", impl.c_str(), output, elapsed, gpu.blocks);
  std::_Exit(0);
}

// In a process of its own, since it adds an operator to the registry.
TEST(PluginOnAGpu, GetsItsMemoryAndStreamAndIsTimedByEvents) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      run_on_the_pretend_gpu(), testing::ExitedWithCode(0),
      "gpu threads=1 the-stream scale=3 mode=plain rows table output; 21 in 1234 ns, 3 blocks");
}

}  // namespace
}  // namespace opperf::bench
