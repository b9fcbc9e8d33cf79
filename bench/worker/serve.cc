#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "bench/worker/contention.h"
#include "bench/worker/provider.h"
#include "bench/worker/sampler.h"

namespace opperf::worker {
namespace {

double wall_ns(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

/// The start of the shared memory. Mapping pages is slow, so it serves one case after another.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { unmap(); }

  /// Returns an address from which all of the slots can be reached.
  char* cover(const CaseSpec& spec) {
    struct stat status {};
    if (fstat(kMemoryDescriptor, &status) != 0)
      throw std::runtime_error("there is no shared memory");
    int64_t end = 1;
    for (const Group group : kGroups) {
      for (const Slot& slot : spec[group]) {
        if (slot.offset < 0 || slot.bytes < 0 || slot.bytes > status.st_size - slot.offset) {
          throw std::runtime_error(slot.name + " lies outside the shared memory");
        }
        end = std::max(end, slot.offset + slot.bytes);
      }
    }
    if (end > size_) {
      unmap();
      data_ = mmap(nullptr, end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                   kMemoryDescriptor, 0);
      if (data_ == MAP_FAILED) throw std::bad_alloc();
      size_ = end;
    }
    return static_cast<char*>(data_);
  }

 private:
  void unmap() {
    if (size_ > 0) munmap(data_, size_);
    size_ = 0;
  }

  void* data_ = nullptr;
  int64_t size_ = 0;
};

/// A prepared case.
class Session {
 public:
  Session(const Provider& provider, CaseSpec spec, Mapping& mapping)
      : spec_(std::move(spec)), workload_(provider(spec_)), memory_(mapping.cover(spec_)) {}

  Reply evaluate(bool backward, uint64_t seed) {
    if (!backward) workload_->reseed(seed);
    load(backward ? Group::out_grads : Group::inputs);
    load(backward ? Group::in_grads : Group::outputs);
    Evaluation evaluation;
    const double call_ns = wall_ns([&] { evaluation = workload_->evaluate(backward); });
    store_operands(backward);
    store(backward ? Group::in_grads : Group::outputs);
    Reply reply{
        .impl = evaluation.impl, .call_ns = call_ns, .workspace_bytes = evaluation.workspace_bytes};
    for (const Group group : kGroups) {
      for (const Slot& slot : spec_[group]) {
        reply.stored_elements.at(static_cast<size_t>(group))
            .push_back(slot.storage == "default" ? -1 : workload_->stored_elements(group, slot));
      }
    }
    return reply;
  }

  Reply measure(bool backward, const Sampling& sampling) {
    if (backward) load(Group::out_grads);
    const std::function<void()> call = workload_->timed_call(backward);
    const ContentionWatch watch;
    double restoring_ns = 0;
    double unrestored_ns = 0;
    const Samples samples = sample(sampling, [&](int64_t calls) {
      const double elapsed = workload_->elapsed_ns([&] {
        for (int64_t i = 0; i < calls; ++i) call();
      });
      // Updated inputs start afresh, so that they cannot drift over the repetitions. Where that is
      // slow, it takes a fifth of the time.
      unrestored_ns += elapsed;
      if (!backward && unrestored_ns >= 4 * restoring_ns) {
        restoring_ns = wall_ns([&] { restore_updated_inputs(); });
        unrestored_ns = 0;
      }
      return elapsed;
    });
    const double waiting_share = watch.waiting_share();
    if (!backward) restore_updated_inputs();
    store_operands(backward);
    return {.samples_ns = samples.per_call_ns,
            .calls_per_sample = samples.calls_per_sample,
            .waiting_share = waiting_share};
  }

 private:
  void* at(const Slot& slot) const { return memory_ + slot.offset; }
  void load(Group group) {
    for (const Slot& slot : spec_[group]) workload_->load(group, slot, at(slot));
  }
  void store(Group group) {
    for (const Slot& slot : spec_[group]) workload_->store(group, slot, at(slot));
  }
  void restore_updated_inputs() {
    for (const Slot& slot : spec_[Group::inputs]) {
      if (slot.updated) workload_->load(Group::inputs, slot, at(slot));
    }
  }
  /// Lets the harness see whether the pass changed what it should only read.
  void store_operands(bool backward) {
    store(Group::inputs);
    if (!backward) return;
    store(Group::outputs);
    store(Group::out_grads);
  }

  CaseSpec spec_;
  std::unique_ptr<Workload> workload_;
  char* memory_;
};

Reply answer(const Provider& provider, Mapping& mapping, std::unique_ptr<Session>& session,
             const std::string& message) {
  try {
    const Request request = decode_request(message);
    if (request.kind == Request::Kind::prepare || request.kind == Request::Kind::release) {
      session.reset();
      if (request.kind == Request::Kind::prepare)
        session = std::make_unique<Session>(provider, request.spec, mapping);
      return {};
    }
    if (!session) throw std::runtime_error("no case is prepared");
    if (request.kind == Request::Kind::evaluate)
      return session->evaluate(request.backward, request.seed);
    return session->measure(request.backward, request.sampling);
  } catch (const Refusal& refusal) {
    return {refusal.status(), refusal.what()};
  } catch (const std::bad_alloc&) {
    return {Reply::Status::out_of_memory, "the worker ran out of memory"};
  } catch (const std::exception& error) {
    return {Reply::Status::error, error.what()};
  }
}

}  // namespace

double Workload::elapsed_ns(const std::function<void()>& calls) { return wall_ns(calls); }

int serve(const Provider& provider) {
  struct stat status {};
  if (fstat(kSocketDescriptor, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    std::fputs("opperf: a worker is started by the harness, not by hand\n", stderr);
    return 2;
  }
  Mapping mapping;
  std::unique_ptr<Session> session;
  Inbox inbox;
  while (inbox.read_from(kSocketDescriptor)) {
    while (const std::optional<std::string> message = inbox.take_message()) {
      if (!send_message(kSocketDescriptor, encode(answer(provider, mapping, session, *message))))
        return 0;
    }
  }
  return 0;
}

}  // namespace opperf::worker
