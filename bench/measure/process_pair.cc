#include "bench/measure/process_pair.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

using Kind = worker::Request::Kind;

/// A longer call is often preempted, and loses little by it.
constexpr double kUnpreemptedCallNs = 1e6;
/// Interrupts, which no counter shows, hit at most one short sample in so many, for so long.
constexpr size_t kSamplesPerInterrupt = 20;
constexpr double kInterruptNs = 100'000;
/// A worker's threads wait this long for their CPUs when a turn wakes them, on an idle machine too.
constexpr double kWakingNs = 150'000;

}  // namespace

double mean_ns(const std::vector<worker::Reply>& turns) {
  std::vector<double> all;
  std::vector<double> unbroken;
  for (const worker::Reply& turn : turns) {
    for (size_t i = 0; i < turn.samples_ns.size(); ++i) {
      all.push_back(turn.samples_ns[i]);
      if (std::ranges::count(turn.preempted, i) == 0) unbroken.push_back(turn.samples_ns[i]);
    }
  }
  // Where most are preempted, the kernel's own threads are doing it.
  const bool drops =
      2 * unbroken.size() > all.size() && worker::quantile_of(all, 0.5) < kUnpreemptedCallNs;
  std::vector<double>& counted = drops ? unbroken : all;
  std::ranges::sort(counted, std::greater());
  const size_t suspects = counted.size() / kSamplesPerInterrupt;
  const double most_lost_ns =
      kInterruptNs / static_cast<double>(std::max<int64_t>(turns[0].calls_per_sample, 1));
  for (size_t i = 0; i < suspects; ++i)
    counted[i] = std::max(counted[suspects], counted[i] - most_lost_ns);
  return std::accumulate(counted.begin(), counted.end(), 0.0) / static_cast<double>(counted.size());
}

worker::Reply ProcessPair::ask(size_t side, const worker::Request& request) {
  SideWorker& process = worker(side);
  try {
    worker::Reply reply = process.ask(request, limits_.at(side));
    process.suspend();
    const std::vector<double>& samples = reply.samples_ns;
    if (request.kind == Kind::turn && (samples.empty() || !(std::ranges::min(samples) > 0)))
      throw Fault(reports::Status::error, "the clock gave no positive time");
    return reply;
  } catch (const Fault& fault) {
    process.stop();
    throw SideFault(side, fault);
  }
}

Both<worker::Reply> ProcessPair::ask_both(const Both<worker::Request>& requests) {
  Both<worker::Reply> replies;
  const size_t first = random_() % 2;
  for (const size_t side : {first, 1 - first}) replies.at(side) = ask(side, requests.at(side));
  return replies;
}

void ProcessPair::prepare(const Both<worker::CaseSpec>& specs, double timeout_seconds) {
  const size_t first = random_() % 2;
  for (const size_t side : {first, 1 - first}) {
    worker(side).start(threads_, cpus_);
    limits_.at(side) = {timeout_seconds};
  }
  const uint64_t seed = random_() | 1;
  ask_both({{{.kind = Kind::prepare, .spec = specs[0], .seed = seed},
             {.kind = Kind::prepare, .spec = specs[1], .seed = seed}}});
}

std::optional<int64_t> ProcessPair::waited_ns() const {
  const std::optional<int64_t> one = worker(0).waited_ns();
  const std::optional<int64_t> other = worker(1).waited_ns();
  return one && other ? std::optional(*one + *other) : std::nullopt;
}

double ProcessPair::try_pace(size_t side, bool backward, const worker::Pace& pace,
                             const Schedule& schedule) {
  ask(side, {.kind = Kind::ready, .backward = backward, .pace = pace});
  worker::Turn turn = schedule.sides.at(side);
  turn.settling += schedule.first_settling;
  return worker::quantile_of(ask(side, {.kind = Kind::turn, .turn = turn}).samples_ns, 0.5);
}

std::pair<reports::Bout, Both<worker::Reply>> ProcessPair::take_turns(
    const Both<worker::Request>& readying, const Schedule& schedule) {
  ask_both(readying);
  // Each side goes first equally often.
  std::vector<size_t> firsts(schedule.turns);
  std::fill_n(firsts.begin(), schedule.turns / 2, 1);
  std::shuffle(firsts.begin(), firsts.end(), random_);

  Both<std::vector<worker::Reply>> turns;
  const std::optional<int64_t> waited_before = waited_ns();
  const double spent_before = limits_[0].spent + limits_[1].spent;
  // Or work that comes with every n-th call could always fall on samples that do not count.
  const int64_t first_settling =
      schedule.first_settling + static_cast<int64_t>(random_() % schedule.offsets);
  for (const size_t first : firsts) {
    for (const size_t side : {first, 1 - first}) {
      worker::Turn turn = schedule.sides.at(side);
      if (turns.at(side).empty())
        turn.settling += turn.settling > 0 ? first_settling : schedule.first_settling;
      turns.at(side).push_back(ask(side, {.kind = Kind::turn, .turn = turn}));
    }
  }
  reports::Bout bout{.log_ratio = std::log(mean_ns(turns[1]) / mean_ns(turns[0]))};
  if (const std::optional<int64_t> waited = waited_ns(); waited && waited_before) {
    const double active_ns = 1e9 * (limits_[0].spent + limits_[1].spent - spent_before);
    const double excess_ns =
        static_cast<double>(*waited - *waited_before) - 2 * schedule.turns * kWakingNs;
    bout.waiting_share = std::max(0.0, excess_ns / active_ns);
  }
  Both<worker::Reply> finished = ask_both({{{.kind = Kind::finish}, {.kind = Kind::finish}}});
  for (const size_t side : {0, 1}) {
    std::vector<double>& samples = finished.at(side).samples_ns;
    for (const worker::Reply& turn : turns.at(side))
      samples.insert(samples.end(), turn.samples_ns.begin(), turn.samples_ns.end());
    finished.at(side).calls_per_sample = turns.at(side)[0].calls_per_sample;
  }
  return {bout, finished};
}

}  // namespace opperf::bench
