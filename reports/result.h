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

namespace opperf::reports {

enum class Status : uint8_t {
  ok,
  not_differentiable,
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
  /// Whether threads spent much of the time waiting for a CPU, if that is known.
  std::optional<bool> disturbed;
};

struct Memory {
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t workspace_bytes = 0;
  int64_t peak_bytes = 0;
};

struct PassResult {
  Status status = Status::ok;
  std::optional<std::string> reason;
  std::optional<std::string> check;  ///< passed, failed or off
  std::optional<std::string> check_kind;
  std::optional<std::string> impl;
  std::optional<Timing> timing;  ///< only with `Status::ok`
  std::optional<int64_t> bytes;
  std::optional<double> flops;
  std::optional<Memory> memory;
};

struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype;
  std::optional<std::string> storage;  ///< unless it is dense
  std::optional<double> density;       ///< if the case states one
};

struct CaseResult {
  std::string id;
  std::string op;
  std::string category;
  std::string provider;
  std::string ctx;
  std::string dtype;
  int threads = 0;
  std::string cache = "warm";
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<std::pair<std::string, std::string>> params;
  /// The suite made the case tiny, to show what a call costs. Older results do not say.
  std::optional<bool> overhead;
  PassResult forward;
  PassResult backward;

  bool has_fault() const { return is_fault(forward.status) || is_fault(backward.status); }
  /// Equal for results of the same measurement.
  std::string key() const;
  /// The part of the id between its parentheses.
  std::string_view arguments() const;
};

using TextMap = std::map<std::string, std::string>;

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

struct Run {
  std::string command;  ///< run or verify
  bool complete = false;
  std::string started;
  std::optional<std::string> label;
  std::optional<std::string> commit;
  Environment environment;
  TextMap settings;                  ///< what decides how cases are measured and checked
  std::vector<std::string> pending;  ///< the keys of the cases that are still to run
  std::vector<CaseResult> results;
};

/// Such as `12 cases: 11 ok, 1 wrong`. A case counts under its worst status.
std::string summarise(const std::vector<CaseResult>& results);
/// One line for each reason that a case gives, starting with its status.
std::vector<std::string> remarks(const CaseResult& result);

}  // namespace opperf::reports
