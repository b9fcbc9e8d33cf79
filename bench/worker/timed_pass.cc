#include "bench/worker/timed_pass.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "bench/worker/cold_cache.h"
#include "bench/worker/sampler.h"
#include "bench/worker/statistics.h"

namespace opperf::worker {
namespace {

using Clock = std::chrono::steady_clock;

/// Further sets add nothing to a sample of this length.
constexpr double kLongSampleNs = 50'000;
/// What all sets together may take: of the first level of cache, of the second, and of a GPU's L2.
constexpr int64_t kInnerBytes = 16 << 10;
constexpr int64_t kOuterBytes = 128 << 10;
constexpr int64_t kGpuBytes = 16 << 20;
/// With fewer bytes than this for each nanosecond of the call, their level of cache hardly matters.
constexpr double kLightBytesPerNs = 2;
/// In a longer call, it hardly matters which cache had the operands before.
constexpr double kLongCallNs = 5e6;
/// A shorter call can lose a good part of its time to fetching its own code.
constexpr double kShortCallNs = 20'000;
constexpr int64_t kMostCopiedBytes = 64 << 20;
/// A pace is good enough within this factor of a call that is merely repeated.
constexpr double kGoodEnough = 1.05;
/// Noise alone makes a sample this much faster than all before it.
constexpr double kNotableGain = 0.97;

int64_t bytes_of(const CaseSpec& spec, bool backward) {
  int64_t bytes = 1;
  for (const Group group : kGroups) {
    if (!backward && (group == Group::out_grads || group == Group::in_grads)) continue;
    for (const Slot& slot : spec[group]) bytes = std::min(bytes + slot.bytes, int64_t{1} << 60);
  }
  return bytes;
}

bool has_weights(const CaseSpec& spec) {
  return std::ranges::any_of(spec[Group::inputs], &Slot::is_weight);
}

double nanoseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::nano>(duration).count();
}

/// The time between two readings with nothing in between.
double cpu_clock_cost_ns() {
  static const double cost = [] {
    std::vector<double> times(101);
    for (double& time : times) {
      const Clock::time_point start = Clock::now();
      time = nanoseconds(Clock::now() - start);
    }
    return quantile_of(times, 0.25);
  }();
  return cost;
}

}  // namespace

int most_calls(const CaseSpec& spec) {
  // Only the first call after a seed draws the numbers that the reference does.
  if (!spec.is_warm() || spec.is_random) return 1;
  const int64_t room = spec.is_on_gpu() ? kGpuBytes : kOuterBytes;
  return static_cast<int>(std::clamp<int64_t>(room / bytes_of(spec, false), 1, kMostSets));
}

TimedPass::TimedPass(const CaseSpec& spec, bool backward, Sets sets)
    : spec_(spec), backward_(backward), set_at_(std::move(sets)) {
  adopt({});
  if (GpuTimer* timer = sets_[0]->workload().gpu_timer()) gpu_clock_.emplace(*timer, spec);
}

void TimedPass::adopt(Pace pace) {
  pace_ = pace;
  const size_t count = std::clamp(pace.sets, 1, most_calls(spec_) + (spec_.is_on_gpu() ? 0 : 1));
  sets_.resize(std::min(sets_.size(), count));
  while (sets_.size() < count) {
    sets_.push_back(&set_at_(sets_.size()));
    sets_.back()->begin_timing(backward_);
  }
  // Renewing the operands displaces the kernel's code and branches, which one call brings back.
  lead_in_ = sets_.size() > 1 && !spec_.is_on_gpu() ? 1 : 0;
}

double TimedPass::typical_ns(int samples) {
  std::vector<double> times(samples);
  std::vector<double> stretches;
  for (double& time : times) {
    const double spent = wall_ns([&] { time = time_calls(); });
    stretches.push_back(spent / (time * calls_per_sample()));
  }
  stretch_ = std::max(1.0, quantile_of(stretches, 0.5));
  return quantile_of(times, 0.25);
}

/// It only tells how warm the caches can be, so a kernel gains nothing by being fast here.
double TimedPass::repeated_ns() {
  std::vector<double> times(4);
  for (double& time : times) time = wall_ns([&] { sets_[0]->workload().call(backward_); });
  sets_[0]->workload().settle();
  return std::min(times[2], times[3]);
}

