#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "bench/worker/heap_scatter.h"
#include "bench/worker/session.h"

namespace opperf::worker {
namespace {

/// The start of the shared memory. Mapping pages is slow, so it serves one case after another.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { unmap(); }

  /// Returns an address from which all of the slots can be reached.
  std::byte* cover(const CaseSpec& spec) {
    struct stat status {};
    if (fstat(kMemoryDescriptor, &status) != 0)
      throw std::runtime_error("there is no shared memory");
    int64_t end = 1;
    for (const Group group : kGroups) {
      for (const Slot& slot : spec[group]) {
        const int64_t last_draw = slot.offset + (slot.variation.draws - 1) * slot.pitch();
        const int64_t last_record = slot.record_offset + (spec.records - 1) * spec.record_bytes;
        for (const int64_t start : {last_draw, is_recorded(group, slot) ? last_record : 0}) {
          if (start < 0 || slot.bytes < 0 || slot.bytes > status.st_size - start)
            throw std::runtime_error(slot.name + " lies outside the shared memory");
          end = std::max(end, start + slot.bytes);
        }
      }
    }
    if (end > size_) {
      unmap();
      data_ = mmap(nullptr, end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                   kMemoryDescriptor, 0);
      if (data_ == MAP_FAILED) throw std::bad_alloc();
      size_ = end;
    }
    return static_cast<std::byte*>(data_);
  }

 private:
  void unmap() {
    if (size_ > 0) munmap(data_, size_);
    size_ = 0;
  }

  void* data_ = nullptr;
  int64_t size_ = 0;
};

Reply answer(const Provider& provider, Mapping& mapping, std::unique_ptr<Session>& session,
             const std::string& message, bool& retires) {
  try {
    const Request request = decode_request(message);
    if (request.kind == Request::Kind::describe) {
      Reply reply{.description = provider.describe()};
      reply.description.version = kProtocolVersion;
      return reply;
    }
    retires = request.kind == Request::Kind::retire;
    if (retires) return {};
    if (request.kind == Request::Kind::survey && provider.survey)
      return {.answer = provider.survey(request.question)};
    if (request.kind == Request::Kind::step && provider.step)
      return {.step = provider.step(request.graph)};
    if (request.kind == Request::Kind::prepare || request.kind == Request::Kind::release) {
      session.reset();
      static std::optional<HeapScatter> scatter;
      scatter.emplace(request.seed);
      if (request.kind == Request::Kind::prepare)
        session = std::make_unique<Session>(provider, request.spec, mapping.cover(request.spec));
      return {};
    }
    if (!session) throw std::runtime_error("no case is prepared");
    if (request.kind == Request::Kind::evaluate)
      return session->evaluate(request.backward, request.seed);
    if (request.kind == Request::Kind::ready) return session->ready(request);
    if (request.kind == Request::Kind::finish) return session->finish();
    if (request.kind == Request::Kind::turn) return session->take_turn(request.turn);
    if (request.kind == Request::Kind::measure) return session->measure(request);
    throw std::runtime_error("the worker does not know that request");
  } catch (const Refusal& refusal) {
    return {refusal.status(), refusal.what()};
  } catch (const std::bad_alloc&) {
    return {Reply::Status::out_of_memory, "the worker ran out of memory"};
  } catch (const std::exception& error) {
    return {Reply::Status::error, error.what()};
  }
}

}  // namespace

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
      bool retires = false;
      Reply reply = answer(provider, mapping, session, *message, retires);
      reply.process = getpid();
      if (!send_message(kSocketDescriptor, encode(reply))) return 0;
      if (retires) _exit(kExitToBeReplaced);
    }
  }
  return 0;
}

}  // namespace opperf::worker
