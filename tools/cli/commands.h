// The subcommands. Each returns the exit code, and throws for bad input.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bench/history/recipe.h"
#include "reports/exit_code.h"

namespace opperf::tools {

/// What names operators, as it was typed.
struct SelectionArguments {
  std::vector<std::string> names;
  std::vector<std::string> categories;
  std::vector<std::string> excluded;
  std::vector<std::string> skip_prefixes;
};

struct OutputArguments {
  std::string format;
  std::string path;
  bool force = false;
};

/// What turns ratios into an exit code.
struct PolicyArguments {
  std::string policy = "default";
  std::optional<std::string> threshold;
  std::optional<std::string> on_inconclusive;
};

/// The options of `run`, `verify` and `gate`, as they were typed.
struct RunArguments {
  bool verify = false;
  SelectionArguments selection;
  std::string suite = "standard";
  std::string int64_tensor = "off";
  std::vector<std::string> assignments;
  std::vector<std::string> problems;
  std::string python = "python3";
  std::string workloads;
  std::optional<std::string> shrink;
  std::string ctx = "cpu";
  std::vector<std::string> dtypes;
  std::vector<std::string> threads;
  std::vector<std::string> providers;
  std::string profiler = "native";
  std::optional<std::string> warmup;
  std::optional<std::string> runs;
  std::string check = "auto";
  std::optional<std::string> rtol;
  std::optional<std::string> atol;
  std::string seed = "0";
  std::optional<std::string> timeout;
  std::vector<std::string> caches;
  std::optional<std::string> pass;
  OutputArguments output;
  std::optional<std::string> label;
  std::optional<std::string> shard;
  bool resume = false;
  bool dry_run = false;
};

struct GateArguments {
  RunArguments run;
  PolicyArguments policy;
  std::string baseline;
  std::string candidate;
  std::vector<std::string> baseline_variables;
  std::vector<std::string> candidate_variables;
  std::string baseline_revision;
  bench::Recipe recipe;
};

struct ExplainArguments {
  GateArguments gate;
  std::vector<std::string> events;
  std::string under;
};

struct BisectArguments {
  GateArguments gate;
  std::string good;
  std::string bad;
};

struct ProfileArguments {
  std::string model;
  RunArguments run;
  std::string suite_path;
  std::string trace_path;
};

struct CompareArguments {
  std::string old_path;
  std::string new_path;
  PolicyArguments policy;
  OutputArguments output;
  bool across_machines = false;
};

/// Of `report` and `merge`.
struct ReportArguments {
  std::vector<std::string> paths;
  OutputArguments output;
};

struct MachineArguments {
  std::string ctx = "cpu";
  std::vector<std::string> threads;
  bool refresh = false;
  bool json = false;
};

struct NewPluginArguments {
  std::string name;
  bool cuda = false;
  bool declare = false;
  bool header = false;
};

struct ListArguments {
  SelectionArguments selection;
  bool all = false;
  bool json = false;
};

int run_command(const RunArguments& arguments);
int gate_command(const GateArguments& arguments);
int explain_command(const ExplainArguments& arguments);
int bisect_command(const BisectArguments& arguments);
int profile_command(const ProfileArguments& arguments);
int compare_command(const CompareArguments& arguments);
int report_command(const ReportArguments& arguments);
int merge_command(const ReportArguments& arguments);
int compat_command(RunArguments arguments);
int machine_command(const MachineArguments& arguments);
int new_plugin_command(const NewPluginArguments& arguments);
int list_command(const ListArguments& arguments);
int describe_command(const std::string& name, const std::string& suite);
int document_command(const std::string& folder);

/// Runs a command, and says what it throws.
int exit_code_after(const std::function<int()>& command);
/// Parses the command line and runs it; the whole of `main`.
int run_command_line(int argc, char** argv);

}  // namespace opperf::tools