Pace TimedPass::find_pace() {
  if (spec_.cold) return {};
  Workload& workload = sets_[0]->workload();
  const std::vector<Crew> teams = workload.teams();
  const int64_t bytes = bytes_of(spec_, backward_);
  const bool is_on_gpu = spec_.is_on_gpu();
  const bool may_share = spec_.threads > 1 && !is_on_gpu && bytes > kInnerBytes;
  const bool takes_sets = backward_ ? !workload.may_remember_forward() : !spec_.is_random;
  Pace best{.crew = may_share && teams[0] == Crew::openmp ? Crew::openmp : Crew::caller};
  if (spec_.as_in_a_model) {
    // With weights all caches are emptied, so the other tensors and the code must come back.
    const bool leads_in = takes_sets && bytes < kMostCopiedBytes;
    const Pace pace{leads_in ? 2 : 1, may_share ? teams[0] : Crew::caller, Warming::own_part};
    adopt(has_weights(spec_) ? pace : Pace{.crew = pace.crew});
    return pace_;
  }
  adopt(best);
  double call_ns = typical_ns(1);
  if (call_ns > kLongCallNs) return best;

  const int samples = static_cast<int>(std::clamp(1e6 / (call_ns * stretch_), 3.0, 20.0));
  call_ns = typical_ns(samples);
  const double good_ns = is_on_gpu ? call_ns : kGoodEnough * repeated_ns();
  const auto consider = [&](Pace pace) {
    if (call_ns <= good_ns || pace == best) return;
    const double earlier_stretch = stretch_;
    adopt(pace);
    const double ns = typical_ns(samples);
    const double own_stretch = stretch_;
    if (ns < kNotableGain * call_ns) {
      // The kernel may only have been warming up.
      adopt(best);
      call_ns = std::min(call_ns, typical_ns(samples));
    }
    if (ns < kNotableGain * call_ns) {
      stretch_ = own_stretch;
      std::tie(call_ns, best) = std::pair(ns, pace);
    } else {
      stretch_ = earlier_stretch;
    }
  };
  // Operands that one CPU has renewed for another reach the kernel from the wrong cache.
  consider({});
  for (const Crew crew : may_share ? teams : std::vector<Crew>()) consider({.crew = crew});
  // Some tensors leave the caches while others are renewed, or the forward pass runs.
  if (!is_on_gpu && bytes > kInnerBytes) consider({1, best.crew, Warming::own_part});
  if (may_share)
    consider({1, best.crew == Crew::caller ? teams[0] : best.crew, Warming::all_parts});

  if (takes_sets) {
    const bool is_light = static_cast<double>(bytes) < kLightBytesPerNs * call_ns;
    const int64_t room = is_on_gpu ? kGpuBytes : (is_light ? kOuterBytes : kInnerBytes);
    const double wanted = is_on_gpu ? 10 * kLongSampleNs : kLongSampleNs;
    const int64_t sets = std::min(room / bytes, 1 + static_cast<int64_t>(wanted / call_ns));
    best.sets = static_cast<int>(std::clamp<int64_t>(sets, 1, most_calls(spec_)));
    if (best.sets == 1 && good_ns < kShortCallNs && bytes < kMostCopiedBytes)
      consider({2, best.crew, best.warming});
  }
  adopt(best);
  if (best.sets == 1) return best;
  typical_ns(3);
  if (sets_share_results()) best.sets = 1;
  adopt(best);
  return best;
}

/// As they do if a function returns a buffer of its own, which each call overwrites.
bool TimedPass::sets_share_results() {
  std::set<const std::byte*> addresses;
  const Group group = backward_ ? Group::in_grads : Group::outputs;
  for (OperandSet* set : sets_) {
    for (const Slot& slot : spec_[group]) {
      const std::span<std::byte> values = set->workload().memory(group, slot);
      if (!values.empty() && !addresses.insert(values.data()).second) return true;
    }
  }
  return false;
}

void TimedPass::run(std::vector<OperandSet::Chore>& chores) const {
  if (chores.empty()) return;
  run_on(pace_.crew, spec_.threads, [&](Part part) {
    for (const OperandSet::Chore& chore : chores) chore(part);
  });
  chores.clear();
}

void TimedPass::renew(std::optional<uint64_t> key) {
  std::vector<OperandSet::Chore> chores;
  for (OperandSet* set : sets_) set->renew(backward_, key.value_or(random_() | 2), chores);
  run(chores);
  for (OperandSet* set : sets_) set->arm(backward_);
  is_armed_ = true;
  if (spec_.as_in_a_model) {
    const Crew crew = sets_[0]->workload().teams()[0];
    has_weights(spec_) ? empty_caches(crew) : empty_inner_caches(crew);
  }
  if (pace_.warming == Warming::none) return;
  for (OperandSet* set : sets_) set->warm(backward_, pace_.warming == Warming::all_parts, chores);
  run(chores);
}

