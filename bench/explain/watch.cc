#include "bench/explain/watch.h"

#include <cstdlib>

#include "bench/counter/counter.h"
#include "bench/machine/machine.h"
#include "bench/measure/cores.h"
#include "bench/operands/operand_store.h"
#include "bench/worker/perf_control.h"

namespace opperf::bench {
namespace {

namespace fs = std::filesystem;
using Kind = worker::Request::Kind;

constexpr double kWatchSeconds = 1.5;
/// A profiler may replay each kernel dozens of times.
constexpr double kProfilerSeconds = 3600;

/// A process of the side's that is ready for timed calls.
class Stage {
 public:
  Stage(const Subject& subject, const Side& side, const Launch& launch, double seconds)
      : limit_{seconds} {
    Layout layout =
        OperandStore(subject.options.seed, subject.options.device).lay_out(subject.chosen, memory_);
    address_to(side, subject.chosen, subject.options, subject.threads, layout);
    silence_absent_outputs(layout);
    WorkerProcess& process = process_.emplace(launch, memory_);
    process.ask({.kind = Kind::prepare, .spec = layout.spec()}, limit_);
    process.ask({.kind = Kind::ready, .backward = subject.backward, .pace = subject.pace}, limit_);
    server_ = take({.samples = 2, .seconds = 0.05}).process;
  }

  int server() const { return server_; }
  worker::Reply take(const worker::Turn& turn) {
    return process().ask({.kind = Kind::turn, .turn = turn}, limit_);
  }
  std::string dismiss() { return process().dismiss(); }

 private:
  WorkerProcess& process() { return process_.value(); }

  SharedMemory memory_;
  TimeLimit limit_;
  std::optional<WorkerProcess> process_;
  int server_ = 0;
};

Launch plain_launch(const Subject& subject, const Side& side) {
  return launch_of(side, subject.threads, choose_cpus(subject.threads, 0));
}

/// Ours comes first, and passes each call on to any allocator that the user preloads.
Launch counting_launch(const Subject& subject, const Side& side) {
  constexpr std::string_view kKey = "LD_PRELOAD=";
  Launch launch = plain_launch(subject, side);
  const char* inherited = std::getenv("LD_PRELOAD");
  std::string theirs = inherited != nullptr ? inherited : "";
  for (const std::string& variable : launch.variables) {
    if (variable.starts_with(kKey)) theirs = variable.substr(kKey.size());
  }
  const fs::path ours =
      fs::path(loaded_library("libopperf_worker.so")).replace_filename(counter::kLibrary);
  launch.variables.push_back(cat(kKey, ours.string(), ":", theirs));
  return launch;
}

double calls_of(const worker::Reply& reply) {
  return static_cast<double>(std::ssize(reply.observation.regions) * reply.calls_per_sample);
}

/// The samples' weights are for one call.
std::pair<worker::Reply, std::vector<PerfSample>> record(Stage& stage,
                                                         const std::vector<std::string>& events,
                                                         std::vector<std::string>& notes) {
  std::optional<PerfRecording> perf;
  try {
    perf.emplace(stage.server(), events);
  } catch (const Unsupported&) {
    notes.emplace_back(
        "There are no times by function without perf; Debian's package is linux-perf");
  } catch (const Error& error) {
    notes.push_back(
        cat("Nothing was sampled; kernel.perf_event_paranoid must be 2 or less, and a container "
            "must allow perf. ",
            error.what()));
  }
  const worker::Reply reply =
      stage.take({.samples = 3, .seconds = kWatchSeconds, .is_observed = true});
  if (reply.observation.regions.empty())
    throw Fault(reports::Status::unsupported, "that build of opperf is too old to be watched");
  std::vector<PerfSample> samples =
      perf ? perf->finish(reply.observation) : std::vector<PerfSample>();
  for (PerfSample& sample : samples) sample.weight /= calls_of(reply);
  return {reply, samples};
}

}  // namespace

Sighting watch(const Subject& subject, const Side& side, const std::vector<std::string>& events,
               std::vector<std::string>& notes) {
  Stage stage(subject, side, counting_launch(subject, side), subject.options.timeout_seconds + 60);
  auto [reply, samples] = record(stage, {}, notes);
  const worker::Observation& seen = reply.observation;
  const auto each = [calls = calls_of(reply)](int64_t total) {
    return static_cast<double>(total) / calls;
  };
  Sighting sighting{.page_faults = each(seen.page_faults),
                    .sleeps = each(seen.sleeps),
                    .samples = std::move(samples)};
  for (const auto& [start, end] : seen.regions) sighting.call_ns += each(end - start);
  if (seen.allocations >= 0) {
    sighting.allocations = each(seen.allocations);
    sighting.allocated_bytes = each(seen.allocated_bytes);
    sighting.copied_bytes = each(seen.copied_bytes);
  } else {
    notes.push_back(cat("Allocations and copies were not counted, since ", counter::kLibrary,
                        " could not be preloaded"));
  }
  if (events.empty()) return sighting;
  for (const PerfSample& sample : record(stage, events, notes).second)
    sighting.events[sample.event] += sample.weight;
  return sighting;
}

std::string watch_under(const Subject& subject, const Side& side, const std::string& command) {
  const TemporaryFolder folder;
  Launch launch = plain_launch(subject, side);
  // The shell's own program would be behind that link.
  launch.arguments[0] = launch.program == Launch().program
                            ? fs::read_symlink(launch.program).string()
                            : launch.program;
  launch.arguments.insert(launch.arguments.begin(), {"sh", "-c", command + " \"$@\"", "sh"});
  launch.program = "/bin/sh";
  launch.variables.push_back("OPPERF_SIDE=" + side.role.value_or(side.name));
  launch.variables.push_back("OPPERF_CONTROL=" + worker::PerfControl::create(folder / "perf"));
  Stage stage(subject, side, launch, kProfilerSeconds);
  const worker::Sampling& sampling = subject.options.sampling;
  const worker::Reply reply = stage.take({.samples = std::max<int64_t>(sampling.samples, 1),
                                          .seconds = sampling.samples > 0 ? 0 : kWatchSeconds,
                                          .is_observed = true,
                                          .control = folder / "perf"});
  std::vector<std::string> lines = lines_of(stage.dismiss());
  // perf says so at each switch.
  for (const char* line : {"Events enabled", "Events disabled"}) std::erase(lines, line);
  lines.emplace_back();
  return cat(join(lines, "\n"), "opperf: the timed region held ",
             static_cast<int64_t>(calls_of(reply)), " calls\n");
}

}  // namespace opperf::bench
