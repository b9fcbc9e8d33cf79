#include "bench/machine/control_group.h"

#include <gtest/gtest.h>

#include "reports/files.h"
#include "tests/support/folder.h"

namespace opperf::test {
namespace {

class ControlGroup : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root / path).parent_path());
    reports::write_file(root / path, text + "\n");
  }
  void set(const std::string& file, const std::string& text) const {
    write("sys/fs/cgroup/" + file, text);
  }

  Folder root;
};

TEST_F(ControlGroup, ASlurmJobUnderVersion1IsHeldToItsAncestorsLimits) {
  write("proc/self/cgroup",
        "5:cpuset:/elsewhere\n4:memory:/slurm/job_7/task_0\n2:cpu,cpuacct:/slurm/job_7\n0::/user");
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  set("memory/slurm/job_7/task_0/memory.limit_in_bytes", "9223372036854771712");
  set("memory/slurm/job_7/memory.limit_in_bytes", "1000");
  set("memory/slurm/job_7/memory.usage_in_bytes", "700");
  set("memory/slurm/job_7/memory.stat",
      "inactive_file 0\nactive_file 0\ntotal_inactive_file 300\ntotal_active_file 100");
  set("cpu/slurm/job_7/cpu.cfs_quota_us", "-1");
  set("cpu/slurm/job_7/cpu.cfs_period_us", "100000");
  set("cpu/slurm/cpu.cfs_quota_us", "250000");
  set("cpu/slurm/cpu.cfs_period_us", "100000");
  EXPECT_EQ(bench::memory_left(root.path()), 700);
  EXPECT_EQ(bench::cpu_quota(root.path()), 2.5);
}

TEST_F(ControlGroup, AContainerSeesItsOwnGroupAtTheTop) {
  write("proc/self/cgroup", "4:memory:/docker/0a1b");
  set("memory/memory.limit_in_bytes", "1000");
  set("memory/memory.usage_in_bytes", "1200");
  EXPECT_EQ(bench::memory_left(root.path()), 0);
}

TEST_F(ControlGroup, UnderVersion2TheTightestLimitCounts) {
  write("proc/self/cgroup", "0::/pod/a:b");
  set("pod/a:b/cpu.max", "50000 100000");
  set("pod/a:b/memory.max", "max");
  set("pod/cpu.max", "400000 100000");
  set("pod/memory.max", "1000");
  set("pod/memory.current", "600");
  set("pod/memory.stat", "inactive_file 150\nactive_file 50");
  EXPECT_EQ(bench::memory_left(root.path()), 600);
  EXPECT_EQ(bench::cpu_quota(root.path()), 0.5);
}

TEST_F(ControlGroup, WithoutGroupsNothingIsLimited) {
  EXPECT_EQ(bench::memory_left(root.path()), std::nullopt);
  EXPECT_EQ(bench::cpu_quota(root.path()), std::nullopt);
}

}  // namespace
}  // namespace opperf::test
