#include "bench/explain/breakdown.h"

#include <cxxabi.h>

#include <algorithm>
#include <memory>

#include "runtime/text.h"

namespace opperf::bench {
namespace {

/// Of the busiest thread's work. One with less is no part of the team.
constexpr double kLeastShare = 0.1;

bool is_in(const Frame& frame, std::initializer_list<const char*> libraries) {
  const std::string name = std::filesystem::path(frame.file).filename();
  return std::ranges::any_of(libraries, [&](const char* start) { return name.starts_with(start); });
}

bool is_system(const Frame& frame) { return is_in(frame, {"[", "libc.so", "libopperf_counter"}); }

/// Its innermost frame outside the system is OpenMP's.
bool is_waiting(const PerfSample& sample) {
  const auto own = std::ranges::find_if_not(sample.frames, is_system);
  return own != sample.frames.end() && is_in(*own, {"libgomp", "libomp", "libiomp"});
}

/// Cuts off the parameters, which only lengthen a name.
std::string without_parameters(const std::string& name) {
  int depth = 0;
  const size_t last = name.rfind(')');
  for (size_t i = last == std::string::npos ? 0 : last; i > 0; --i) {
    depth += static_cast<int>(name[i] == ')') - static_cast<int>(name[i] == '(');
    if (depth == 0) return name.substr(0, i);
  }
  return name;
}

std::string stack_of(const PerfSample& sample) {
  std::vector<std::string> names;
  for (const Frame& frame : sample.frames) {
    // The frames further out are the same for all calls.
    if (!names.empty() && is_in(frame, {"libopperf_worker"})) break;
    if (std::string name = name_of(frame); names.empty() || name != names.back())
      names.push_back(std::move(name));
  }
  std::ranges::reverse(names);
  return join(names, ";");
}

template <class Key>
auto largest_of(const std::map<Key, double>& amounts) {
  return std::ranges::max_element(amounts, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace

std::string name_of(const Frame& frame) {
  if (frame.symbol.empty()) {
    const std::string file = std::filesystem::path(frame.file).filename();
    if (file.starts_with("perf-") || file == "anon") return "[generated code]";
    return file.starts_with('[') ? file : "[" + file + "]";
  }
  // A copy that the compiler made, such as `f.part.0`, or a version, `f@2`, counts as its function.
  const std::string symbol = frame.symbol.substr(0, frame.symbol.find_first_of(".@", 1));
  const std::unique_ptr<char, decltype(&std::free)> plain(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      &std::free);
  return plain ? without_parameters(plain.get()) : symbol;
}

Breakdown break_down(const std::vector<PerfSample>& samples) {
  Breakdown found;
  std::map<int, double> by_thread;
  std::map<std::pair<std::string, std::string>, double> own;
  for (const PerfSample& sample : samples) {
    const bool waits = is_waiting(sample);
    const Frame& innermost = sample.frames.at(0);
    found.functions[waits ? kWaiting : name_of(innermost)] += sample.weight;
    found.stacks[waits ? kWaiting : stack_of(sample)] += sample.weight;
    (waits ? found.waiting_ns : found.working_ns) += sample.weight;
    if (waits) continue;
    by_thread[sample.thread] += sample.weight;
    (is_system(innermost) ? found.system_ns : own[{innermost.symbol, innermost.file}]) +=
        sample.weight;
  }
  for (const auto& [thread, ns] : by_thread)
    found.threads += static_cast<int>(ns >= kLeastShare * largest_of(by_thread)->second);
  if (const auto hottest = largest_of(own); hottest != own.end())
    found.hottest = {hottest->first.first, hottest->first.second};
  return found;
}

}  // namespace opperf::bench
