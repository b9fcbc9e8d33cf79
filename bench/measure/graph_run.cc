#include "bench/measure/graph_run.h"

#include <algorithm>
#include <map>

#include "bench/problem/json_reading.h"
#include "bench/side/graph_worker.h"
#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

using worker::Span;
using Kind = worker::Request::Kind;

constexpr int64_t kLeastSteps = 5;
constexpr int64_t kMostSteps = 200;
constexpr double kSeconds = 2;

}  // namespace

GraphTimes time_graph(const std::string& path, const ParamStrings& inputs, const Model& model,
                      const RunOptions& options, int threads) {
  const SharedMemory memory;
  WorkerProcess process(launch_of({.launch = Launch::of(kGraphProvider)}, threads), memory);
  const bool forward_only = std::ranges::none_of(model.calls, &ModelCall::has_backward);
  double spent = 0;
  const auto step = [&] {
    TimeLimit limit{options.timeout_seconds};
    worker::Reply reply =
        process.ask({.kind = Kind::step, .graph = {path, inputs, forward_only}}, limit);
    spent += limit.spent;
    return reply.step;
  };
  for (int64_t i = 0; i < std::max<int64_t>(1, options.sampling.warmup_calls); ++i) step();

  GraphTimes times{.calls = std::vector<PassTimes>(model.calls.size())};
  std::map<std::pair<int64_t, bool>, std::vector<double>> samples;
  const auto wants_more = [&] {
    if (options.sampling.samples > 0) return times.steps < options.sampling.samples;
    return times.steps < kLeastSteps || (times.steps < kMostSteps && spent < kSeconds);
  };
  for (spent = 0; wants_more(); ++times.steps) {
    const worker::GraphStep reply = step();
    for (const Span& span : reply.spans) {
      std::vector<double>& series = samples[{span.call, span.backward}];
      series.resize(times.steps + 1);
      series.back() += span.duration_ns;
    }
    times.peak_bytes = reply.peak_bytes;
    times.is_finite &= reply.is_finite;
    times.last_step = reply.spans;
  }
  for (auto& [key, series] : samples) {
    std::sort(series.begin(), series.end());
    PassTimes& owner = key.first >= 0 ? times.calls.at(key.first)
                                      : (key.first == Span::kWhole ? times.whole : times.between);
    owner.at(key.second ? 1 : 0) = worker::quantile(series, 0.5);
  }
  std::erase_if(times.last_step, [](const Span& span) { return span.call == Span::kWhole; });
  return times;
}

std::string chrome_trace(const Model& model, const GraphTimes& times) {
  Json events = Json::array();
  for (const char* pass : {"forward", "backward"}) {
    events.push_back({{"name", "thread_name"},
                      {"ph", "M"},
                      {"pid", 1},
                      {"tid", events.size() + 1},
                      {"args", {{"name", pass}}}});
  }
  for (const Span& span : times.last_step) {
    Json arguments = {{"impl", span.impl}};
    if (span.call >= 0) {
      const ModelCall& call = model.calls.at(span.call);
      arguments["node"] = call.node;
      if (!call.cases.empty()) arguments["case"] = call.cases[0].id;
    }
    // The format counts microseconds.
    events.push_back({{"name", span.name},
                      {"cat", span.backward ? "backward" : "forward"},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", span.backward ? 2 : 1},
                      {"ts", (span.start_ns - times.last_step[0].start_ns) / 1000},
                      {"dur", span.duration_ns / 1000},
                      {"args", arguments}});
  }
  return Json{{"displayTimeUnit", "ms"}, {"traceEvents", events}}.dump(
             -1, ' ', false, Json::error_handler_t::replace) +
         "\n";
}

}  // namespace opperf::bench
