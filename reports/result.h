// What a run found. docs/results.md describes the stored form.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reports/causes.h"

namespace opperf::reports {

enum class Status : uint8_t {
  ok,
  not_differentiable,
  not_asked,
  unsupported,
  skipped,
  wrong,
  crashed,
  timeout,
  error
};

std::string_view name_of(Status status);
std::optional<Status> status_named(std::string_view name);
/// Whether this status makes the run exit with 3.
bool is_fault(Status status);
/// Whether there was no such pass to run.
inline bool is_absent(Status status) {
  return status == Status::not_differentiable || status == Status::not_asked;
}

/// How a pass was timed on a GPU.
struct GpuTimes {
  std::string timer;                ///< held, unheld or wall
  std::optional<double> launch_ns;  ///< the host's, per call
  double tuning_ns = 0;             ///< a part of the first call
  int64_t discarded_samples = 0;
  std::optional<double> clock_mhz;
  std::optional<double> memory_mhz;
  std::optional<std::vector<std::string>> throttled_by;
};

/// Times per call.
struct Timing {
  int64_t samples = 0;
  int64_t calls_per_sample = 0;
  double median_ns = 0;
  /// The 95% interval of the median, if there are enough samples for one.
  std::optional<std::array<double, 2>> ci_ns;
  double mean_ns = 0;
  double min_ns = 0;
  double p90_ns = 0;
  double p99_ns = 0;
  double first_call_ns = 0;
  std::optional<double> compile_ns;  ///< a part of the first call, if the side tells
  /// Whether threads spent much of the time waiting for a CPU, if that is known.
  std::optional<bool> disturbed;
  std::optional<GpuTimes> gpu;
  /// The sets of operands that the calls went through, the threads that renewed them, and what
  /// those read before a call.
  std::optional<int64_t> operand_sets;
  std::optional<std::string> renewed_by;
  std::optional<std::string> warming;
};

struct Memory {
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t workspace_bytes = 0;
  int64_t peak_bytes = 0;
};

using TextMap = std::map<std::string, std::string>;

struct PassResult {
  Status status = Status::ok;
  std::optional<std::string> reason;
  std::optional<std::string> check;  ///< passed, failed or off
  std::optional<std::string> check_kind;
  std::optional<double> error_eps;    ///< the largest, in units of the dtype's epsilon
  std::optional<bool> less_accurate;  ///< than opperf's own kernels may be, though sound
  TextMap conventions;                ///< an example of each that differs from the reference's
  std::optional<std::string> impl;
  std::optional<Timing> timing;  ///< only with `Status::ok`
  std::optional<int64_t> bytes;
  std::optional<double> flops;
  std::optional<Memory> memory;
  std::optional<std::string> bound;    ///< memory, compute or overhead
  std::optional<std::string> ceiling;  ///< the one that binds: a memory level or a dtype
  std::optional<double> of_ceiling;    ///< never clipped
  std::optional<bool> above_ceiling;
};

struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype;
  std::optional<std::string> storage;           ///< unless it is dense
  std::optional<double> density;                ///< if the case states one
  std::optional<std::vector<int64_t>> strides;  ///< unless the side's tensor was compact
  std::optional<bool> cold;                     ///< it alone came from main memory
};

struct CaseResult {
  std::string id;
  std::string op;
  std::string category;
  std::string provider;
  /// In a gate or comparison, whose sides may have one provider: baseline or candidate.
  std::optional<std::string> side;
  std::string ctx;
  std::string dtype;
  int threads = 0;
  std::string cache = "warm";
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<std::pair<std::string, std::string>> params;
  /// The suite made the case tiny, to show what a call costs. Older results do not say.
  std::optional<bool> overhead;
  std::optional<int64_t> count;           ///< how often a model makes this call, if the suite says
  std::optional<int64_t> backward_count;  ///< how many of those calls have a backward pass
  /// The file of a user's problem. `params` are then its sizes.
  std::optional<std::string> problem;
  std::optional<std::string> shrunk_from;  ///< its own sizes, such as `N=4096`, if they were cut
  std::optional<bool> degenerate;          ///< its output hardly depends on its inputs
  std::vector<std::string> notes;          ///< what else a reader of the figures should know
  PassResult forward;
  PassResult backward;

  bool has_fault() const { return is_fault(forward.status) || is_fault(backward.status); }
  /// Equal for results of the same measurement.
  std::string key() const;
  /// The part of the id between its parentheses.
  std::string_view arguments() const;
};

