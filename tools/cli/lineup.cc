#include "tools/cli/lineup.h"

#include <algorithm>
#include <set>

#include "bench/history/revisions.h"
#include "bench/machine/machine.h"
#include "bench/operands/layout.h"
#include "bench/operands/stored_values.h"
#include "bench/problem/problem_list.h"
#include "bench/side/python_side.h"
#include "reports/cause_view.h"
#include "tools/cli/console.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

std::shared_ptr<bench::ProblemSource> start_source(const bench::ProblemSetting& setting,
                                                   double timeout_seconds) {
  try {
    bench::Side side = bench::exact_side(setting);
    bench::start_ahead(side, bench::default_threads());
    return std::make_shared<bench::ProblemSource>(std::move(side),
                                                  std::max(60.0, 10 * timeout_seconds));
  } catch (const Error& error) {
    fail("--python: ", error.what());
  }
}

void require_known_names(const std::vector<bench::Side>& sides, const bench::ProblemList& list) {
  const auto has_failed = [](const bench::Case& chosen) { return chosen.unsupported.has_value(); };
  if (std::ranges::any_of(list.cases, has_failed)) return;
  for (const bench::Side& side : sides) {
    if (!side.is_problems_own ||
        std::ranges::count(list.sides, side.source.value_or(side.name)) > 0)
      continue;
    fail("side ", in_quotes(side.typed()),
         ": there is no such side or file; the problem has reference",
         list.sides.empty() ? "" : ", ", join(list.sides, ", "));
  }
}

void add_problems(const RunArguments& arguments, std::vector<bench::SideRequest> requests,
                  Lineup& lineup) {
  const bench::RunOptions options = options_of(arguments, lineup.suite);
  const bench::ProblemQuery query{bench::problem_files(arguments.problems),
                                  query_of(arguments, {}),
                                  arguments.workloads,
                                  passes_of(arguments),
                                  options.device,
                                  shrink_of(arguments)};
  const bench::ProblemSetting setting{arguments.python, query.files[0].path};
  const auto source = start_source(setting, options.timeout_seconds);
  // Sides that are known start while the problems load.
  const bool are_given = !requests.empty();
  if (!are_given) requests = {{"reference"}};
  lineup.sides = open_providers(arguments, requests, setting);
  bench::ProblemList list = bench::list_problems(query, source, say);
  if (!are_given && !list.sides.empty()) {
    requests.clear();
    for (const std::string& name : list.sides)
      requests.push_back({.text = name, .is_problems_own = true});
    for (bench::Side& side : open_providers(arguments, requests, setting))
      lineup.sides.push_back(std::move(side));
  }
  require_known_names(lineup.sides, list);
  lineup.cases = std::move(list.cases);
  lineup.settings["problems"] = list.content;
  if (arguments.shrink) lineup.settings["shrink"] = cat(query.most_bytes / 0x1p20, " MiB");
}

void note_stored_values(const RunArguments& arguments, Lineup& lineup) {
  std::set<std::string> paths;
  for (const std::string& assignment : arguments.assignments) {
    const std::string text(trim(assignment.substr(assignment.find('=') + 1)));
    if (bench::names_stored_values(text)) paths.insert(bench::path_of_values(text));
  }
  for (const bench::Case& chosen : lineup.cases) {
    for (const bench::GivenInput& input : chosen.request.inputs) {
      if (!input.file.empty()) paths.insert(bench::path_of_values(input.file));
    }
  }
  if (!paths.empty()) lineup.settings["values"] = bench::content_of({paths.begin(), paths.end()});
}

std::pair<std::string, std::string> two_sides(const GateArguments& arguments) {
  const std::string& revision = arguments.baseline_revision;
  const bench::Recipe& recipe = arguments.recipe;
  if (revision.empty()) {
    if (!recipe.artifact.empty() || !recipe.build.empty())
      fail("--artifact and --build need --baseline-revision");
    if (arguments.baseline.empty() || arguments.candidate.empty())
      fail(arguments.baseline.empty() ? "--baseline" : "--candidate", " is required");
    return {arguments.baseline, arguments.candidate};
  }
  if (!arguments.baseline.empty() || !arguments.candidate.empty())
    fail("--baseline-revision takes the place of --baseline and --candidate");
  bench::Revisions revisions(recipe, say);
  const bench::Commit commit = revisions.find(revision);
  const std::string candidate = revisions.build_working_tree();
  say(cat("the baseline is ", revision, " (", reports::short_commit(commit.id), ")"));
  return {revisions.build(commit, revision, true), candidate};
}

}  // namespace

Lineup line_up(const RunArguments& arguments, const std::vector<bench::SideRequest>& requests) {
  Lineup lineup;
  if (arguments.problems.empty()) {
    // A suite may have operators that a side declares.
    lineup.sides = open_providers(arguments, requests);
    lineup.suite = suite_of(arguments);
    lineup.cases = bench::list_cases(query_of(arguments, lineup.sides), lineup.suite, say);
    bench::choose_passes(lineup.cases, passes_of(arguments));
  } else {
    lineup.suite = suite_of(arguments);
    add_problems(arguments, requests, lineup);
  }
  std::erase_if(lineup.cases, [](const bench::Case& chosen) {
    const bool has_failed = chosen.problem && chosen.unsupported;
    return chosen.passes == bench::Passes::backward && !has_failed &&
           !bench::has_backward(chosen.plan);
  });
  if (lineup.cases.empty()) fail("--pass backward: none of the cases has a gradient");
  note_stored_values(arguments, lineup);
  return lineup;
}

Lineup line_up_two(const GateArguments& arguments) {
  const auto [baseline, candidate] = two_sides(arguments);
  Lineup lineup = line_up(arguments.run, {{baseline, arguments.baseline_variables},
                                          {candidate, arguments.candidate_variables}});
  lineup.sides[0].role = "baseline";
  lineup.sides[1].role = "candidate";
  return lineup;
}

}  // namespace opperf::tools
