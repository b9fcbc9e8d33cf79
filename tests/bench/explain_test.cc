// How `opperf explain` reads perf and objdump.
#include <gtest/gtest.h>

#include "bench/explain/breakdown.h"
#include "bench/explain/machine_code.h"

namespace opperf::bench {
namespace {

TEST(Explain, KeepsOnlyTheSamplesOfTimedCalls) {
  const std::string samples =
      " 11   5.000000090:  500 cpu-clock:  7f01 renew (/lib/libopperf_worker.so)\n"
      " 11   5.000000100:  500 cpu-clock:  7f02 _Z3rowPfi.part.0 (/my (old) work/k.so)\n"
      " 12   5.000000150:  500 cpu-clock:  7f03 [unknown] (/lib/libgomp.so.1)\n"
      " 11   5.000000250:  500 cpu-clock:  7f01 renew (/lib/libopperf_worker.so)\n"
      " 11   5.000000300:  250 cpu-clock:  ff04 clear_page ([kernel.kallsyms])\n";
  const std::string stacks =
      " 11   5.000000100: \n\t  02 _Z3rowPfi.part.0 (/my (old) work/k.so)\n"
      "\t  05 kernel (/my (old) work/k.so)\n\t  06 time_calls (/lib/libopperf_worker.so)\n"
      "\t  07 main (/bin/opperf)\n\n 12   5.000000150: \n\n";
  const Breakdown found = break_down(
      parse_samples(samples, stacks,
                    {.regions = {{5'000'000'100, 5'000'000'200}, {5'000'000'300, 5'000'000'400}}}));
  using Times = std::map<std::string, double>;
  EXPECT_EQ(found.functions, (Times{{"row", 500}, {kWaiting, 500}, {"clear_page", 250}}));
  EXPECT_EQ(found.stacks, (Times{{"kernel;row", 500}, {kWaiting, 500}, {"clear_page", 250}}));
  EXPECT_EQ(found.threads, 1);
  EXPECT_EQ(found.hottest.value_or(Frame()).file, "/my (old) work/k.so");
}

TEST(Explain, TellsTheWidthOfArithmetic) {
  EXPECT_EQ(vector_bits_in("1:\tvaddss %xmm0,%xmm1,%xmm1\n2:\tvfmadd231ps (%rdi),%ymm1,%ymm0\n"),
            256);
  EXPECT_EQ(vector_bits_in("1:\tvpaddd %zmm0,%zmm1,%zmm1\n"), 512);
  EXPECT_EQ(vector_bits_in("1:\tdivps  %xmm1,%xmm0\n"), 128);
  EXPECT_EQ(
      vector_bits_in("1:\tandps  %xmm3,%xmm1\n2:\tvmovups %ymm0,(%rdi)\n3:\tdivss  %xmm1,%xmm0\n"),
      0);
  EXPECT_EQ(vector_bits_in("1:\tfmla\tv0.4s, v1.4s, v2.4s\n"), 128);
  EXPECT_EQ(vector_bits_in("1:\tfdiv\ts0, s1, s2\n"), 0);
  EXPECT_EQ(vector_bits_in("1:\tadd    $0x8,%rsp\n"), std::nullopt);
}

}  // namespace
}  // namespace opperf::bench
