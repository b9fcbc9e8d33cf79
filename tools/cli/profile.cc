// `opperf profile`.
#include <algorithm>
#include <filesystem>

#include "bench/machine/machine.h"
#include "bench/operands/inputs.h"
#include "bench/verdict/tally.h"
#include "reports/files.h"
#include "tools/cli/console.h"
#include "tools/cli/experiment.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

ParamStrings inputs_of(const std::vector<std::string>& assignments) {
  ParamStrings inputs;
  for (const std::string& text : assignments) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos)
      fail("--set: ", in_quotes(text), " is not of the form NAME=SHAPE");
    inputs.emplace_back(trim(text.substr(0, equals)), trim(text.substr(equals + 1)));
  }
  return inputs;
}

void require_outputs(const ProfileArguments& arguments) {
  std::vector<std::filesystem::path> taken = {std::filesystem::weakly_canonical(arguments.model)};
  for (const std::string& path :
       {arguments.run.output.path, arguments.suite_path, arguments.trace_path}) {
    if (path.empty()) continue;
    // The report's own file is the journal's to look after.
    if (path != arguments.run.output.path)
      require_writable({"json", path, arguments.run.output.force || arguments.run.resume});
    const std::filesystem::path file = std::filesystem::weakly_canonical(path);
    if (std::count(taken.begin(), taken.end(), file) > 0) fail(path, " is named twice");
    taken.push_back(file);
  }
}

/// Whether a step finds the weights gone from the last cache, which the other tensors need too.
bool outgrows_the_caches(const std::vector<bench::Case>& cases) {
  double bytes = 0;
  for (const bench::Case& chosen : cases) {
    for (size_t i = 0; i < chosen.plan.in.size(); ++i) {
      if (!bench::is_weight(chosen.plan, i)) continue;
      bytes += static_cast<double>(chosen.request.count.value_or(1)) *
               static_cast<double>(chosen.plan.in[i].bytes());
    }
  }
  const std::vector<bench::Cache> caches = bench::data_caches();
  return 2 * bytes > (caches.empty() ? 32e6 : static_cast<double>(caches.back().bytes));
}

std::string description_of(const ProfileArguments& arguments) {
  const std::vector<std::string>& shapes = arguments.run.assignments;
  return cat("The calls of ", std::filesystem::path(arguments.model).filename().string(),
             shapes.empty() ? "" : " with ", join(shapes, ", "), ".");
}

}  // namespace

int profile_command(const ProfileArguments& arguments) {
  const RunArguments& given = arguments.run;
  const ParamStrings inputs = inputs_of(given.assignments);
  const std::vector<int> thread_counts = thread_counts_of(given.threads);
  if (thread_counts.size() > 1)
    fail(
        "a profile has one thread count; to compare several, give --emit-suite, and run that "
        "suite");
  const bench::RunOptions options = options_of(given, bench::Suite());
  const std::vector<bench::CacheState> caches = caches_of(given);
  if (caches.size() > 1)
    fail("a profile has one --cache; to compare several, give --emit-suite, and run that suite");
  const std::optional<bench::Passes> passes = passes_of(given);
  require_outputs(arguments);
  const std::vector<bench::Side> sides = open_providers(given, providers_of(given));
  bench::Model model = bench::load_model(arguments.model, inputs, given.python);
  if (passes) bench::replace_passes(model, *passes);
  const bool runs_whole =
      model.is_graph() && sides[0].is_this_program() && !options.device.is_gpu();
  if (!arguments.trace_path.empty() && (!runs_whole || given.dry_run))
    fail(
        "--trace needs a graph that runs as a whole: a symbol file, on our runtime and the CPU, "
        "without --dry-run");
  std::vector<bench::Case> cases = bench::distinct_cases(model);
  bench::choose_passes(cases, passes == bench::Passes::backward ? passes : std::nullopt);
  const bool is_as_in_a_model =
      given.caches.empty() && !runs_whole && !options.device.is_gpu() && outgrows_the_caches(cases);
  for (bench::Case& chosen : cases)
    chosen.cache = is_as_in_a_model ? bench::CacheState::model : caches[0];
  if (cases.empty())
    fail(arguments.model, ": none of its calls could be mapped; ", model.calls[0].source, ": ",
         model.calls[0].reason);
  const auto is_unmapped = [](const bench::ModelCall& call) { return call.cases.empty(); };
  if (const auto first = std::ranges::find_if(model.calls, is_unmapped);
      given.dry_run && first != model.calls.end())
    say(cat("some calls are not mapped, such as ", first->source, ": ", first->reason));
  if (!arguments.suite_path.empty()) {
    reports::write_file(arguments.suite_path, bench::suite_text(cases, description_of(arguments)));
    say(cat("wrote ", arguments.suite_path, ", with ", cases.size(), " cases"));
  }

  // A resumed profile must not hold the times of another model's cases.
  uint64_t calls = 0;
  for (const bench::Case& chosen : cases)
    calls = bench::derive_seed(calls, cat(chosen.id, chosen.request.count.value_or(0)));
  Experiment experiment{"profile", given, sides, options, cases};
  experiment.settings = {{"calls", cat(model.calls.size(), " (", calls, ")")}};
  experiment.conclude = [&](reports::Run& run) {
    std::optional<bench::GraphTimes> graph;
    std::optional<std::string> fault;
    try {
      if (runs_whole) {
        say("running the whole graph");
        graph = bench::time_graph(arguments.model, inputs, model, options, thread_counts[0]);
      }
    } catch (const bench::Fault& error) {
      fault = error.what();
    }
    reports::Profile& profile = run.profile.emplace(bench::tally(model, run, graph));
    profile.model = arguments.model;
    if (fault)
      profile.notes.push_back(
          "the whole graph failed, so these are the times of its cases alone: " + *fault);
    if (graph && !arguments.trace_path.empty())
      reports::write_file(arguments.trace_path, bench::chrome_trace(model, *graph));
    return fault ? kExitFault : exit_code_of(run.results);
  };
  if (!given.dry_run) say(cat("the model's calls make ", cases.size(), " distinct cases"));
  return conduct(experiment);
}

}  // namespace opperf::tools
