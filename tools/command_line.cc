// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>

#include "bench/providers.h"
#include "tools/commands.h"
#include "tools/console.h"

namespace opperf::tools {
namespace {

/// An option that may be given several times, with one value each.
CLI::Option* add_repeated(CLI::App& app, const char* name, std::vector<std::string>& values,
                          const char* type, const char* help) {
  return app.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

void add_single(CLI::App& app, const char* name, std::string& value, const char* type,
                const char* help) {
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

void add_run_options(CLI::App& app, RunArguments& a) {
  add_selection(app, a.selection, "Operators or case ids; none means every public operator");
  add_single(app, "--suite", a.suite, "NAME|FILE",
             "standard, smoke, mxnet, llm, large, or a JSON file");
  add_single(app, "--int64-tensor", a.int64_tensor, "on|off", "on means --suite large");
  add_repeated(
      app, "--set", a.assignments, "KEY=VALUE",
      "A shape (data=64x128) or parameter (axis=1) in place of the suite's; repeat to sweep");
  app.add_flag("--dry-run", a.dry_run, "List the cases and stop");
  add_single(app, "--ctx", a.ctx, "CTX", "cpu, gpu or gpu(N)");
  add_repeated(app, "--dtype", a.dtypes, "DTYPE", "float32 unless given; may be repeated")
      ->delimiter(',');
  add_repeated(app, "--threads", a.threads, "N", "All CPUs unless given; may be repeated")
      ->delimiter(',');
  add_repeated(app, "--provider", a.providers, "SIDE", "Whose kernels to run: native");
  if (!a.verify) {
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
             "Limit for each case, not counting its checks; 60 unless the suite says");
  add_single(app, "-f,--output-format", a.format, "FORMAT",
             "table, json or md; by default the file's extension decides");
  add_single(app, "-o,--output-file", a.output, "FILE", "Write the results here");
  add_single(app, "--label", a.label, "TEXT", "Stored with the results");
  app.add_flag("--force", a.force, "Replace an existing output file");
  app.add_flag("--resume", a.resume, "Go on with an interrupted run");
}

int parse_and_run(std::vector<std::string> words) {
  CLI::App app("Benchmarks tensor operators and checks their results. The default command is run.",
               "opperf");
  app.set_version_flag("--version", "opperf " OPPERF_VERSION);
  app.require_subcommand(1, 1);
  app.get_formatter()->column_width(36);
  app.footer("Exit codes: 0 done, 2 bad usage or input, 3 a case crashed, timed out or was wrong.");

  RunArguments run;
  add_run_options(*app.add_subcommand("run", "Time operators, forward and backward"), run);
  RunArguments verify{.verify = true};
  add_run_options(
      *app.add_subcommand("verify", "Check operators, on hard inputs too, without timing"), verify);

  ListArguments list;
  CLI::App& list_app = *app.add_subcommand("list", "List operators");
  add_selection(list_app, list.selection, "Operators; none means every public one");
  list_app.add_flag("--all", list.all, "Include backward, contrib and internal operators");
  list_app.add_flag("--json", list.json, "Print JSON");

  std::string described;
  std::string suite = "standard";
  CLI::App& describe_app =
      *app.add_subcommand("describe", "Show an operator's arguments, domains, cost and cases");
  describe_app.add_option("name", described, "An operator or a case id")
      ->type_name("NAME")
      ->required();
  add_single(describe_app, "--suite", suite, "NAME|FILE", "The suite whose cases to show");

  std::string folder;
  app.add_subcommand("document", "Write the operator reference, as Markdown")
      ->add_option("folder", folder, "Gets operators.md and operators/")
      ->type_name("FOLDER")
      ->required();

  const std::vector<std::string> first_words = {"run",      "verify", "list",   "describe",
                                                "document", "-h",     "--help", "--version"};
  if (!words.empty() && words[0] == "help")
    words = words.size() > 1 ? std::vector<std::string>{words[1], "--help"}
                             : std::vector<std::string>{"--help"};
  if (words.empty() ||
      std::find(first_words.begin(), first_words.end(), words[0]) == first_words.end()) {
    words.insert(words.begin(), "run");
  }
  const std::string command = words[0];
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    say(std::string(error.what()) + " (see opperf " + command + " --help)");
    return kExitBadInput;
  }
  if (command == "list") return list_command(list);
  if (command == "document") return document_command(folder);
  if (command == "describe") return describe_command(described, suite);
  return run_command(command == "verify" ? verify : run);
}

}  // namespace

int run_command_line(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 2 && words[0] == "worker") return bench::run_worker(words[1]);
    return parse_and_run(words);
  } catch (const std::exception& error) {
    say(error.what());
    return kExitBadInput;
  }
}

}  // namespace opperf::tools
