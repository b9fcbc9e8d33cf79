#include "bench/machine/measure.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "bench/machine/gpu_probes.h"
#include "bench/side/side.h"
#include "bench/worker/contention.h"
#include "bench/worker/sampler.h"

namespace opperf::bench {
namespace {

using Kind = worker::Request::Kind;

constexpr int64_t kMiB = int64_t{1} << 20;
/// A cache counts only as far as it is this much faster than main memory.
constexpr double kLeastGain = 1.15;
constexpr double kTurnSeconds = 0.004;
/// A core takes some milliseconds to reach its speed, and to power its widest units.
constexpr double kComputeSeconds = 0.02;
constexpr double kRetrySeconds = 0.04;
/// The host of a virtual machine slows it for stretches that the guest cannot see.
constexpr int kRounds = 2;

double rounded(double rate) { return std::round(rate * 100) / 100; }

Launch probe_launch(int threads) {
  return launch_of({.launch = Launch::of(kProbeProvider)}, threads);
}

class Prober {
 public:
  Prober(int threads, bool despite_disturbance)
      : process_(probe_launch(threads), memory_), despite_disturbance_(despite_disturbance) {}

  /// The probe's amount per nanosecond in its fastest sample, since noise only adds time.
  double rate(const Probe& probe, double seconds = kTurnSeconds) {
    process_.ask({.kind = Kind::prepare, .spec = probe.spec}, limit_);
    // Only a short call needs others beside it between two readings of the clock.
    const worker::Request ready{.kind = Kind::ready, .pace = {.sets = probe.sets}};
    const double amount = std::max(probe.amount, process_.ask(ready, limit_).amount);
    double best = 0;
    while (true) {
      const std::optional<int64_t> before = process_.waited_ns();
      worker::Reply reply;
      const double wall_ns = worker::wall_ns([&] {
        reply = process_.ask({.kind = Kind::turn, .turn = {0, 2, seconds}}, limit_);
      });
      for (const double ns : reply.samples_ns) best = std::max(best, amount / ns);
      if (!std::isfinite(best)) fail("the clock gave no positive time");
      const int64_t waited = before ? process_.waited_ns().value_or(0) - *before : 0;
      const bool quiet = static_cast<double>(waited) <= worker::kDisturbedShare * wall_ns;
      // A burst is sat out, but a busy machine is soon given up.
      patience_ns_ += quiet ? wall_ns : -wall_ns;
      if (quiet || disturbed_) return best;
      if (patience_ns_ < 0) break;
      // Or one turn that slips in between those of a busy process would pass for quiet.
      seconds = std::max(seconds, kRetrySeconds);
    }
    if (!despite_disturbance_) fail("other processes are using the CPUs");
    disturbed_ = true;
    return best;
  }

  bool disturbed() const { return disturbed_; }

 private:
  SharedMemory memory_;
  WorkerProcess process_;
  TimeLimit limit_{120};
  double patience_ns_ = 1.5e8;
  bool despite_disturbance_;
  bool disturbed_ = false;
};

/// Adds to what `rates` holds from an earlier round.
void measure_arithmetic(Prober& prober, int threads, std::map<std::string, double>& rates) {
  const auto raise = [&](DType dtype, double rate) {
    double& best = rates[to_text(dtype)];
    best = std::max(best, rounded(rate));
  };
  const double narrow = prober.rate(multiply_add_probe(DType::float32, threads), kComputeSeconds);
  const double wide = prober.rate(multiply_add_probe(DType::float64, threads), kComputeSeconds);
  for (const DType dtype : kAllDTypes) raise(dtype, size_of(dtype) == 8 ? wide : narrow);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::int8}) {
    try {
      raise(dtype, prober.rate(product_probe(dtype, threads)));
    } catch (const Fault& fault) {
      if (fault.status() != reports::Status::unsupported) throw;
    }
  }
  for (const DType dtype : {DType::uint8, DType::boolean})
    raise(dtype, rates[to_text(DType::int8)]);
  // CPUs multiply float8 as one of the 16-bit dtypes, which both hold it exactly.
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2})
    raise(dtype, std::max(rates[to_text(DType::float16)], rates[to_text(DType::bfloat16)]));
}

reports::Ceilings measure_gpu(Device device, int threads) {
  using Work = GpuProbe::Kind;
  const GpuFacts facts = gpu_backend().facts(device.index);
  // A held stream's events do not see what the CPUs are doing.
  Prober prober(1, true);
  const auto rate = [&](const GpuProbe& work) {
    return prober.rate(gpu_probe(device, work), kComputeSeconds);
  };
  const int64_t far = std::min(16 * facts.cache_bytes, facts.memory_bytes / 4);
  const double uncached = std::max(rate({Work::read, far}), rate({Work::copy, far}));
  // A large L2 has two halves, each of which keeps its own copy of what its side reads.
  const double cached = std::max(uncached, rate({Work::read, facts.cache_bytes / 4}));
  reports::Ceilings ceilings{.ctx = to_text(device),
                             .threads = threads,
                             .measured = current_time(),
                             .memory = {{"L2", facts.cache_bytes, rounded(cached)},
                                        {"memory", std::nullopt, rounded(uncached)}},
                             .call_ns = rounded(1 / rate({Work::empty}))};
  const int64_t rounds = int64_t{2} * facts.multiprocessors;
  const double narrow = rate({Work::multiply_add, rounds, DType::float32});
  const double wide = rate({Work::multiply_add, rounds, DType::float64});
  const auto side = static_cast<int64_t>(std::bit_floor(64U * facts.multiprocessors));
  for (const DType dtype : kAllDTypes) {
    // The probe has no product in one byte, which tensor cores do at twice the rate of float16.
    const double on_tensor_cores = kFloats.contains(dtype) ? rate({Work::product, side, dtype})
                                   : is_float8(dtype) || dtype == DType::int8
                                       ? 2 * ceilings.gflop_per_s.at(to_text(DType::float16))
                                       : 0;
    ceilings.gflop_per_s[to_text(dtype)] =
        rounded(std::max(size_of(dtype) == 8 ? wide : narrow, on_tensor_cores));
  }
  return ceilings;
}

}  // namespace

