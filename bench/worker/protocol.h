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
inline constexpr int kProtocolVersion = 3;
inline constexpr int kSocketDescriptor = 3;
inline constexpr int kMemoryDescriptor = 4;
inline constexpr int kExitToBeReplaced = 75;

enum class Group : uint8_t { inputs, outputs, out_grads, in_grads };
inline constexpr std::array kGroups = {Group::inputs, Group::outputs, Group::out_grads,
                                       Group::in_grads};

/// How an operand gets new values for each timed call; `bench/worker/values.h` applies it.
struct Variation {
  /// The bits that may flip, in those elements whose bits lie in either range from `first` to
  /// `last`. No flip takes an element out of both.
  uint64_t bits = 0;
  std::array<uint64_t, 2> first{};
  std::array<uint64_t, 2> last{};
  bool is_all_or_none = false;  ///< of the bits
  bool is_alike = false;        ///< all elements flip the same bits, so equal ones stay equal
  bool rotates = false;         ///< the elements move round, and keep their values
  int64_t row_size = 1;         ///< they do so by multiples of this
  int draws = 1;                ///< so many sets of values lie one after another
};

/// A tensor. In the shared memory it is compact and row-major.
struct Slot {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype;
  int64_t offset = 0;  ///< of an operand's values, which no worker writes; a multiple of 64
  int64_t bytes = 0;
  size_t position = 0;   ///< among the operator's inputs or outputs
  bool updated = false;  ///< an input that the forward pass writes
  /// The provider's own tensor may be `csr` or `row_sparse`. It then stores what is not zero here.
  std::string storage = "default";
  /// Of the provider's own tensor, in elements. None means compact and row-major.
  std::vector<int64_t> strides;
  /// Where a result, or an updated input, is stored in the first record.
  int64_t record_offset = 0;
  bool is_optional = false;  ///< a hidden output, which this provider need not give
  bool is_weight = false;
  Variation variation;

  /// From one draw to the next.
  int64_t pitch() const { return (bytes + 63) / 64 * 64; }
};

inline bool is_result(Group group) { return group == Group::outputs || group == Group::in_grads; }
inline bool is_recorded(Group group, const Slot& slot) { return is_result(group) || slot.updated; }

/// A parameter in its canonical spelling.
struct Parameter {
  std::string name;
  std::string type;  ///< as `opperf describe` shows it, such as `int or None`
  std::string value;
};

struct CaseSpec {
  std::string op;
  std::vector<std::pair<std::string, std::string>> params;
  std::vector<std::string> aliases;  ///< the operator's other names
  std::string ctx;
  /// Time the whole call as a user makes it, not only the planned kernel.
  bool whole_call = false;
  /// Empty the caches before each timed call.
  bool cold = false;
  /// Empty the inner caches, and take the weights from main memory.
  bool as_in_a_model = false;
  int threads = 0;
  /// By `Group`. Only inputs that have a gradient have a slot among the input gradients.
  std::array<std::vector<Slot>, kGroups.size()> slots;
  /// `params` and the defaults of the rest, for a provider that cannot ask the registry.
  std::vector<Parameter> all_params;
  bool is_random = false;
  /// If not, new inputs and a forward pass would only push the backward pass out of the caches.
  bool gradient_needs_forward = true;
  /// Poison the results, and refuse a pass that changes what it should only read.
  bool guards = false;
  /// A record holds the results of one call. So many lie one after another.
  int records = 1;
  int64_t record_bytes = 0;
  /// What the reference gives: `values`, the size of the `terms` behind them, or a `judgement` of
  /// the results that lie in the first record. That of a problem gives `values`, those `rounded` as
  /// it computes them in the case's dtype, or as its outputs the `inputs`, perhaps `with other
  /// weights`. A tested side is told when it is about to get `other weights`.
  std::string quantity = "values";
  /// For the reference: the inputs' dtypes in the case, if their slots are wider.
  std::vector<std::string> case_dtypes;
  /// Of a case from a problem file: what its survey found, which only Python reads.
  std::string problem;
  uint64_t weights_seed = 0;  ///< with which its modules are built

  bool is_warm() const { return !cold && !as_in_a_model; }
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

/// The threads that renew the operands between timed calls.
enum class Crew : uint8_t { caller, openmp, helpers };

/// What each of those threads reads just before a call, to have it in its caches.
enum class Warming : uint8_t { none, own_part, all_parts };

inline constexpr int kMostSets = 17;

/// How the timed calls of a pass get their operands.
struct Pace {
  int sets = 1;  ///< of operands, each for one call between two readings of the clock
  Crew crew = Crew::caller;
  Warming warming = Warming::none;

