// A plug-in whose `relu` goes wrong in the way that OPPERF_TEST_FAULT names. Its `negative` is
// right, to show that the run goes on. Like a first attempt, it has only the three lines of C that
// the interface needs, and ignores `self`.
#include <dlpack/dlpack.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/plugins/crash.h"

struct OpperfValue {
  int32_t tag;
  uint32_t zero;
  union {
    int64_t i;
    double f;
    void* p;
  } v;
};

namespace {

const char* const kFault = std::getenv("OPPERF_TEST_FAULT");

bool is(const char* fault) { return kFault != nullptr && std::strcmp(kFault, fault) == 0; }

[[gnu::constructor]] void load() {
  if (std::getenv("OPPERF_TEST_CRASH_ON_LOAD") != nullptr) opperf::test::crash();
}

float* data(const OpperfValue& arg) {
  return static_cast<float*>(static_cast<DLTensor*>(arg.v.p)->data);
}

int64_t size(const OpperfValue& arg) {
  const auto* tensor = static_cast<DLTensor*>(arg.v.p);
  int64_t count = 1;
  for (int axis = 0; axis < tensor->ndim; ++axis) count *= tensor->shape[axis];
  return count;
}

/// It stops at 512 MiB by itself, so that a broken harness cannot harm the machine.
void eat_memory() {
  static std::vector<std::vector<char>> kept;
  kept.resize(64);
  for (std::vector<char>& block : kept) {
    block.assign(8 << 20, 1);
    usleep(10'000);
  }
  pause();
}

void act_up() {
  if (is("crash")) opperf::test::crash();
  if (is("hang")) pause();
  if (is("exit")) std::exit(0);
  if (is("eat_memory")) eat_memory();
  if (is("bad_alloc")) throw std::bad_alloc();
  if (is("throw")) throw std::runtime_error("out of \xff ideas");
  if (is("throw_int")) throw 7;
  if (is("print")) std::puts("{ chatter");
  if (is("print")) std::fflush(stdout);
  if (!is("print_for_ever")) return;
  const std::string page = std::string(4000, '.') + "\nchatter";
  while (std::puts(page.c_str()) >= 0) std::fflush(stdout);
}

int cpus_of_a_new_thread() {
  cpu_set_t cpus;
  std::thread([&] { sched_getaffinity(0, sizeof(cpus), &cpus); }).join();
  return CPU_COUNT(&cpus);
}

}  // namespace

extern "C" int opperf_relu(void* /*self*/, const OpperfValue* args, int32_t count,
                           OpperfValue* /*result*/) {
  static int64_t calls = 0;
  static std::vector<float> answer;
  ++calls;
  float* x = data(args[0]);
  float* y = data(args[1]);
  const int64_t n = size(args[0]);
  if (count != 2 || args[0].tag != 7 || reinterpret_cast<uintptr_t>(y) % 64 != 0) return 1;
  act_up();
  if (is("count_cpus")) return 1000 + cpus_of_a_new_thread();
  if (is("return_code")) return 42;
  if (is("nothing") || (is("only_once") && calls > 1)) return 0;
  for (int64_t i = 0; i < n; ++i) y[i] = is("zeros") ? 0 : std::max(x[i], 0.0F);
  if (is("cache")) {
    if (calls == 1) answer.assign(y, y + n);
    std::copy(answer.begin(), answer.end(), y);
  }
  if (is("overrun") || (is("overrun_later") && calls == 3)) y[n] = x[n];
  if (is("underrun")) y[-1] = 0;
  if (is("alter") || (is("alter_later") && calls == 3)) x[n / 2] += 1;
  return 0;
}

extern "C" int opperf_relu_backward(void* /*self*/, const OpperfValue* args, int32_t /*count*/,
                                    OpperfValue* /*result*/) {
  if (is("crash_backward")) opperf::test::crash();
  const int64_t n = size(args[0]);
  for (int64_t i = 0; i < n; ++i) data(args[3])[i] = data(args[2])[i] > 0 ? data(args[0])[i] : 0;
  if (is("overrun_backward")) data(args[3])[n] = 0;
  return 0;
}

extern "C" int opperf_negative(void* /*self*/, const OpperfValue* args, int32_t /*count*/,
                               OpperfValue* /*result*/) {
  for (int64_t i = 0, n = size(args[0]); i < n; ++i) data(args[1])[i] = -data(args[0])[i];
  return 0;
}
