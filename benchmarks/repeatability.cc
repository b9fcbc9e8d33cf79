// Shows that a case's time per call depends neither on the run count nor on its place in the run,
// and exits with 1 if it does. Each measurement is compared with one at `-r 100` taken just after
// it, since the machine drifts within seconds.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <map>

#include "benchmarks/common.h"
#include "reports/files.h"
#include "reports/json.h"

namespace opperf {
namespace {

constexpr int kRounds = 21;
constexpr double kAllowed = 0.1;

double forward_ns(const std::string& options, const std::string& id) {
  const std::string arguments = fmt::format("{} '{}'", options, id);
  setenv("OPPERF",
         (std::filesystem::read_symlink("/proc/self/exe").parent_path() / "opperf").c_str(), 1);
  FILE* pipe = popen(("\"$OPPERF\" -f json 2>/dev/null " + arguments).c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start opperf");
  const std::string text = reports::read_file(fmt::format("/dev/fd/{}", fileno(pipe)));
  if (pclose(pipe) != 0) throw std::runtime_error("opperf failed on " + arguments);
  return reports::run_from_json(text).results.back().forward.timing.value().median_ns;
}

bool run() {
  const std::vector<std::string> ids = {"elemwise_add(lhs=1,rhs=1)/float32",
                                        "relu(data=1024x1024)/float32",
                                        "dot(lhs=256x256,rhs=256x256)/float32"};
  const std::vector<std::pair<std::string, std::string>> conditions = {
      {"-r 1", "-r 1"},
      {"-r 10", "-r 10"},
      {"-r 1000", "-r 1000"},
      {"adaptive", ""},
      {"last", "-r 100 'exp(data=2048x2048)' 'dot(lhs=700x700)' 'sum(data=9x9)'"}};
  std::map<std::pair<std::string, std::string>, std::vector<double>> ratios;
  for (int round = 0; round < kRounds; ++round) {
    for (const std::string& id : ids) {
      for (const auto& [name, options] : conditions) {
        const double time = forward_ns(options, id);
        ratios[{id, name}].push_back(time / forward_ns("-r 100", id));
      }
    }
  }
  bool steady = true;
  for (const std::string& id : ids) {
    fmt::print("{:38}", id);
    for (const auto& condition : conditions) {
      const double ratio = median(ratios[{id, condition.first}]);
      fmt::print("  {}: {:.2f}", condition.first, ratio);
      steady = steady && std::abs(ratio - 1) <= kAllowed;
    }
    fmt::print("\n");
  }
  return steady;
}

}  // namespace
}  // namespace opperf

int main() { return opperf::exit_code_of(opperf::run); }
