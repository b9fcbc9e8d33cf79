#include "bench/explain/perf.h"

#include <algorithm>
#include <csignal>
#include <sstream>
#include <thread>

#include "bench/machine/interrupt.h"
#include "bench/worker/perf_control.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

std::vector<std::string> recording_command(int process, const std::vector<std::string>& events,
                                           const TemporaryFolder& folder) {
  std::vector<std::string> words = {"perf",         "record",
                                    "--no-buildid", "--no-buildid-cache",
                                    "--clockid",    "mono",
                                    "--pid",        to_text(process),
                                    "--output",     folder / "perf.data",
                                    "--delay",      "-1",
                                    "--control",    worker::PerfControl::create(folder / "perf")};
  // Optimised code keeps no frame pointers.
  if (events.empty())
    words.insert(words.end(), {"-e", "cpu-clock", "-c", "500000", "--call-graph", "dwarf,8192"});
  for (const std::string& event : events) words.insert(words.end(), {"-e", event});
  return words;
}

/// From `ADDRESS SYMBOL (FILE)`. Both names may hold spaces and parentheses.
Frame frame_of(std::istream& line) {
  std::string address;
  std::string rest;
  std::getline(line >> address >> std::ws, rest);
  size_t start = std::min(rest.find(" (/"), rest.rfind(" (["));
  if (start == std::string::npos) start = rest.rfind(" (");
  if (start == std::string::npos) return {};
  const std::string symbol = rest.substr(0, start);
  return {symbol == "[unknown]" ? "" : symbol, rest.substr(start + 2, rest.size() - start - 3)};
}

/// From `THREAD SECONDS.NANOSECONDS:`.
std::pair<int, int64_t> moment_of(std::istream& line) {
  int thread = 0;
  int64_t seconds = 0;
  int64_t nanoseconds = 0;
  char mark = 0;
  line >> thread >> seconds >> mark >> nanoseconds >> mark;
  return {thread, seconds * 1'000'000'000 + nanoseconds};
}

bool is_within(const worker::Observation& observation, int64_t ns) {
  const auto region = std::ranges::lower_bound(observation.regions, ns, {},
                                               [](const auto& ends) { return ends[1]; });
  return region != observation.regions.end() && (*region)[0] <= ns;
}

}  // namespace

bool can_count(const std::string& event) {
  Child perf({"perf", "stat", "-x,", "--log-fd", "1", "-e", event, "true"});
  if (perf.wait() != 0) return false;
  return std::ranges::any_of(lines_of(perf.output()),
                             [](const std::string& line) { return std::isdigit(line[0]) != 0; });
}

PerfRecording::PerfRecording(int process, const std::vector<std::string>& events)
    : has_stacks_(events.empty()), perf_(recording_command(process, events, folder_)) {
  // It opens its pipes only after a while.
  while (!worker::PerfControl(folder_ / "perf").turn(true)) {
    throw_if_interrupted();
    if (perf_.has_ended()) fail("perf says: ", perf_.complaint(true));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

std::vector<PerfSample> PerfRecording::finish(const worker::Observation& observation) {
  perf_.send(SIGINT);
  perf_.wait();
  const auto script = [&](const char* fields, const char* option) {
    // With that variable, perf would fetch the symbols of each library from a server.
    return output_of({"env", "-u", "DEBUGINFOD_URLS", "perf", "script", "--ns", "--input",
                      folder_ / "perf.data", "--no-demangle", "--fields", fields, option});
  };
  // A sample whose stack cannot be unwound has no frame at all, so the innermost is asked for
  // apart.
  return parse_samples(script("tid,time,period,event,ip,sym,dso", "--hide-call-graph"),
                       has_stacks_ ? script("tid,time,ip,sym,dso", "--no-inline") : "",
                       observation);
}

std::vector<PerfSample> parse_samples(const std::string& samples, const std::string& stacks,
                                      const worker::Observation& observation) {
  std::map<std::pair<int, int64_t>, std::vector<Frame>> unwound;
  std::pair<int, int64_t> moment;
  for (const std::string& text : lines_of(stacks)) {
    std::istringstream line(text);
    if (text[0] == '\t') {
      unwound[moment].push_back(frame_of(line));
    } else {
      moment = moment_of(line);
    }
  }
  std::vector<PerfSample> kept;
  for (const std::string& text : lines_of(samples)) {
    std::istringstream line(text);
    moment = moment_of(line);
    PerfSample sample{.thread = moment.first};
    if (!(line >> sample.weight >> sample.event) || !is_within(observation, moment.second))
      continue;
    sample.event.pop_back();
    sample.frames = unwound[moment];
    sample.frames.resize(std::max<size_t>(sample.frames.size(), 1));
    sample.frames[0] = frame_of(line);
    kept.push_back(std::move(sample));
  }
  return kept;
}

}  // namespace opperf::bench