struct Environment {
  std::string opperf;
  std::string cpu;
  int cpus = 0;
  int threads = 0;
  int64_t memory_bytes = 0;
  std::optional<std::string> gpu;
  std::string os;
  std::string compiler;
  TextMap libraries;
  TextMap variables;  ///< those that can change what a kernel does
};

/// The best rate on a working set of that size.
struct SizedRate {
  int64_t bytes = 0;
  double gb_per_s = 0;
};

struct MemoryLevel {
  std::string name;                       ///< L1, L2, L3 or memory
  std::optional<int64_t> capacity_bytes;  ///< over all the threads; none for main memory
  double gb_per_s = 0;
  std::vector<SizedRate> by_size;  ///< within this level, the smallest first
};

/// The best rates that the machine reached with that many threads.
struct Ceilings {
  std::string ctx;
  int threads = 0;
  std::string measured;                       ///< when
  std::vector<MemoryLevel> memory;            ///< the smallest first
  std::map<std::string, double> gflop_per_s;  ///< by dtype
  double call_ns = 0;                         ///< of a call that does no work
};

/// Whose kernels ran.
struct Side {
  std::string provider;
  std::optional<std::string> role;  ///< as `CaseResult::side`
  TextMap libraries;                ///< versions, as the side's own process reports them
  TextMap variables;                ///< those given for this side alone
  std::optional<double> call_overhead_ns;
  std::optional<std::string> content;  ///< a hash of the files that hold its kernels
  /// Of a side that comes from a stored result.
  std::optional<Environment> environment;
  std::optional<std::string> source;  ///< the side as it was typed, if `provider` is a label
};

/// `added` is stored as `new`.
enum class Verdict : uint8_t {
  regressed,
  improved,
  unchanged,
  inconclusive,
  missing,
  added,
  uncompared
};

std::string_view name_of(Verdict verdict);
std::optional<Verdict> verdict_named(std::string_view name);

/// One side's part in a comparison.
struct Contestant {
  std::string provider;
  std::optional<Status> status;  ///< none if the side has no such case
  std::optional<double> median_ns;
  std::optional<std::string> impl;
  std::optional<std::string> check;  ///< as `check_text` gives it
  std::optional<double> error_eps;

  bool is_faulty() const { return is_fault(status.value_or(Status::ok)); }
};

/// One pass of one case, on two sides.
struct Comparison {
  std::string id;
  std::string pass;  ///< forward or backward
  std::string op;
  std::string category;
  std::string ctx;
  int threads = 0;
  std::string cache = "warm";
  Contestant baseline;
  Contestant candidate;
  std::optional<double> ratio;  ///< the candidate's time over the baseline's
  std::optional<std::array<double, 2>> ci;
  /// `missing` says that the candidate gave no time, `added` that the baseline lacks the pass, and
  /// `uncompared` that there is no ratio for any other cause.
  Verdict verdict = Verdict::inconclusive;
  std::optional<double> threshold_percent;
  /// Of an inconclusive case: the smallest slowdown that so much noise would let through.
  std::optional<double> detectable_percent;
  std::optional<int64_t> pairs;  ///< of processes, behind the ratio
  std::optional<bool> disturbed;
  std::optional<std::string> reason;     ///< for a verdict that the figures do not explain
  std::optional<std::string> waiver;     ///< the policy's reason for not counting it
  std::optional<std::string> reproduce;  ///< a shell command
  /// How the candidate's results, though not wrong, fall behind the baseline's.
  std::optional<std::string> objection;
  std::optional<std::string> explain;  ///< a shell command
  /// Of each pair of processes, in order. The last `pairs` of them are behind the ratio.
  std::optional<std::vector<double>> pair_ratios;

  /// Both sides are wrong, but they agree, and so were compared all the same.
  bool misses_alike() const { return ratio && baseline.is_faulty(); }
  bool has_fault() const { return candidate.is_faulty() && !misses_alike(); }
};

/// What one pair of processes says about one pass. Only a journal holds these.
struct Bout {
  std::string key;  ///< of the candidate's result
  bool backward = false;
  double log_ratio = 0;  ///< of the candidate's time to the baseline's
  /// Of the turns' time, that which threads waited for a CPU; -1 if the system does not tell.
  double waiting_share = -1;
};

