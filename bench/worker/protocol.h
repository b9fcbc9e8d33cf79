// What the harness and a worker say to each other.
//
// A worker inherits a socket and a shared memory file. Each message is a 32-bit length and that
// much JSON. The harness sends requests, and the worker answers each with one reply. Tensors lie in
// the shared memory. Nothing here depends on the runtime, so any provider's process can load it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opperf::worker {

/// One opperf drives other builds of itself, so a field may be added only with a default that means
/// what its absence did. A worker refuses the requests of other versions, except `describe`.
inline constexpr int kProtocolVersion = 2;
inline constexpr int kSocketDescriptor = 3;
inline constexpr int kMemoryDescriptor = 4;

enum class Group : uint8_t { inputs, outputs, out_grads, in_grads };
inline constexpr std::array kGroups = {Group::inputs, Group::outputs, Group::out_grads,
                                       Group::in_grads};

/// A compact, row-major tensor in the shared memory.
struct Slot {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype;
  int64_t offset = 0;  ///< a multiple of 64
  int64_t bytes = 0;
  size_t position = 0;   ///< among the operator's inputs or outputs
  bool updated = false;  ///< an input that the forward pass writes
  /// The provider's own tensor may be `csr` or `row_sparse`. It then stores what is not zero here.
  std::string storage = "default";
};

/// A parameter in its canonical spelling.
struct Parameter {
  std::string name;
  std::string type;  ///< as `opperf describe` shows it, such as `int or None`
  std::string value;
};

struct CaseSpec {
  std::string op;
  std::vector<std::pair<std::string, std::string>> params;
  std::string ctx;
  /// Time the whole call as a user makes it, not only the planned kernel.
  bool whole_call = false;
  /// Empty the caches before each timed call.
  bool cold = false;
  int threads = 0;
  /// By `Group`. Only inputs that have a gradient have a slot among the input gradients.
  std::array<std::vector<Slot>, kGroups.size()> slots;
  /// `params` and the defaults of the rest, for a provider that cannot ask the registry.
  std::vector<Parameter> all_params;

  bool is_on_gpu() const { return ctx.starts_with("gpu"); }
  std::vector<Slot>& operator[](Group group) { return slots.at(static_cast<size_t>(group)); }
  const std::vector<Slot>& operator[](Group group) const {
    return slots.at(static_cast<size_t>(group));
  }
};

/// How long to time a pass; docs/timing.md explains the rules.
struct Sampling {
  int64_t warmup_calls = 0;
  double warmup_seconds = 0.01;
  int64_t samples = 0;  ///< a fixed number, or 0 to stop adaptively
  double least_seconds = 0.03;
  double most_seconds = 0.15;
  double precision = 0.01;  ///< the interval's half-width to aim for, as a share of the median
};

/// One side's short turn in a paired comparison; docs/gate.md explains the rules.
struct Turn {
  double seconds = 0;
  int64_t least_samples = 1;
  bool warms_up = true;
};

struct Request {
  enum class Kind : uint8_t {
    /// Drops the current case and sets up `spec`.
    prepare,
    /// Loads the pass's operands and its results' initial bytes, runs it once, and stores all of
    /// them.
    /// The backward pass uses the inputs and outputs that the last forward pass left.
    evaluate,
    /// Loads the pass's operands, times it, and stores the operands back.
    measure,
    /// Drops the current case and its memory.
    release,
    /// Asks for the provider's `Description`.
    describe,
    /// As `evaluate`, but it stores nothing, and readies the pass for turns.
    ready,
    /// Times the pass that was readied last.
    turn,
  };

  Kind kind = Kind::release;
  bool backward = false;
  CaseSpec spec;
  Sampling sampling;
  Turn turn;
  int version = kProtocolVersion;
  /// Of the random numbers that an `evaluate` draws, or of the `HeapScatter` for a `prepare`.
  uint64_t seed = 0;
};

struct Description {
  /// Versions, by name, of whatever decides the speed.
  std::map<std::string, std::string> libraries;
  std::vector<std::string> operators;
  /// The operators that the provider declares itself, as docs/plugins.md describes; or empty.
  std::string declarations;
  double call_overhead_ns = -1;  ///< -1 if it is not known
};

/// A part of an evaluation that makes many calls.
struct Span {
  static constexpr int64_t kWhole = -1;    ///< a whole pass
  static constexpr int64_t kBetween = -2;  ///< a kernel that belongs to no call

  int64_t call = kWhole;
  bool backward = false;
  std::string name;
  std::string impl;
  double start_ns = 0;
  double duration_ns = 0;
};

/// How a pass was timed on a GPU; docs/gpu.md explains these. A figure of 0 is not known.
struct GpuNotes {
  std::string timer;  ///< held, unheld or wall; empty if there are no notes
  double launch_ns = 0;
  int64_t discarded_samples = 0;
  double clock_mhz = 0;
  double memory_mhz = 0;
  bool knows_throttling = false;
  std::vector<std::string> throttled_by;
};

struct Reply {
  enum class Status : uint8_t { ok, unsupported, out_of_memory, error, wrong };

  Status status = Status::ok;
  std::string reason;
  // From `evaluate`:
  std::string impl;
  double call_ns = 0;
  int64_t workspace_bytes = -1;  ///< -1 if the provider cannot tell
  /// By `Group`, the elements that each sparse slot's tensor stores, and -1 for the other slots.
  std::array<std::vector<int64_t>, kGroups.size()> stored_elements;
  // From `measure` and `turn`:
  std::vector<double> samples_ns;  ///< each is a batch's time per call
  int64_t calls_per_sample = 0;
  /// The share of the sampling time that threads waited for a CPU, or -1 if the system does not
  /// tell.
  double waiting_share = -1;
  Description description;  ///< from `describe`
  std::vector<Span> spans;  ///< from the `evaluate` of a graph
  double tuning_ns = 0;     ///< the part of `call_ns` that went into trying out algorithms
  double amount = 0;        ///< from the `evaluate` of a GPU's probe: its bytes or operations
  GpuNotes gpu;             ///< from `measure`
};

std::string encode(const Request& request);
std::string encode(const Reply& reply);
/// These throw std::runtime_error for a message that is malformed or of another version.
Request decode_request(std::string_view message);
Reply decode_reply(std::string_view message);

/// Returns false if the other side is gone.
bool send_message(int socket, std::string_view message);

/// Collects a message as its bytes arrive.
class Inbox {
 public:
  /// Reads once from the socket. Returns false at its end.
  bool read_from(int socket);
  std::optional<std::string> take_message();

 private:
  std::string bytes_;
};

}  // namespace opperf::worker