double TimedPass::time_calls(std::optional<uint64_t> key, Observer* observer) {
  const auto calls = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) sets_[i]->workload().call(backward_);
  };
  double elapsed = 0;
  double cost = 0;
  if (gpu_clock_) {
    const auto prepare = [&] {
      if (observer != nullptr) observer->end();
      renew(key);
      if (observer != nullptr) observer->begin();
    };
    const auto all_calls = [&] { calls(0, sets_.size()); };
    if (gpu_clock_->sample_count() == 1) gpu_clock_->look_for_other_streams(prepare, all_calls);
    elapsed = gpu_clock_->elapsed_ns(prepare, all_calls);
    if (observer != nullptr) observer->end();
    cost = gpu_clock_->cost_ns();
  } else {
    cost = cpu_clock_cost_ns();
    // Or work that comes with every n-th call could always fall on the untimed one.
    if (lead_in_ > 0 && is_armed_ && random_() % 4 == 0) {
      calls(0, 1);
      sets_[0]->workload().settle();
    }
    renew(key);
    if (spec_.cold) empty_caches(sets_[0]->workload().teams()[0]);
    calls(0, lead_in_);
    if (observer != nullptr) observer->begin();
    Clock::now();  // brings the clock's own code and data back into the cache
    const Clock::time_point start = Clock::now();
    calls(lead_in_, sets_.size());
    elapsed = nanoseconds(Clock::now() - start);
    if (observer != nullptr) observer->end();
  }
  for (OperandSet* set : sets_) set->workload().settle();
  return std::max({elapsed - cost, elapsed / 10, 1.0}) / calls_per_sample();
}

void TimedPass::start_keeping(const Keeping& keeping) {
  keeping_ = keeping;
  fastest_ns_ = keeping.below_ns;
}

// A shortcut pays only if it is fast, so the fastest calls are the ones to check. Then no time that
// is reported lies much below that of a call which was right.
double TimedPass::sample() {
  const double ns = time_calls();
  const auto timed = std::span(sets_).subspan(lead_in_);
  const bool is_fastest = ns < kNotableGain * fastest_ns_ && keeping_.records >= std::ssize(timed);
  // Reservoir sampling gives each sample the same chance of being the one that is left.
  const bool is_drawn =
      keeping_.draws_one && keeping_.records > std::ssize(timed) && random_() % ++samples_ == 0;
  const auto keep = [&](OperandSet& set, size_t place) {
    const Witness witness{set.key(backward_), keeping_.first_record + static_cast<int>(place)};
    set.store(backward_, witness.record, true);
    return witness;
  };
  if (is_fastest) {
    fastest_ns_ = ns;
    fastest_.clear();
    for (size_t i = timed.size(); i-- > 0;) fastest_.push_back(keep(*timed[i], i));
  }
  if (is_drawn) other_ = keep(*timed[random_() % timed.size()], timed.size());
  // Copying has displaced the operands.
  if ((is_fastest || is_drawn) && ns < kLongCallNs && spec_.is_warm()) time_calls();
  return ns;
}

/// Where a second reference would cost too much, a last call is held against one that is checked.
void TimedPass::repeat_a_witness() {
  if (fastest_.empty() || keeping_.records <= calls_per_sample()) return;
  time_calls(fastest_[0].key);
  if (sets_.back()->matches(backward_, fastest_[0].record)) return;
  other_ = {fastest_[0].key, keeping_.first_record + calls_per_sample()};
  sets_.back()->store(backward_, other_->record, true);
}

void TimedPass::finish(Reply& reply) {
  if (!other_) repeat_a_witness();
  for (OperandSet* set : sets_) set->require_intact_operands(backward_);
  reply.witnesses = fastest_;
  if (other_) reply.witnesses.push_back(*other_);
  if (!fastest_.empty()) reply.witnessed_ns = fastest_ns_;
}

GpuNotes TimedPass::gpu_notes(size_t samples) const {
  if (!gpu_clock_) return {};
  GpuNotes notes = gpu_clock_->notes(samples);
  notes.launch_ns /= calls_per_sample();
  return notes;
}

}  // namespace opperf::worker
