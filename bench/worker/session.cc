#include "bench/worker/session.h"

#include "bench/worker/cold_cache.h"
#include "bench/worker/contention.h"

namespace opperf::worker {
namespace {

BatchLength batch_length(const CaseSpec& spec) { return spec.is_on_gpu() ? kGpuBatch : kCpuBatch; }

}  // namespace

std::function<void(int64_t)> Workload::timed_calls(bool backward) {
  return [call = timed_call(backward)](int64_t calls) {
    for (int64_t i = 0; i < calls; ++i) call();
  };
}

double Workload::elapsed_ns(const std::function<void()>& calls) { return wall_ns(calls); }

Session::Session(const Provider& provider, CaseSpec spec, char* memory)
    : spec_(std::move(spec)), workload_(provider.prepare(spec_)), memory_(memory) {}

Reply Session::run_once(bool backward, uint64_t seed) {
  readied_ = nullptr;
  if (!backward) workload_->reseed(seed);
  load(backward ? Group::out_grads : Group::inputs);
  load(backward ? Group::in_grads : Group::outputs);
  Evaluation evaluation;
  const double call_ns = wall_ns([&] { evaluation = workload_->evaluate(backward); });
  return {.impl = evaluation.impl,
          .call_ns = call_ns,
          .workspace_bytes = evaluation.workspace_bytes,
          .spans = std::move(evaluation.spans),
          .tuning_ns = evaluation.tuning_ns,
          .amount = evaluation.amount};
}

Reply Session::evaluate(bool backward, uint64_t seed) {
  Reply reply = run_once(backward, seed);
  store_operands(backward);
  store(backward ? Group::in_grads : Group::outputs);
  for (const Group group : kGroups) {
    for (const Slot& slot : spec_[group]) {
      reply.stored_elements.at(static_cast<size_t>(group))
          .push_back(slot.storage == "default" ? -1 : workload_->stored_elements(group, slot));
    }
  }
  return reply;
}

Batch Session::batch_of(bool backward) {
  return [this, backward, repeat = workload_->timed_calls(backward), restoring_ns = 0.0,
          unrestored_ns = 0.0](int64_t calls) mutable {
    if (spec_.cold && !spec_.is_on_gpu()) empty_caches(*workload_);
    const double elapsed = workload_->elapsed_ns([&] { repeat(calls); });
    // Updated inputs start afresh, so that they cannot drift over the repetitions. Where that is
    // slow, it takes a fifth of the time.
    unrestored_ns += elapsed;
    if (!backward && unrestored_ns >= 4 * restoring_ns) {
      restoring_ns = wall_ns([&] { restore_updated_inputs(); });
      unrestored_ns = 0;
    }
    return elapsed;
  };
}

Reply Session::measure(bool backward, const Sampling& sampling) {
  if (backward) load(Group::out_grads);
  const Batch batch = batch_of(backward);
  const ContentionWatch watch;
  const Samples samples =
      spec_.cold ? sample_singly(sampling, batch) : sample(sampling, batch, batch_length(spec_));
  const double waiting_share = watch.waiting_share();
  GpuNotes gpu = workload_->gpu_notes(samples.per_call_ns.size());
  gpu.launch_ns /= static_cast<double>(samples.calls_per_sample);
  if (!backward) restore_updated_inputs();
  store_operands(backward);
  return {.samples_ns = samples.per_call_ns,
          .calls_per_sample = samples.calls_per_sample,
          // The host's delays do not reach a held stream's events.
          .waiting_share = gpu.timer == "held" ? 0 : waiting_share,
          .gpu = gpu};
}

Reply Session::ready(bool backward, uint64_t seed) {
  Reply reply = run_once(backward, seed);
  readied_ = batch_of(backward);
  // Even a first call that compiles a kernel is over by then, unless it starts a GPU's libraries.
  const bool is_slow = reply.call_ns > 2e8 && !spec_.is_on_gpu();
  calls_per_turn_sample_ =
      spec_.cold || is_slow ? 1 : calls_per_turn_sample(readied_, batch_length(spec_));
  return reply;
}

Reply Session::take_turn(const Turn& turn) {
  if (!readied_) throw std::runtime_error("no pass is ready for a turn");
  const Samples samples = sample_turn(turn, calls_per_turn_sample_, readied_);
  return {.samples_ns = samples.per_call_ns, .calls_per_sample = samples.calls_per_sample};
}

void Session::load(Group group) {
  for (const Slot& slot : spec_[group]) workload_->load(group, slot, at(slot));
}

void Session::store(Group group) {
  for (const Slot& slot : spec_[group]) workload_->store(group, slot, at(slot));
}

void Session::restore_updated_inputs() {
  for (const Slot& slot : spec_[Group::inputs]) {
    if (slot.updated) workload_->load(Group::inputs, slot, at(slot));
  }
}

void Session::store_operands(bool backward) {
  store(Group::inputs);
  if (!backward) return;
  store(Group::outputs);
  store(Group::out_grads);
}

}  // namespace opperf::worker
