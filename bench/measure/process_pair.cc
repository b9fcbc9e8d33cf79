#include "bench/measure/process_pair.h"

#include <algorithm>
#include <cmath>

#include "bench/measure/cores.h"
#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

using Kind = worker::Request::Kind;

double quantile_of(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return worker::quantile(values, share);
}

}  // namespace

ProcessPair::ProcessPair(const Both<const Side*>& sides, int threads, const SharedMemory& memory,
                         std::mt19937_64& random)
    : memory_(memory), random_(random) {
  const std::vector<int> cpus = choose_cpus(threads, random());
  for (size_t side = 0; side < sides.size(); ++side)
    launches_.at(side) = launch_of(*sides.at(side), threads, cpus);
}

worker::Reply ProcessPair::ask(size_t side, const worker::Request& request, int64_t settling) {
  WorkerProcess& process = *processes_.at(side);
  try {
    worker::Reply reply = process.ask(request, limits_.at(side));
    process.suspend();
    if (request.kind != Kind::turn) return reply;
    std::vector<double>& samples = reply.samples_ns;
    samples.erase(samples.begin(), samples.begin() + std::min(settling, std::ssize(samples)));
    if (samples.empty() || !(quantile_of(samples, 0.25) > 0))
      throw Fault(reports::Status::error, "the clock gave no positive time");
    return reply;
  } catch (const Fault& fault) {
    processes_.at(side).reset();
    throw SideFault(side, fault);
  }
}

void ProcessPair::ask_both(const worker::Request& request) {
  const size_t first = random_() % 2;
  for (const size_t side : {first, 1 - first}) ask(side, request);
}

void ProcessPair::prepare(const worker::CaseSpec& spec, double timeout_seconds) {
  const size_t first = random_() % 2;
  for (const size_t side : {first, 1 - first}) {
    if (!processes_.at(side))
      processes_.at(side) = std::make_unique<WorkerProcess>(launches_.at(side), memory_);
    limits_.at(side) = {timeout_seconds};
  }
  is_cold_ = spec.cold;
  is_on_gpu_ = spec.is_on_gpu();
  ask_both({.kind = Kind::prepare, .spec = spec, .seed = random_() | 1});
}

void ProcessPair::ready(bool backward) { ask_both({.kind = Kind::ready, .backward = backward}); }

std::optional<int64_t> ProcessPair::waited_ns() const {
  const std::optional<int64_t> one = processes_[0]->waited_ns();
  const std::optional<int64_t> other = processes_[1]->waited_ns();
  return one && other ? std::optional(*one + *other) : std::nullopt;
}

Bout ProcessPair::take_turns(const Both<double>& call_ns) {
  const Schedule schedule = schedule_for(call_ns, is_cold_, is_on_gpu_);
  // Each side goes first equally often.
  std::vector<size_t> firsts(schedule.turns);
  std::fill_n(firsts.begin(), schedule.turns / 2, 1);
  std::shuffle(firsts.begin(), firsts.end(), random_);

  Bout bout;
  std::vector<double> log_ratios;
  Both<std::vector<double>> samples;
  const std::optional<int64_t> waited_before = waited_ns();
  const double spent_before = limits_[0].spent + limits_[1].spent;
  for (const size_t first : firsts) {
    Both<double> figures{};
    for (const size_t side : {first, 1 - first}) {
      const SideTurn& turn = schedule.sides.at(side);
      const worker::Reply reply =
          ask(side, {.kind = Kind::turn, .turn = turn.request}, turn.settling);
      // Interruptions only ever add time.
      figures.at(side) = quantile_of(reply.samples_ns, 0.25);
      samples.at(side).insert(samples.at(side).end(), reply.samples_ns.begin(),
                              reply.samples_ns.end());
      bout.calls_per_sample.at(side) = reply.calls_per_sample;
    }
    log_ratios.push_back(std::log(figures[1] / figures[0]));
  }
  bout.log_ratio = quantile_of(log_ratios, 0.5);
  bout.median_ns = {quantile_of(samples[0], 0.5), quantile_of(samples[1], 0.5)};
  if (const std::optional<int64_t> waited = waited_ns(); waited && waited_before) {
    const double active_ns = 1e9 * (limits_[0].spent + limits_[1].spent - spent_before);
    bout.waiting_share = std::max(0.0, static_cast<double>(*waited - *waited_before) / active_ns);
  }
  return bout;
}

}  // namespace opperf::bench