std::vector<reports::MemoryLevel> find_memory_levels(std::vector<Cache> caches, int threads,
                                                     int64_t room, const StreamRate& rate) {
  // Some systems do not tell. The rates then show how far the last of these really goes.
  if (caches.empty()) caches = {{1, kMiB / 16, threads}, {2, kMiB, threads}, {3, 64 * kMiB, 1}};
  const auto capacity_of = [&](const Cache& cache) {
    return cache.bytes * std::min(cache.count, threads);
  };
  int64_t all_caches = 0;
  for (const Cache& cache : caches) all_caches += capacity_of(cache);
  const int64_t far = std::min(std::max(4 * all_caches, 64 * kMiB), room);
  if (far < 2 * all_caches) fail("there is too little free memory to get past the caches");
  // Reading tells the levels apart best, since copies can pass the caches by.
  const double uncached = rate(Pattern::read, far);
  const auto is_cached = [&](int64_t bytes) {
    return rate(Pattern::read, bytes) >= kLeastGain * uncached;
  };

  const auto doubling = [](int64_t first, int64_t last) {
    std::vector<reports::SizedRate> sizes;
    for (int64_t bytes = first; bytes > 0 && bytes <= last; bytes *= 2) sizes.push_back({bytes});
    return sizes;
  };

  std::vector<reports::MemoryLevel> levels;
  int64_t inner = 0;
  for (const Cache& cache : caches) {
    int64_t capacity = capacity_of(cache);
    // A last level may be smaller than the private ones before it, whose overflow it takes.
    if (capacity < 2 * inner) capacity += inner;
    // Near the level before it, which still serves a part, the rate is at its highest.
    const int64_t bytes = inner == 0 ? capacity / 2 : std::min(inner / 2 * 3, capacity);
    if (!is_cached(bytes)) break;
    if (&cache == &caches.back()) {
      // A guest is told of the host's whole cache, but shares it with other guests.
      int64_t reach = 2 * bytes;
      while (reach < capacity && is_cached(reach)) reach *= 2;
      capacity = std::min(capacity, reach);
    }
    levels.push_back({cat("L", cache.level), capacity, 0, doubling(bytes, capacity)});
    inner = capacity;
  }
  // The last cache still serves a part of what is somewhat larger than it is.
  levels.push_back({"memory", std::nullopt, 0, doubling(inner / 2 * 3, far / 2)});
  levels.back().by_size.push_back({far});

  for (int round = 0; round < kRounds; ++round) {
    // What works on a larger set works on a smaller one too.
    double best = 0;
    for (size_t i = levels.size(); i-- > 0;) {
      for (size_t j = levels[i].by_size.size(); j-- > 0;) {
        reports::SizedRate& sized = levels[i].by_size[j];
        for (const Pattern pattern : kPatterns) best = std::max(best, rate(pattern, sized.bytes));
        sized.gb_per_s = std::max(sized.gb_per_s, rounded(best));
      }
    }
  }
  for (reports::MemoryLevel& level : levels)
    level.gb_per_s = (level.capacity_bytes ? level.by_size.front() : level.by_size.back()).gb_per_s;
  return levels;
}

Measurement measure_ceilings(Device device, int threads, bool despite_disturbance) {
  if (device.is_gpu()) return {measure_gpu(device, threads)};
  reports::Ceilings ceilings{.ctx = "cpu", .threads = threads, .measured = current_time()};
  // More threads than CPUs reach no more than one on each.
  const int running = std::min(threads, cpu_count());
  Prober prober(running, despite_disturbance);
  // The two rounds of these lie as far apart as they can.
  measure_arithmetic(prober, running, ceilings.gflop_per_s);
  const double calls_per_ns = prober.rate(empty_call_probe());
  ceilings.memory = find_memory_levels(data_caches(), running, available_memory() / 2,
                                       [&](Pattern pattern, int64_t bytes) {
                                         return prober.rate(stream_probe(pattern, bytes, running));
                                       });
  measure_arithmetic(prober, running, ceilings.gflop_per_s);
  ceilings.call_ns = rounded(1 / std::max(calls_per_ns, prober.rate(empty_call_probe())));
  return {ceilings, prober.disturbed()};
}

}  // namespace opperf::bench
