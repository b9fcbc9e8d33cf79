// Shows that a case's time per call depends neither on the run count nor on its place in the run,
// and exits with 1 if it does. The conditions take turns, and each is compared with `-r 100` of its
// round.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <map>

#include "benchmarks/common.h"
#include "reports/files.h"
#include "reports/json.h"
#include "reports/units.h"

namespace opperf {
namespace {

constexpr int kRounds = 11;
constexpr double kAllowed = 0.1;

reports::Run run_opperf(const std::string& arguments) {
  setenv("OPPERF",
         (std::filesystem::read_symlink("/proc/self/exe").parent_path() / "opperf").c_str(), 1);
  FILE* pipe = popen(("\"$OPPERF\" -f json 2>/dev/null " + arguments).c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start opperf");
  const std::string text = reports::read_file(fmt::format("/dev/fd/{}", fileno(pipe)));
  if (pclose(pipe) != 0) throw std::runtime_error("opperf failed on " + arguments);
  return reports::run_from_json(text);
}

bool run() {
  const std::vector<std::string> ids = {"elemwise_add(lhs=1,rhs=1)/float32",
                                        "relu(data=1024x1024)/float32",
                                        "dot(lhs=256x256,rhs=256x256)/float32"};
  const std::vector<std::pair<std::string, std::string>> conditions = {
      {"-r 100", "-r 100"},
      {"-r 1", "-r 1"},
      {"-r 10", "-r 10"},
      {"-r 1000", "-r 1000"},
      {"adaptive", ""},
      {"last", "-r 100 'exp(data=2048x2048)' 'dot(lhs=700x700)' 'sum(data=9x9)'"}};
  std::map<std::pair<std::string, std::string>, std::vector<double>> times;
  for (int round = 0; round < kRounds; ++round) {
    for (const std::string& id : ids) {
      for (const auto& [name, options] : conditions) {
        const reports::Run result = run_opperf(fmt::format("{} '{}'", options, id));
        times[{id, name}].push_back(result.results.back().forward.timing.value().median_ns);
      }
    }
  }
  bool steady = true;
  for (const std::string& id : ids) {
    const std::vector<double>& usual = times[{id, conditions[0].first}];
    fmt::print("{:38} {:>8}", id, reports::duration_text(median(usual)));
    for (size_t i = 1; i < conditions.size(); ++i) {
      std::vector<double> ratios = times[{id, conditions[i].first}];
      for (int round = 0; round < kRounds; ++round) ratios[round] /= usual[round];
      fmt::print("  {}: {:.2f}", conditions[i].first, median(ratios));
      steady = steady && std::abs(median(ratios) - 1) <= kAllowed;
    }
    fmt::print("\n");
  }
  return steady;
}

}  // namespace
}  // namespace opperf

int main() { return opperf::exit_code_of(opperf::run); }
