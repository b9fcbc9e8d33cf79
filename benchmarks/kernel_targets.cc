// Measures the kernels' speed targets against their yardsticks, and exits with 1 if one is missed.
// Each kernel and its yardstick take short turns in one process, so the machine's mood affects
// both.
#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <random>

#include "benchmarks/common.h"
#include "ops/common/parallel.h"
#include "runtime/invoke.h"

namespace opperf {
namespace {

using Work = std::function<void()>;
constexpr int64_t kSide = 1024;

Array random_matrix() {
  static std::mt19937 engine(1);
  std::vector<double> values(kSide * kSide);
  std::generate(values.begin(), values.end(),
                [] { return std::normal_distribution<double>()(engine); });
  return Array::from_values({{kSide, kSide}}, values);
}

/// The time per call of a turn, after one call to bring the data back into the caches.
double turn_ns(const Work& work, int calls) {
  work();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         calls;
}

/// Something to time, and how much it does per call, in bytes or FLOPs.
struct Side {
  Work work;
  double amount;
};

/// Prints the kernel's rate as a share of the yardstick's, and says whether it reaches `target`.
bool compare(const std::string& name, const Side& kernel, const Side& yardstick, const char* unit,
             double target, int calls) {
  constexpr int kTurns = 61;
  std::vector<double> rates;
  std::vector<double> yardstick_rates;
  std::vector<double> shares;
  for (int turn = 0; turn < kTurns; ++turn) {
    if (turn % 2 == 0) rates.push_back(kernel.amount / turn_ns(kernel.work, calls));
    yardstick_rates.push_back(yardstick.amount / turn_ns(yardstick.work, calls));
    if (turn % 2 != 0) rates.push_back(kernel.amount / turn_ns(kernel.work, calls));
    shares.push_back(rates.back() / yardstick_rates.back());
  }
  const double share = median(shares);
  fmt::print("{:34} {:6.1f} against {:6.1f} {:8} {:4.0f}% (target {:.0f}%){}\n", name,
             median(rates), median(yardstick_rates), unit, 100 * share, 100 * target,
             share >= target ? "" : "  MISSED");
  return share >= target;
}

bool run() {
  const Array a = random_matrix();
  const Array b = random_matrix();
  const Array c = random_matrix();
  const auto* first = a.tensor().as<float>();
  const auto* second = b.tensor().as<float>();
  auto* result = c.tensor().as<float>();
  const auto bytes = static_cast<double>(a.type().bytes());
  fmt::print("float32, {0}x{0}, {1} threads\n", kSide, thread_count());

  const Side copy{[&] {
                    parallel_for(kSide * kSide, 1, [&](int64_t begin, int64_t end) {
                      std::memcpy(result + begin, first + begin, (end - begin) * sizeof(float));
                    });
                  },
                  2 * bytes};
  // The whole call is timed, as a user makes it: by name, with its output allocated.
  const auto call = [](const char* op, const std::vector<Array>& inputs,
                       const ParamStrings& params = {}) {
    return [=] { invoke(op, inputs, params); };
  };
  bool met = compare("elemwise_add / threaded memcpy", {call("elemwise_add", {a, b}), 3 * bytes},
                     copy, "GB/s", 0.8, 10);
  met &= compare("relu / threaded memcpy", {call("relu", {a}), 2 * bytes}, copy, "GB/s", 0.8, 10);
  for (const char* axis : {"None", "0", "1"}) {
    met &= compare(fmt::format("sum axis={} / threaded memcpy", axis),
                   {call("sum", {a}, {{"axis", axis}}), bytes}, copy, "GB/s", 0.8, 10);
  }
  const double flops = 2.0 * kSide * kSide * kSide;
  const Work sgemm = [&] {
    if (dnnl_sgemm('N', 'N', kSide, kSide, kSide, 1, first, kSide, second, kSide, 0, result,
                   kSide) != dnnl_success) {
      throw std::runtime_error("dnnl_sgemm failed");
    }
  };
  met &= compare("dot / dnnl_sgemm", {call("dot", {a, b}), flops}, {sgemm, flops}, "GFLOP/s",
                 1 / 1.1, 2);
  wait_all();
  return met;
}

}  // namespace
}  // namespace opperf

int main() { return opperf::exit_code_of(opperf::run); }
