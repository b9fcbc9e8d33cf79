#include "bench/worker/peer.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <utility>

#include "bench/worker/provider.h"
#include "bench/worker/sampler.h"

namespace opperf::worker {
namespace {

std::string& said() {
  static std::string text;
  return text;
}

/// Returns what the callback said.
std::string checked(int status) {
  std::string text = std::exchange(said(), {});
  if (status != 0) throw Refusal(static_cast<Reply::Status>(status), text);
  return text;
}

template <class Function>
Function* from_python(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) throw std::runtime_error(std::string("the interpreter has no ") + name);
  return reinterpret_cast<Function*>(address);
}

/// A few functions of CPython's stable ABI, from the interpreter that has loaded this library.
struct Python {
  using Error = void(void** type, void** value, void** traceback);

  void* (*call)(void*) = from_python<void*(void*)>("PyObject_CallNoArgs");
  void (*drop)(void*) = from_python<void(void*)>("Py_DecRef");
  Error* fetch = from_python<Error>("PyErr_Fetch");
  Error* normalise = from_python<Error>("PyErr_NormalizeException");
  int (*set_traceback)(void*, void*) = from_python<int(void*, void*)>("PyException_SetTraceback");
};

class PeerGpuTimer : public GpuTimer {
 public:
  explicit PeerGpuTimer(const OpperfPeer& peer) : peer_(peer) {}

  GpuSpan time(const std::function<void()>& calls, double hold_ns) override {
    checked(peer_.gpu_start(hold_ns));
    const double launch_ns = wall_ns(calls);
    std::array<double, 2> span{};
    checked(peer_.gpu_stop(span.data()));
    return {span[0], launch_ns, hold_ns > 0 && span[1] != 0};
  }
  void synchronize() override { checked(peer_.gpu_synchronize()); }
  void empty_cache() override { checked(peer_.gpu_empty_cache()); }

 private:
  const OpperfPeer& peer_;
};

class PeerWorkload : public Workload {
 public:
  PeerWorkload(const OpperfPeer& peer, const CaseSpec& spec, int set)
      : peer_(peer), set_(set), is_on_gpu_(spec.is_on_gpu()), gpu_timer_(peer) {
    const Request request{.kind = Request::Kind::prepare, .spec = spec};
    may_remember_forward_ = checked(peer_.prepare(set_, encode(request).c_str())) == "remembers";
  }
  PeerWorkload(const PeerWorkload&) = delete;
  PeerWorkload& operator=(const PeerWorkload&) = delete;
  ~PeerWorkload() override {
    python_.drop(results_);
    peer_.release(set_);
  }

  void load(Group group, const Slot& slot, const void* bytes) override {
    known_.erase(&slot);
    checked(peer_.load(set_, static_cast<int>(group), position(slot), bytes));
  }

  void store(Group group, const Slot& slot, void* bytes) override {
    collect();
    checked(peer_.store(set_, static_cast<int>(group), position(slot), bytes));
  }

  // Asking costs microseconds, so what cannot change is asked once.
  std::span<std::byte> memory(Group group, const Slot& slot) override {
    if (const auto known = known_.find(&slot); known != known_.end()) return known->second;
    const bool has_run = is_recorded(group, slot) && collect();
    std::array<int64_t, 2> span{};
    checked(peer_.memory(set_, static_cast<int>(group), position(slot), span.data()));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives addresses as numbers
    const std::span values(reinterpret_cast<std::byte*>(span[0]), static_cast<size_t>(span[1]));
    if (!is_recorded(group, slot) || (has_run && values.empty())) known_[&slot] = values;
    return values;
  }

  int64_t stored_elements(Group group, const Slot& slot) override {
    int64_t count = 0;
    checked(peer_.stored_elements(set_, static_cast<int>(group), position(slot), &count));
    return count;
  }

  void reseed(uint64_t seed) override { checked(peer_.reseed(set_, seed)); }

  Evaluation evaluate(bool backward) override {
    is_uncollected_ = has_called_ = false;
    Evaluation evaluation;
    const std::string text = checked(peer_.evaluate(set_, backward, &evaluation.compile_ns));
    evaluation.impl = text.substr(0, text.find('\n'));
    evaluation.note = text.substr(std::min(text.size(), evaluation.impl.size() + 1));
    return evaluation;
  }

  void begin_timing(bool backward) override {
    is_uncollected_ = has_called_ = false;
    checked(peer_.begin_timing(set_, backward));
  }

  void arm(bool backward, bool runs_forward) override {
    is_uncollected_ = has_called_ = false;
    checked(peer_.arm(set_, backward, runs_forward, &call_));
  }

  // The earlier results go first, as in a loop that drops each at once.
  void call(bool /*backward*/) override {
    python_.drop(std::exchange(results_, nullptr));
    results_ = python_.call(call_);
    if (results_ == nullptr) pass_on_exception();
    is_uncollected_ = has_called_ = true;
  }

  bool may_remember_forward() const override { return may_remember_forward_; }
  GpuTimer* gpu_timer() override { return is_on_gpu_ ? &gpu_timer_ : nullptr; }

 private:
  static int64_t position(const Slot& slot) { return static_cast<int64_t>(slot.position); }

  /// Returns whether the tensors are those of a timed call.
  bool collect() {
    if (std::exchange(is_uncollected_, false)) checked(peer_.collect(set_, results_));
    return has_called_;
  }

  void pass_on_exception() const {
    void* type = nullptr;
    void* value = nullptr;
    void* traceback = nullptr;
    python_.fetch(&type, &value, &traceback);
    python_.normalise(&type, &value, &traceback);
    if (traceback != nullptr) python_.set_traceback(value, traceback);
    const int status = peer_.raised(value);
    for (void* object : {type, value, traceback}) python_.drop(object);
    checked(status);
  }

  const OpperfPeer& peer_;
  const Python python_;
  int set_;
  bool is_on_gpu_;
  bool may_remember_forward_ = false;
  PeerGpuTimer gpu_timer_;
  std::map<const Slot*, std::span<std::byte>> known_;
  void* call_ = nullptr;
  void* results_ = nullptr;
  bool has_called_ = false;
  bool is_uncollected_ = false;
};

}  // namespace
}  // namespace opperf::worker

int opperf_peer_serve(const OpperfPeer* peer, int64_t size) {
  using namespace opperf::worker;
  if (size != sizeof(OpperfPeer)) {
    std::fputs("the provider's code and libopperf_worker.so are of different versions\n", stderr);
    return 2;
  }
  int sets = 0;
  return serve(
      {[peer] { return decode_reply(checked(peer->describe())).description; },
       [&](const CaseSpec& spec) { return std::make_unique<PeerWorkload>(*peer, spec, sets++); },
       {},
       [peer](const std::string& question) { return checked(peer->survey(question.c_str())); }});
}

void opperf_peer_say(const char* text) { opperf::worker::said() = text; }
