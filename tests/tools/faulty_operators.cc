// `faulty` doubles its input, and misbehaves in the way that its parameters choose.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "runtime/registry.h"
#include "tests/plugins/crash.h"

namespace opperf {
namespace {

struct FaultParams {
  std::string fault() const { return kFaults.at(static_cast<size_t>(choice)); }

  static inline const std::vector<std::string> kFaults = {
      "none",      "crash",           "exit",     "hang",  "throw",  "chatter", "zeros",
      "nothing",   "last_row",        "slightly", "alter", "cached", "late",    "nan_blind",
      "even_only", "reference_crash", "gated",    "greedy"};
  enum class Choice : uint8_t {};
  Choice choice{};
  bool backward = false;

  static void describe(Fields<FaultParams>& f) {
    f.choice("fault", &FaultParams::choice, kFaults, "What goes wrong.");
    f.add("backward", &FaultParams::backward, "In the backward pass.");
  }
};

/// Notes this process in $OPPERF_TEST_GATE.pid, and waits until the file $OPPERF_TEST_GATE exists.
void wait_at_gate() {
  const char* variable = std::getenv("OPPERF_TEST_GATE");
  const std::string gate = variable != nullptr ? variable : "/";
  if (access(gate.c_str(), F_OK) == 0) return;
  std::ofstream(gate + ".new") << getpid();
  std::rename((gate + ".new").c_str(), (gate + ".pid").c_str());
  while (access(gate.c_str(), F_OK) != 0) usleep(10000);
}

void disrupt(const std::string& fault) {
  if (fault == "crash") {
    std::fputs("last words\n", stderr);
    opperf::test::crash();
  }
  if (fault == "exit") _exit(0);
  while (fault == "hang") pause();
  if (fault == "throw") fail("the kernel gave up");
  if (fault == "chatter") std::puts("chatter");
  if (fault == "gated") wait_at_gate();
}

void spoil(const std::string& fault, float* in, float* out, int64_t size) {
  static int64_t calls = 0;
  static std::vector<float> first_result;
  ++calls;
  if (fault == "zeros" || (fault == "late" && calls > 3)) std::fill_n(out, size, 0);
  if (fault == "last_row") out[size - 1] += 1;
  if (fault == "slightly") out[size / 2] *= 1.0001F;
  if (fault == "alter") in[3] += 1;
  if (fault == "even_only" && size % 2 != 0) out[size - 1] = 0;
  if (fault == "nan_blind")
    std::replace_if(
        out, out + size, [](float y) { return std::isnan(y); }, 0);
  if (fault == "cached") {
    if (first_result.empty()) first_result.assign(out, out + size);
    std::copy(first_result.begin(), first_result.end(), out);
  }
}

void twice(Call& call) {
  const auto& params = call.params<FaultParams>();
  const Tensor& in = call.is_backward ? call.out_grad[0] : call.in[0];
  const Tensor& out = call.is_backward ? call.in_grad[0] : call.out[0];
  const std::string fault = params.backward == call.is_backward ? params.fault() : "none";
  if (call.is_reference) {
    if (fault == "reference_crash") disrupt("crash");
    std::transform(in.as<double>(), in.as<double>() + in.size(), out.as<double>(),
                   [](double x) { return 2 * x; });
    return;
  }
  call.impl = "test";
  call.scratch<char>(fault == "greedy" ? sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) : 1000);
  disrupt(fault);
  if (fault == "nothing") return;
  std::transform(in.as<float>(), in.as<float>() + in.size(), out.as<float>(),
                 [](float x) { return 2 * x; });
  spoil(fault, in.as<float>(), out.as<float>(), in.size());
}

/// Forgets its last term that is not zero, which changes the sum by less than rounding could.
void short_sum(Call& call) {
  const Tensor& in = call.in[0];
  if (call.is_reference) {
    *call.out[0].as<double>() = std::accumulate(in.as<double>(), in.as<double>() + in.size(), 0.0);
  } else {
    float* last = in.as<float>() + in.size() - 1;
    while (last > in.as<float>() && *last == 0) --last;
    *call.out[0].as<float>() = static_cast<float>(std::accumulate(in.as<float>(), last, 0.0));
  }
}

/// Whether an earlier process of this test has asked.
bool is_later_process() {
  static const bool later = [] {
    const char* mark = std::getenv("OPPERF_TEST_GATE");
    return mark != nullptr && (access(mark, F_OK) == 0 || !std::ofstream(mark));
  }();
  return later;
}

bool journal_has_a_bout() {
  std::ifstream journal("r.json.partial");
  for (std::string line; std::getline(journal, line);) {
    if (line.starts_with(R"({"bout":)")) return true;
  }
  return false;
}

/// Copies its input, slowly. On 8 elements, $MOOD changes that, so two sides of a gate can differ.
void moody(Call& call) {
  const Tensor& in = call.in[0];
  std::copy_n(in.as<char>(), in.bytes(), call.out[0].as<char>());
  if (call.is_reference) return;
  const char* variable = std::getenv("MOOD");
  const std::string mood = variable != nullptr && in.size() == 8 ? variable : "calm";
  call.impl = mood;
  if (mood == "absent") fail<Unsupported>("not today");
  if (mood == "zeros") std::fill_n(call.out[0].as<char>(), in.bytes(), 0);
  if (mood == "crash" || (mood == "crash_later" && is_later_process())) disrupt("crash");
  if (mood == "hang_later" && is_later_process()) disrupt("hang");
  if (mood == "wrong_later" && is_later_process()) {
    std::fill_n(call.out[0].as<char>(), in.bytes(), 0);
    return;
  }
  static const bool has_bout = journal_has_a_bout();
  if (mood == "gated_after_a_bout" && has_bout) wait_at_gate();
  static int64_t calls = 0;
  const int bursts = mood == "bursts" && ++calls % 4 == 0 ? 800 : 20;
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::microseconds(mood == "slow" ? 200 : bursts);
  while (std::chrono::steady_clock::now() < end) {
  }
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(Op("moody", "test", "A copy, in its own time.")
                   .input({.name = "data"})
                   .dtypes({DType::float32})
                   .infer(infer_same)
                   .kernel(moody)
                   .accuracy(Accuracy::exact()));
  registry.add(Op("short_sum", "test", "Nearly the sum.")
                   .input({.name = "data"})
                   .dtypes({DType::float32})
                   .infer([](Inference& x) { x.output({1}); })
                   .kernel(short_sum)
                   .accuracy(Accuracy::linear(16)));
  registry.add(Op("faulty", "test", "2 * x, at best.")
                   .params<FaultParams>()
                   .input({.name = "data"})
                   .dtypes({DType::float32})
                   .infer(infer_same)
                   .kernel(twice)
                   .gradient({.kernel = twice})
                   .batched({0})
                   .accuracy(Accuracy::elementwise(), Accuracy::elementwise()));
}

}  // namespace opperf
