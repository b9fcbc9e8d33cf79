#include "bench/worker/session.h"

#include <chrono>
#include <utility>

#include "bench/worker/contention.h"
#include "bench/worker/preemption.h"
#include "bench/worker/sampler.h"

namespace opperf::worker {
namespace {

/// The sampling may take this much longer on the wall than its limits say, for renewing operands.
constexpr double kAllowedStretch = 1.25;

}  // namespace

Session::Session(const Provider& provider, CaseSpec spec, std::byte* shared)
    : provider_(provider), spec_(std::move(spec)), shared_(shared) {
  member(0);
}

Session::Member& Session::member(size_t index) {
  if (index == members_.size()) members_.push_back({{provider_.prepare(spec_), spec_, shared_}});
  return members_.at(index);
}

Reply Session::evaluate(bool backward, uint64_t seed) {
  timed_.reset();
  OperandSet& set = members_[0].set;
  members_[0].passes = backward ? 1 : 0;
  Reply reply = set.evaluate(backward, seed);
  members_[0].passes += 1;
  set.require_intact_operands(backward);
  if (backward) set.require_outputs_as_recorded();
  for (const Group group : kGroups) {
    for (const Slot& slot : spec_[group]) {
      if (is_recorded(group, slot) && backward == (group == Group::in_grads))
        set.workload().store(group, slot, shared_ + slot.record_offset);
      reply.stored_elements.at(static_cast<size_t>(group))
          .push_back(slot.storage == "default" ? -1 : set.workload().stored_elements(group, slot));
    }
  }
  return reply;
}

TimedPass& Session::begin_timing(bool backward) {
  return timed_.emplace(spec_, backward, [this, backward](size_t index) -> OperandSet& {
    Member& wanted = member(index);
    if (const int passes = backward ? 2 : 1; wanted.passes < passes) {
      for (wanted.passes = 0; wanted.passes < passes; ++wanted.passes)
        amount_ = wanted.set.evaluate(wanted.passes == 1, 0).amount;
    }
    return wanted.set;
  });
}

Reply Session::measure(const Request& request) {
  TimedPass& pass = begin_timing(request.backward);
  Reply reply{.pace = pass.find_pace()};
  pass.start_keeping(request.keeping);
  const int64_t each = pass.calls_per_sample();
  const auto samples_for = [&](int64_t calls) { return (calls + each - 1) / each; };
  const Batch batch = [&](int64_t calls) {
    double total = 0;
    for (int64_t i = 0; i < samples_for(calls); ++i) total += pass.sample();
    return total / static_cast<double>(samples_for(calls)) * static_cast<double>(calls);
  };
  const ContentionWatch watch;
  const Samples samples =
      !spec_.is_warm()
          ? sample_singly(request.sampling, batch)
          : sample(request.sampling, batch, std::max(1.0, pass.stretch() / kAllowedStretch));
  const double waiting_share = watch.waiting_share();
  reply.samples_ns = samples.per_call_ns;
  reply.calls_per_sample = samples_for(samples.calls_per_sample) * each;
  reply.gpu = pass.gpu_notes(samples.per_call_ns.size());
  // The host's delays do not reach a held stream's events.
  reply.waiting_share = reply.gpu.timer == "held" ? 0 : waiting_share;
  pass.finish(reply);
  return reply;
}

Reply Session::ready(const Request& request) {
  TimedPass& pass = begin_timing(request.backward);
  pass.adopt(request.pace.sets > 0 ? request.pace : pass.find_pace());
  pass.start_keeping(request.keeping);
  return {.amount = amount_};
}

Reply Session::take_turn(const Turn& turn) {
  if (!timed_) throw std::runtime_error("no pass is ready for a turn");
  PreemptionWatch watch;
  watch.was_preempted();
  for (int64_t i = 0; i < turn.settling; ++i) timed_->sample();
  Reply reply{.calls_per_sample = timed_->calls_per_sample()};
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(turn.seconds);
  std::optional<Observer> observer;
  if (turn.is_observed) observer.emplace(turn.control);
  watch.was_preempted();
  while (std::ssize(reply.samples_ns) < turn.samples || std::chrono::steady_clock::now() < end) {
    reply.samples_ns.push_back(observer ? timed_->sample(*observer) : timed_->sample());
    if (watch.was_preempted()) reply.preempted.push_back(reply.samples_ns.size() - 1);
  }
  if (observer) reply.observation = observer->result();
  return reply;
}

Reply Session::finish() {
  if (!timed_) throw std::runtime_error("no pass is being timed");
  Reply reply;
  timed_->finish(reply);
  return reply;
}

}  // namespace opperf::worker
