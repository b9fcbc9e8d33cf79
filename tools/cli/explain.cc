// `opperf explain`.
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "bench/explain/findings.h"
#include "bench/measure/case_result.h"
#include "reports/comparison_view.h"
#include "reports/files.h"
#include "reports/units.h"
#include "tools/cli/console.h"
#include "tools/cli/experiment.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

using reports::Comparison;

void require_one_case(const Experiment& experiment) {
  const std::vector<bench::Case>& cases = experiment.cases;
  if (experiment.arguments.dry_run) return;
  if (thread_counts_of(experiment.arguments.threads).size() > 1 ||
      caches_of(experiment.arguments).size() > 1)
    fail("explain takes one thread count and one state of the caches");
  if (cases.size() != 1) {
    fail("explain takes one case, but these are ", cases.size(), "; give --set, or an id such as ",
         in_quotes(cases.at(0).id), " (--dry-run lists them)");
  }
}

/// Those of the usual counters that the machine has, and the user's events.
std::vector<std::string> events_of(const ExplainArguments& arguments,
                                   std::vector<std::string>& notes) {
  std::vector<std::string> events;
  try {
    for (const char* event : {"instructions", "cycles", "cache-misses", "branch-misses"}) {
      if (bench::can_count(event)) events.emplace_back(event);
    }
    if (events.empty())
      notes.emplace_back(
          "This machine offers no hardware counters, so there are no instructions, cycles or "
          "misses");
    for (const std::string& event : arguments.events) {
      if (!bench::can_count(event))
        fail("--event: perf cannot count ", in_quotes(event), " here; see perf list");
      if (std::ranges::count(events, event) == 0) events.push_back(event);
    }
  } catch (const Unsupported& error) {
    if (!arguments.events.empty()) fail("--event: ", error.what());
  }
  return events;
}

std::string headline_of(const Comparison& c) {
  const auto time = [](const reports::Contestant& side) {
    return reports::duration_text(side.median_ns.value_or(0));
  };
  const bool differs = c.ci && ((*c.ci)[0] > 1 || (*c.ci)[1] < 1);
  const std::string rest = reports::is_disturbed_ratio(c)
                               ? " on a busy machine"
                               : cat(", ", time(c.candidate), " against ", time(c.baseline));
  return cat(c.id, ", ", c.pass, ": the candidate takes ", reports::ratio_text(c.ratio.value_or(1)),
             " times as long (", reports::interval_text(c), ")", rest,
             differs ? "" : "; that may be noise");
}

bench::Subject subject_of(const Experiment& experiment, const reports::Run& run,
                          const Comparison& comparison, size_t side) {
  const bool backward = comparison.pass == "backward";
  const reports::CaseResult& result =
      *std::ranges::find(run.results, experiment.sides[side].role, &reports::CaseResult::side);
  const std::optional<reports::Timing>& timing =
      (backward ? result.backward : result.forward).timing;
  return {experiment.cases[0], experiment.options, comparison.threads, backward,
          timing ? bench::pace_of(*timing) : worker::Pace{.sets = 0}};
}

void watch_sides(const ExplainArguments& arguments, const Experiment& experiment,
                 const std::vector<std::string>& events, const Comparison& comparison,
                 const reports::Run& run, reports::Explanation& explanation) {
  bench::Both<bench::Sighting> sightings;
  for (const size_t index : {0, 1}) {
    const bench::Side& side = experiment.sides[index];
    const bench::Subject subject = subject_of(experiment, run, comparison, index);
    const std::string role = side.role.value_or("");
    try {
      if (arguments.under.empty()) {
        sightings.at(index) = bench::watch(subject, side, events, explanation.notes);
      } else {
        say(cat("the ", role, ", under ", arguments.under));
        reports::write_all(STDERR_FILENO, bench::watch_under(subject, side, arguments.under));
      }
    } catch (const bench::Fault& fault) {
      fail(arguments.under.empty() ? "" : "--under: ", "the ", role,
           " could not be watched: ", fault.what());
    }
  }
  if (arguments.under.empty()) bench::explain_sightings(sightings, comparison, explanation);
}

}  // namespace

int explain_command(const ExplainArguments& arguments) {
  RunArguments given = arguments.gate.run;
  if (given.shard) fail("--shard: one case cannot be split");
  given.shard = "off";
  Lineup lineup = line_up_two(arguments.gate);
  Experiment experiment = experiment_of("explain", given, lineup, bench::Policy{.most_pairs = 8});
  require_one_case(experiment);
  reports::Explanation explanation{.id = experiment.cases[0].id};
  std::vector<std::string>& notes = explanation.notes;
  const std::vector<std::string> events =
      arguments.under.empty() ? events_of(arguments, notes) : std::vector<std::string>();
  if (experiment.options.device.is_gpu() && arguments.under.empty())
    notes.emplace_back(
        "These figures are the host's. For the GPU's kernels, give --under with Nsight Compute");
  experiment.conclude = [&](reports::Run& run) {
    const auto changed = std::ranges::max_element(run.comparisons, {}, [](const Comparison& c) {
      return c.ratio ? std::abs(std::log(*c.ratio)) : -1;
    });
    const int exit_code = exit_code_of(run.results);
    if (changed == run.comparisons.end() || !changed->ratio) {
      run.decision = {exit_code != 0 ? exit_code : kExitUndecided,
                      "there is nothing to explain, since a side gave no time"};
      return run.decision->exit_code;
    }
    explanation.pass = changed->pass;
    explanation.findings = {headline_of(*changed)};
    watch_sides(arguments, experiment, events, *changed, run, explanation);
    for (const std::string& line : run.differences)
      explanation.findings.push_back("The sides differ in " + line);
    for (const Comparison& other : run.comparisons) {
      if (&other == &*changed) continue;
      notes.push_back(other.ratio ? cat("The ", other.pass, " pass has a ratio of ",
                                        reports::ratio_text(*other.ratio), "; --pass ", other.pass,
                                        " explains it")
                                  : cat("The ", other.pass, " pass has no ratio: ",
                                        other.reason.value_or("a side gave no time")));
    }
    std::ranges::sort(notes);
    notes.erase(std::unique(notes.begin(), notes.end()), notes.end());
    run.decision = {exit_code, explanation.findings[0]};
    run.explanation = explanation;
    return exit_code;
  };
  return conduct(experiment);
}

}  // namespace opperf::tools
