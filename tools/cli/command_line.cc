// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "bench/machine/interrupt.h"
#include "bench/machine/probes.h"
#include "bench/problem/suite.h"
#include "bench/side/graph_worker.h"
#include "bench/side/providers.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"

namespace opperf::tools {
namespace {

/// An option that may be given several times, with one value each.
CLI::Option* add_repeated(CLI::App& app, const char* name, std::vector<std::string>& values,
                          const char* type, const char* help) {
  return app.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

void add_single(CLI::App& app, const char* name, std::string& value, const char* type,
                const std::string& help) {
  app.add_option(name, value, help)->type_name(type)->capture_default_str();
}

void add_single(CLI::App& app, const char* name, std::optional<std::string>& value,
                const char* type, const char* help) {
  app.add_option_function<std::string>(
         name, [&value](const std::string& text) { value = text; }, help)
      ->type_name(type);
}

void add_selection(CLI::App& app, SelectionArguments& a, const char* help) {
  app.add_option("names", a.names, help)->type_name("NAME|GLOB");
  add_repeated(app, "--category", a.categories, "C", "Keep only this category")->delimiter(',');
  add_repeated(app, "--exclude", a.excluded, "GLOB", "Leave out these operators");
  add_repeated(app, "--skip-prefix", a.skip_prefixes, "P",
               "Replace the filter _backward, _contrib, _ ('' filters nothing)");
}

void add_output(CLI::App& app, OutputArguments& a) {
  add_single(app, "-f,--output-format", a.format, "FORMAT",
             "Such as table, json, md or junit; by default the file's extension decides");
  add_single(app, "-o,--output-file", a.path, "FILE", "Write the results here");
  app.add_flag("--force", a.force, "Replace an existing output file");
}

void add_policy(CLI::App& app, PolicyArguments& a) {
  add_single(app, "--policy", a.policy, "NAME|FILE", "Thresholds, waivers and limits");
  add_single(app, "--threshold", a.threshold, "PERCENT",
             "The slowdown that counts; 5 unless the policy says");
  add_single(app, "--on-inconclusive", a.on_inconclusive, "fail|warn",
             "Whether too many inconclusive cases give exit 4");
}

/// What every command that runs cases takes.
void add_running_options(CLI::App& app, RunArguments& a) {
  app.add_flag("--dry-run", a.dry_run, "List the cases and stop");
  add_single(app, "--ctx", a.ctx, "CTX", "cpu, gpu or gpu(N)");
  add_repeated(app, "--threads", a.threads, "N", "All CPUs unless given; may be repeated")
      ->delimiter(',');
  add_single(app, "--pass", a.pass, "PASS",
             "forward, backward or both; for a model, those that it ran unless given");
  if (!a.verify) {
    add_repeated(
        app, "--cache", a.caches, "STATE",
        "warm, cold (emptied before each call) or model (as in a large model); may be repeated")
        ->delimiter(',');
    add_single(app, "-w,--warmup", a.warmup, "N", "Warm up with at least this many calls");
    add_single(app, "-r,--runs", a.runs, "N",
               "Take this many samples; without it, stopping is adaptive");
    add_single(app, "-p,--profiler", a.profiler, "KIND",
               "native times the kernel; python or wall, the whole call");
  }
  add_single(app, "--check", a.check, "MODE", "auto, full, sampled or off");
  add_single(app, "--rtol", a.rtol, "X", "Relative tolerance, in place of the scaled one");
  add_single(app, "--atol", a.atol, "X", "Absolute tolerance, in place of the scaled one");
  add_single(app, "--seed", a.seed, "N", "Seed of the inputs");
  add_single(app, "--timeout", a.timeout, "SECONDS",
             "Limit for each case, not counting its checks; 60 unless the suite says, and 300 for "
             "a problem");
  add_output(app, a.output);
  app.add_flag("--resume", a.resume, "Go on with an interrupted run");
  add_single(app, "--label", a.label, "TEXT", "Stored with the results");
}

/// What `run`, `verify` and `gate` share.
void add_case_options(CLI::App& app, RunArguments& a) {
  add_selection(app, a.selection, "Operators or case ids; none means every public operator");
  add_single(app, "--suite", a.suite, "NAME|FILE",
             join(bench::built_in_suites(), ", ") +
                 ", or a JSON file; with :odd[=SEED] after it, at random odd sizes");
  add_single(app, "--int64-tensor", a.int64_tensor, "on|off", "on means --suite large");
  add_repeated(app, "--set", a.assignments, "KEY=VALUE",
               "A shape (data=64x128), real values (data=x.npy), a parameter or a problem's size; "
               "repeat to sweep");
  add_repeated(app, "--problem", a.problems, "FILE",
               "A problem of your own, or a folder of them, in place of operators");
  add_single(app, "--python", a.python, "PYTHON", "The interpreter that runs problems");
  add_single(app, "--workloads", a.workloads, "FILE", "The sizes of a definition, as JSON lines");
  add_single(app, "--shrink", a.shrink, "MIB",
             "Halve a problem's sizes until its tensors fit in this");
  add_repeated(app, "--dtype", a.dtypes, "DTYPE", "float32 unless given; may be repeated")
      ->delimiter(',');
  add_single(app, "--shard", a.shard, "I/N|off",
             "Run part I of N, from 0; a Slurm job array's task does so by itself");
  add_running_options(app, a);
}

constexpr const char* kSides =
    "[LABEL=] and native, torch, torch-compile, onnxruntime, jax, mxnet or FILE.py[:FUNCTION], "
    "each but the first with [:PYTHON]; tvm:LIBRARY, a plug-in or "
    "an opperf; for a problem also reference, a solution or a folder of answers";

// Each of these declares a subcommand's options, and returns what runs it once they are parsed.
using Action = std::function<int()>;

Action declare_run(CLI::App& app, bool verify) {
  const auto a = std::make_shared<RunArguments>(RunArguments{.verify = verify});
  add_case_options(app, *a);
  add_repeated(app, "--provider", a->providers, "SIDE", kSides);
  return [a] { return run_command(*a); };
}

void add_sides(CLI::App& app, GateArguments& a) {
  add_single(app, "--baseline", a.baseline, "SIDE", kSides);
  add_single(app, "--candidate", a.candidate, "SIDE", "Likewise");
  add_repeated(app, "--baseline-env", a.baseline_variables, "K=V", "Set for that side alone");
  add_repeated(app, "--candidate-env", a.candidate_variables, "K=V", "Likewise");
  add_single(app, "--baseline-revision", a.baseline_revision, "REVISION",
             "In place of both sides: --artifact at this git revision, and in the working tree");
}

void add_recipe(CLI::App& app, bench::Recipe& recipe) {
  add_single(app, "--artifact", recipe.artifact, "PATH",
             "From the top of a tree: a plug-in, tvm:LIBRARY, FILE.py[:FUNCTION] or an opperf");
  add_single(app, "--build", recipe.build, "COMMAND", "Makes it, at the top of each tree");
  add_single(app, "--repository", recipe.repository, "FOLDER", "Where the revisions are");
  app.add_flag("--rebuild", recipe.rebuilds, "Build revisions afresh, even if they are cached");
}

Action declare_gate(CLI::App& app) {
  const auto a = std::make_shared<GateArguments>();
  add_sides(app, *a);
  add_recipe(app, a->recipe);
  add_policy(app, a->policy);
  add_case_options(app, a->run);
  return [a] { return gate_command(*a); };
}

Action declare_explain(CLI::App& app) {
  const auto a = std::make_shared<ExplainArguments>();
  add_sides(app, a->gate);
  add_recipe(app, a->gate.recipe);
  add_repeated(app, "--event", a->events, "EVENT", "Also count this event of perf's");
  add_single(app, "--under", a->under, "COMMAND", "Run each side under this profiler instead");
  add_case_options(app, a->gate.run);
  return [a] { return explain_command(*a); };
}

Action declare_bisect(CLI::App& app) {
  const auto a = std::make_shared<BisectArguments>();
  app.add_option("good", a->good, "The earlier, faster revision")->type_name("GOOD")->required();
  app.add_option("bad", a->bad, "The later, slower one")->type_name("BAD")->required();
  add_recipe(app, a->gate.recipe);
  add_policy(app, a->gate.policy);
  add_case_options(app, a->gate.run);
  return [a] { return bisect_command(*a); };
}

Action declare_profile(CLI::App& app) {
  const auto a = std::make_shared<ProfileArguments>();
  app.add_option("model", a->model,
                 "An MXNet symbol file, an ONNX model or a PyTorch profiler trace")
      ->type_name("MODEL")
      ->required();
  add_repeated(app, "--set", a->run.assignments, "NAME=SHAPE", "The shape of one of its inputs");
  add_single(app, "--emit-suite", a->suite_path, "FILE",
             "Save its distinct cases, with their counts");
  add_single(app, "--trace", a->trace_path, "FILE", "Write a Chrome trace of a symbol file's run");
  add_single(app, "--python", a->run.python, "PYTHON",
             "The interpreter that reads ONNX models and traces");
  add_repeated(app, "--provider", a->run.providers, "SIDE", kSides);
  add_running_options(app, a->run);
  return [a] { return profile_command(*a); };
}

Action declare_compare(CLI::App& app) {
  const auto a = std::make_shared<CompareArguments>();
  app.add_option("old", a->old_path, "A result of opperf, or of MXNet's opperf")
      ->type_name("OLD")
      ->required();
  app.add_option("new", a->new_path, "Likewise")->type_name("NEW")->required();
  add_policy(app, a->policy);
  app.add_flag("--across-machines", a->across_machines,
               "Give verdicts even if the machines differ");
  add_output(app, a->output);
  return [a] { return compare_command(*a); };
}

Action declare_report(CLI::App& app) {
  const auto a = std::make_shared<ReportArguments>();
  app.add_option("files", a->paths, "Stored results")->type_name("FILE")->required();
  add_output(app, a->output);
  return [a] { return report_command(*a); };
}

Action declare_merge(CLI::App& app) {
  const auto a = std::make_shared<ReportArguments>();
  app.add_option("files", a->paths, "The JSON result of each shard")->type_name("FILE")->required();
  add_output(app, a->output);
  return [a] { return merge_command(*a); };
}

Action declare_compat(CLI::App& app) {
  const auto a = std::make_shared<RunArguments>();
  a->output.path = "./mxnet_operator_benchmarks.json";
  add_selection(app, a->selection, "Operators or case ids; none means the whole suite");
  add_single(app, "--ctx", a->ctx, "CTX", "cpu, gpu or gpu(N)");
  add_repeated(app, "--dtype", a->dtypes, "DTYPE", "float32 unless given");
  add_single(app, "-f,--output-format", a->output.format, "json|md", "In MXNet's layout");
  add_single(app, "-o,--output-file", a->output.path, "FILE", "Write the results here");
  add_single(app, "-p,--profiler", a->profiler, "native|python", "The kernel, or the whole call");
  add_single(app, "--int64-tensor", a->int64_tensor, "on|off", "on runs the suite large");
  add_single(app, "-w,--warmup", a->warmup, "N", "Warm-up calls; 25 unless given");
  add_single(app, "-r,--runs", a->runs, "N", "Timed samples; 100 unless given");
  add_repeated(app, "--provider", a->providers, "SIDE", "Whose kernels: mxnet, or else opperf's");
  add_repeated(app, "--threads", a->threads, "N", "All CPUs unless given");
  add_single(app, "--check", a->check, "MODE", "auto, full, sampled or off");
  add_single(app, "--timeout", a->timeout, "SECONDS", "Limit for each case; 3600 unless given");
  app.add_flag("--dry-run", a->dry_run, "List the cases and stop");
  app.add_flag("--force", a->output.force, "Replace an existing output file");
  app.add_flag("--resume", a->resume, "Go on with an interrupted run");
  return [a] { return compat_command(*a); };
}

Action declare_machine(CLI::App& app) {
  const auto a = std::make_shared<MachineArguments>();
  add_single(app, "--ctx", a->ctx, "CTX", "cpu, gpu or gpu(N)");
  add_repeated(app, "--threads", a->threads, "N", "All CPUs unless given; may be repeated")
      ->delimiter(',');
  app.add_flag("--refresh", a->refresh, "Measure the ceilings again");
  app.add_flag("--json", a->json, "Print JSON");
  return [a] { return machine_command(*a); };
}

Action declare_new_plugin(CLI::App& app) {
  const auto a = std::make_shared<NewPluginArguments>();
  CLI::Option* name = app.add_option("name", a->name, "An operator")->type_name("NAME");
  CLI::Option* cuda = app.add_flag("--cuda", a->cuda, "Print CUDA in place of C");
  CLI::Option* declare =
      app.add_flag("--declare", a->declare, "Declare an operator that the registry lacks");
  app.add_flag("--header", a->header, "Print only plugin.h, for a plug-in of your own")
      ->excludes(name, cuda, declare);
  return [a] { return new_plugin_command(*a); };
}

Action declare_list(CLI::App& app) {
  const auto a = std::make_shared<ListArguments>();
  add_selection(app, a->selection, "Operators; none means every public one");
  app.add_flag("--all", a->all, "Include backward, contrib and internal operators");
  app.add_flag("--json", a->json, "Print JSON");
  return [a] { return list_command(*a); };
}

Action declare_describe(CLI::App& app) {
  const auto name = std::make_shared<std::string>();
  const auto suite = std::make_shared<std::string>("standard");
  app.add_option("name", *name, "An operator or a case id")->type_name("NAME")->required();
  add_single(app, "--suite", *suite, "NAME|FILE", "The suite whose cases to show");
  return [name, suite] { return describe_command(*name, *suite); };
}

Action declare_document(CLI::App& app) {
  const auto folder = std::make_shared<std::string>();
  app.add_option("folder", *folder, "Gets operators.md and operators/")
      ->type_name("FOLDER")
      ->required();
  return [folder] { return document_command(*folder); };
}

int parse_and_run(std::vector<std::string> words) {
  CLI::App app("Benchmarks tensor operators and checks their results. The default command is run.",
               "opperf");
  app.set_version_flag("--version", "opperf " OPPERF_VERSION);
  app.require_subcommand(1, 1);
  app.get_formatter()->column_width(36);
  app.footer(
      "Exit codes: 0 done, 1 a regression, 2 bad usage or input, 3 a case crashed, timed out,\nwas "
      "wrong or vanished, 4 too noisy to judge.");

  std::map<std::string, Action> actions;
  const auto add = [&](const char* name, const char* help,
                       const std::function<Action(CLI::App&)>& declare) {
    actions[name] = declare(*app.add_subcommand(name, help));
  };
  add("run", "Time operators, forward and backward",
      [](CLI::App& run) { return declare_run(run, false); });
  add("verify", "Check operators, on hard inputs too, without timing",
      [](CLI::App& verify) { return declare_run(verify, true); });
  add("gate", "Measure two sides in turns, and fail if the candidate is slower or wrong",
      declare_gate);
  add("explain", "Show why one case is slower on one side", declare_explain);
  add("bisect", "Find the first slower commit between two revisions", declare_bisect);
  add("compare", "Compare two stored results", declare_compare);
  add("profile", "Show where a model's time goes, operator by operator", declare_profile);
  add("report", "Render stored results in another format", declare_report);
  add("merge", "Join the results of shards, and decide a gate that was split", declare_merge);
  add("compat", "Run with the flags, shapes and file layouts of MXNet's opperf.py", declare_compat);
  add("machine", "Show the environment, check the timers and measure the ceilings",
      declare_machine);
  add("new-plugin", "Print a working plug-in for an operator, to start from", declare_new_plugin);
  add("list", "List operators", declare_list);
  add("describe", "Show an operator's arguments, domains, cost and cases", declare_describe);
  add("document", "Write the operator reference, as Markdown", declare_document);

  if (!words.empty() && words[0] == "help")
    words = words.size() > 1 ? std::vector<std::string>{words[1], "--help"}
                             : std::vector<std::string>{"--help"};
  const std::string first = words.empty() ? "" : words[0];
  if (!actions.contains(first) && first != "-h" && first != "--help" && first != "--version")
    words.insert(words.begin(), "run");
  const std::string command = words[0];
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    say(std::string(error.what()) + " (see opperf " + command + " --help)");
    return kExitBadInput;
  }
  return actions.at(command)();
}

}  // namespace

int exit_code_after(const std::function<int()>& command) {
  try {
    return command();
  } catch (const bench::Interrupted& interrupted) {
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    say(error.what());
    return kExitBadInput;
  }
}

int run_command_line(int argc, char** argv) {
  return exit_code_after([&] {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words == std::vector<std::string>{"worker", bench::kProbeProvider})
      return bench::serve_probes();
    if (words == std::vector<std::string>{"worker", bench::kGraphProvider})
      return bench::serve_graphs();
    if (words.size() == 2 && words[0] == "worker") return bench::run_worker(words[1]);
    return parse_and_run(words);
  });
}

}  // namespace opperf::tools