  bool operator==(const Pace&) const = default;
};

/// Which timed calls are kept for the harness to check.
struct Keeping {
  int first_record = 0;
  int records = 0;
  double below_ns = 1e30;  ///< the fastest calls are kept, if they are faster than this
  bool draws_one = false;  ///< also keep a call that is chosen at random
};

/// A timed call whose results were kept.
struct Witness {
  uint64_t key = 0;  ///< gives its operands, and seeds its random numbers
  int record = 0;
};

/// One side's short turn in a paired comparison; docs/gate.md explains the rules.
struct Turn {
  int64_t settling = 0;  ///< samples that do not count, since the caches are still filling
  int64_t samples = 1;
  double seconds = 0;  ///< it goes on for at least this long
  bool is_observed = false;
  /// With this, profilers are on for the timed calls alone. It is the stem of a `PerfControl`.
  std::string control;
};

/// What happened in the timed calls of a turn. A count of -1 is not known.
struct Observation {
  /// The start and the end of each sample, in nanoseconds of the monotonic clock.
  std::vector<std::array<int64_t, 2>> regions;
  int64_t page_faults = 0;
  int64_t sleeps = 0;
  int64_t allocations = -1;
  int64_t allocated_bytes = -1;
  int64_t copied_bytes = -1;
};

/// A model that is trained as a whole.
struct GraphSpec {
  std::string path;
  std::vector<std::pair<std::string, std::string>> shapes;  ///< of its inputs
  bool forward_only = false;
};

struct Request {
  enum class Kind : uint8_t {
    /// Drops the current case and sets up `spec`.
    prepare,
    /// Runs the pass once on the operands as they were drawn, and stores its results in the first
    /// record. The backward pass uses the inputs and outputs that the last forward pass left.
    evaluate,
    /// Finds the pass's pace, times it, and answers as `finish` does.
    measure,
    /// Drops the current case and its memory.
    release,
    /// Asks for the provider's `Description`.
    describe,
    /// Readies the pass for turns.
    ready,
    /// Times the pass that was readied.
    turn,
    /// Ends the turns, and names the calls that were kept.
    finish,
    /// Makes one training step of `graph`.
    step,
    /// Puts a `question` about a problem file to its reference.
    survey,
    /// Ends the process with `kExitToBeReplaced`, once it has answered.
    retire,
  };

  Kind kind = Kind::release;
  bool backward = false;
  CaseSpec spec;
  Sampling sampling;
  Turn turn;
  Pace pace;  ///< for `ready`; with no sets, the worker finds its own
  Keeping keeping;
  GraphSpec graph;
  int version = kProtocolVersion;
  /// Of the random numbers that an `evaluate` draws, or of the `HeapScatter` for a `prepare`.
  uint64_t seed = 0;
  std::string question;
};

struct Description {
  /// Versions, by name, of whatever decides the speed.
  std::map<std::string, std::string> libraries;
  std::vector<std::string> operators;
  /// The operators that the provider declares itself, as docs/plugins.md describes; or empty.
  std::string declarations;
  double call_overhead_ns = -1;    ///< -1 if it is not known
  std::vector<std::string> files;  ///< those that hold the kernels' own code
  int version = 2;                 ///< of the protocol; later ones say so
};

/// A part of a training step.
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

struct GraphStep {
  std::vector<Span> spans;
  int64_t peak_bytes = 0;
  bool is_finite = true;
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
  double tuning_ns = 0;  ///< the part of `call_ns` that went into trying out algorithms
  double amount = 0;     ///< of a GPU's probe: its bytes or operations
  double compile_ns = 0;
  std::string note;  ///< for the report

  // From `measure` and `turn`:
  std::vector<double> samples_ns;  ///< each is a batch's time per call
  int64_t calls_per_sample = 0;
  /// Of a turn: the samples during which another process was given one of our CPUs.
  std::vector<size_t> preempted;
  Observation observation;  ///< of a turn that is observed

  // From `measure`:
  /// The share of the sampling time that threads waited for a CPU, or -1 if the system does not
  /// tell.
  double waiting_share = -1;
  Pace pace;
  GpuNotes gpu;

  // From `measure` and `finish`:
  std::vector<Witness> witnesses;
  double witnessed_ns = 0;  ///< the time per call of the fastest among them

  Description description;  ///< from `describe`
  GraphStep step;           ///< from `step`
  std::string answer;       ///< from `survey`
  int process = 0;          ///< that which serves, and need not be the one that was started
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