/// What a gate or a comparison comes to.
struct Decision {
  int exit_code = 0;
  std::string summary;  ///< one line, such as `failed: 2 regressed`
  std::vector<std::string> warnings;
};

/// A node of a model, or all the calls of one case or one operator.
struct ProfileRow {
  std::string name;
  std::optional<std::string> op;
  std::optional<std::string> id;  ///< of a node's case
  int64_t calls = 0;
  std::optional<double> forward_ns;
  std::optional<double> backward_ns;
  std::optional<double> share;  ///< of all nodes' time
  std::optional<double> of_ceiling;
  std::optional<std::string> bound;
  std::optional<int64_t> peak_bytes;
  std::optional<double> recorded_ns;  ///< as a trace has it
  std::optional<std::string> reason;
  /// The shares of all nodes' time that would go if it ran at the ceiling, or on the fastest side.
  std::optional<double> ceiling_gain;
  std::optional<double> fastest_gain;
  std::optional<std::string> fastest;

  double total_ns() const { return forward_ns.value_or(0) + backward_ns.value_or(0); }
};

/// Where a model's time goes; docs/profile.md describes the stored form.
struct Profile {
  std::string model;
  std::string format;
  int64_t calls = 0;
  int64_t mapped_calls = 0;
  int64_t views = 0;
  std::optional<double> forward_ns;  ///< of all nodes
  std::optional<double> backward_ns;
  std::optional<double> recorded_ns;
  // Of a graph that ran as a whole:
  std::optional<double> whole_forward_ns;
  std::optional<double> whole_backward_ns;
  std::optional<double> between_ns;
  std::optional<int64_t> peak_bytes;

  std::optional<std::string> provider;  ///< whose times the rows have
  std::vector<std::string> findings;    ///< what matters most, in sentences
  std::vector<std::string> notes;
  std::vector<ProfileRow> operators;  ///< the costliest first
  std::vector<ProfileRow> unmapped;   ///< by the model's name for the operator
  std::vector<ProfileRow> nodes;      ///< in the model's order
};

struct ShardCase {
  std::string id;
  int64_t position = 0;  ///< in the whole suite
};

/// One part of a suite that was split; docs/clusters.md describes the stored form.
struct Shard {
  int index = 0;
  int count = 0;
  std::string plan;  ///< equal for the parts of one split
  int64_t suite_cases = 0;
  std::vector<ShardCase> cases;
  std::string host;
  std::optional<std::string> resumed_on;      ///< if another host finished it
  std::optional<std::string> policy;          ///< of a gate, as the text of a policy file
  std::optional<double> false_alarm_percent;  ///< its share of the suite's
  /// Those of a gate that its comparisons do not show.
  std::vector<std::string> warnings;
};

/// What a merged run keeps of a shard's own file.
struct MergedShard {
  Shard shard;
  std::string file;
  bool complete = false;
  std::string started;
  Environment environment;
  std::vector<Ceilings> ceilings;
  std::vector<Side> sides;
};

struct Run {
  std::string command;  ///< such as run or gate
  bool complete = false;
  std::string started;
  std::optional<std::string> label;
  std::optional<std::string> commit;
  Environment environment;
  TextMap settings;                  ///< what decides how cases are measured and checked
  std::vector<std::string> pending;  ///< the keys of the cases that are still to run
  std::vector<Ceilings> ceilings;
  std::vector<Side> sides;  ///< the baseline first
  /// How the sides differ, a line each, such as `onednn: 2.6.3 -> 3.13.4`.
  std::vector<std::string> differences;
  std::optional<Decision> decision;
  std::optional<Profile> profile;
  std::vector<CaseResult> results;
  std::vector<Comparison> comparisons;
  std::optional<Shard> shard;
  std::vector<MergedShard> shards;  ///< of a merged run, by index
  std::optional<Explanation> explanation;
  std::optional<Bisection> bisection;
};

/// `passed`, `failed`, `off`, or `sampled` for a check that passed on some rows.
std::optional<std::string> check_text(const PassResult& pass);

/// Such as `12 cases: 11 ok, 1 wrong`. A case counts under its worst status.
std::string summarise(const std::vector<CaseResult>& results);
/// Says so if any side ran a case with strides on compact tensors.
std::optional<std::string> remark_on_strides(const std::vector<CaseResult>& results);
/// One line for each reason that a case gives, starting with its status.
std::vector<std::string> remarks(const CaseResult& result);

}  // namespace opperf::reports
