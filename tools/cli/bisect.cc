// `opperf bisect`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/history/revisions.h"
#include "bench/history/search.h"
#include "bench/machine/folders.h"
#include "bench/machine/interrupt.h"
#include "bench/machine/program.h"
#include "bench/operands/inputs.h"
#include "reports/cause_view.h"
#include "reports/stored.h"
#include "reports/units.h"
#include "tools/cli/console.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

namespace fs = std::filesystem;
using bench::Commit;
using bench::Culprit;
using reports::Comparison;
using reports::short_commit;

std::string percent_text(double log_ratio) {
  return fmt::format("{:.1f}%", 100 * std::expm1(log_ratio));
}

/// Each gate is stored in a folder as it goes, so a search that is resumed finds its way again.
class GatedHistory : public bench::History {
 public:
  GatedHistory(const GateArguments& arguments, bench::Revisions& revisions,
               const std::vector<Commit>& commits, fs::path folder)
      : arguments_(arguments),
        revisions_(revisions),
        commits_(commits),
        folder_(std::move(folder)) {}

  /// Gates the last commit on all the cases. From then on only the pass that regressed most runs.
  std::optional<Comparison> begin() {
    std::optional<Comparison> followed;
    whole_ = run_gate(0, commits_.size() - 1, arguments_, true);
    for (const Comparison& c : whole_.comparisons) {
      if (c.verdict == reports::Verdict::regressed && !c.waiver &&
          (!followed || c.ratio > followed->ratio))
        followed = c;
    }
    if (!followed) return followed;
    RunArguments& run = arguments_.run;
    run.selection = {.names = {followed->id}};
    run.threads = {to_text(followed->threads)};
    run.caches = {followed->cache};
    run.pass = followed->pass;
    if (run.problems.empty()) run.assignments = run.dtypes = {};
    record(0, commits_.size() - 1, *followed);
    return followed;
  }

  std::optional<double> level_of(size_t commit) override {
    const Comparison found = compare(0, commit, arguments_);
    return found.ratio ? std::optional(std::log(*found.ratio)) : std::nullopt;
  }

  Step gate(size_t before, size_t after, double threshold) override {
    GateArguments strict = arguments_;
    // The policy's own thresholds for this case would come before --threshold.
    strict.policy = {
        .threshold = to_text(std::max(100 * std::expm1(threshold), bench::kLeastThresholdPercent))};
    const Comparison found = compare(before, after, strict);
    return {std::log(found.ratio.value_or(1)), found.verdict == reports::Verdict::regressed};
  }

  const reports::Run& whole() const { return whole_; }
  const reports::Run& latest() const { return latest_; }
  const std::vector<reports::BisectionStep>& steps() const { return steps_; }

 private:
  /// In a process of its own, since the operators that a side declares stay in the registry.
  reports::Run run_gate(size_t before, size_t after, GateArguments gate, bool is_shown) {
    const auto side = [&](size_t index) {
      const std::string label = short_commit(commits_[index].id);
      return label + "=" + revisions_.build(commits_[index], label, is_shown);
    };
    gate.baseline = side(before);
    gate.candidate = side(after);
    gate.run.output = {.path = folder_ /
                               cat(before, "-", after, "-", gates_[{before, after}]++, ".json")};
    gate.run.resume =
        fs::exists(gate.run.output.path) || fs::exists(gate.run.output.path + ".partial");
    gate.run.shard = "off";
    gate.recipe = {};
    bench::Child child([&] { return exit_code_after([&] { return gate_command(gate); }); },
                       is_shown);
    if (const int code = child.wait(); code == kExitBadInput || code > kExitUndecided) {
      if (is_shown) fail("the gate between the two revisions could not run");
      fail<bench::BuildFailed>(child.complaint());
    }
    return reports::read_stored(gate.run.output.path);
  }

  Comparison compare(size_t before, size_t after, const GateArguments& gate) {
    Comparison found;
    try {
      latest_ = run_gate(before, after, gate, false);
      for (const Comparison& c : latest_.comparisons) {
        if (c.pass == gate.run.pass) found = c;
      }
    } catch (const bench::BuildFailed& error) {
      found.reason = error.what();
    }
    record(before, after, found);
    return found;
  }

  void record(size_t before, size_t after, const Comparison& found) {
    reports::BisectionStep step{commits_[after].id,
                                commits_[after].subject,
                                static_cast<int64_t>(after),
                                commits_[before].id,
                                found.ratio,
                                found.ci};
    if (!found.ratio) step.skipped = found.reason.value_or("it gave no time");
    say(cat(short_commit(step.commit), ", ", after, " of ", commits_.size() - 1, ": ",
            step.ratio
                ? cat(reports::ratio_text(*step.ratio), " against ", short_commit(step.against))
                : "skipped: " + step.skipped.value_or("")));
    steps_.push_back(std::move(step));
  }

  GateArguments arguments_;
  bench::Revisions& revisions_;
  const std::vector<Commit>& commits_;
  fs::path folder_;
  std::map<std::pair<size_t, size_t>, int> gates_;  ///< how many each two commits have had
  reports::Run whole_;
  reports::Run latest_;
  std::vector<reports::BisectionStep> steps_;
};

void state_outcome(const Culprit& culprit, const std::vector<Commit>& commits, double slowdown,
                   reports::Bisection& bisection, reports::Decision& decision) {
  if (culprit.kind == Culprit::Kind::gradual) {
    bisection.outcome = "gradual";
    decision.summary =
        cat("the slowdown of ", percent_text(slowdown),
            " came gradually: no commit was found to add ", percent_text(culprit.least_rise));
    return;
  }
  for (size_t i = culprit.before + 1; i <= culprit.after; ++i)
    bisection.suspects.push_back(commits[i].id);
  const Commit& last = commits[culprit.after];
  const std::string amount = percent_text(culprit.rise);
  if (culprit.kind == Culprit::Kind::unconfirmed) {
    bisection.outcome = "unconfirmed";
    decision.exit_code = kExitUndecided;
    decision.summary = cat("the time seems to rise at ", short_commit(last.id), " by ", amount,
                           ", but a gate against the commit before did not confirm it");
  } else if (bisection.suspects.size() == 1) {
    bisection.outcome = "commit";
    decision.summary = cat("the first slower commit is ", short_commit(last.id), " (", last.subject,
                           "), by ", amount);
  } else {
    bisection.outcome = "range";
    decision.summary = cat("the ", bisection.suspects.size(), " commits from ",
                           short_commit(bisection.suspects[0]), " to ", short_commit(last.id),
                           " are slower by ", amount, ", and only the last gives a time");
  }
  decision.summary += "; the two revisions differ by " + percent_text(slowdown);
  if (culprit.kind == Culprit::Kind::found && culprit.after + 1 < commits.size() &&
      slowdown - culprit.rise > culprit.least_rise) {
    decision.warnings.push_back(cat("other commits are slower too; to look for the next, give ",
                                    short_commit(last.id), " as the good one"));
  }
}

/// The gate that bears the outcome out, with the steps that led there.
reports::Run search(const std::vector<Commit>& commits, GatedHistory& history) {
  const std::optional<Comparison> followed = history.begin();
  reports::Run run = history.whole();
  const reports::Decision whole = run.decision.value_or(reports::Decision());
  reports::Bisection bisection{.outcome = "not_slower"};
  reports::Decision decision{.warnings = whole.warnings};
  if (followed) {
    say(cat("following ", followed->id, ", ", followed->pass));
    const double slowdown = std::log(followed->ratio.value_or(1));
    const Culprit culprit =
        bench::find_culprit(commits.size() - 1, slowdown,
                            std::log1p(followed->threshold_percent.value_or(0) / 100), history);
    state_outcome(culprit, commits, slowdown, bisection, decision);
    if (culprit.kind == Culprit::Kind::found) run = history.latest();
    const auto regressed = std::ranges::count(history.whole().comparisons,
                                              reports::Verdict::regressed, &Comparison::verdict);
    if (regressed > 1) {
      decision.warnings.push_back(cat(
          regressed, " passes regressed, and the search followed only the worst: ", followed->id,
          ", ", followed->pass));
    }
  } else {
    decision.exit_code = whole.exit_code == kExitFault ? kExitFault : kExitUndecided;
    decision.summary =
        "there is no regression to look for; the gate of the two revisions " + whole.summary;
  }
  bisection.steps = history.steps();
  run.command = "bisect";
  run.bisection = bisection;
  run.decision = decision;
  return run;
}

}  // namespace

int bisect_command(const BisectArguments& arguments) {
  const RunArguments& run = arguments.gate.run;
  if (run.shard) fail("--shard: a bisection cannot be split");
  policy_of(arguments.gate.policy);
  require_writable(run.output);
  bench::Revisions revisions(arguments.gate.recipe, say);
  const std::vector<Commit> commits =
      revisions.line_between(revisions.find(arguments.good), revisions.find(arguments.bad));
  if (commits.size() < 2) {
    fail(in_quotes(arguments.bad), " does not descend from ", in_quotes(arguments.good),
         "; give the earlier, faster revision first");
  }
  if (run.dry_run) {
    for (const Commit& commit : commits)
      print(cat(short_commit(commit.id), " ", commit.subject, "\n"));
    return kExitDone;
  }
  const std::string key =
      cat(commits[0].id, commits.back().id, revisions.key(), join(run.selection.names, " "));
  const fs::path folder = bench::cache_folder().value_or(fs::temp_directory_path()) / "bisections" /
                          fmt::format("{:016x}", bench::derive_seed(0, key));
  const bench::FolderLock lock(folder);
  if (!run.resume) fs::remove_all(folder / "gates");
  fs::create_directories(folder / "gates");
  bench::catch_interrupts();
  try {
    GatedHistory history(arguments.gate, revisions, commits, folder / "gates");
    const reports::Run found = search(commits, history);
    write_output(run.output, found);
    const reports::Decision decision = found.decision.value_or(reports::Decision());
    if (!run.output.path.empty()) say(cat("wrote ", run.output.path, ": ", decision.summary));
    fs::remove_all(folder / "gates");
    return decision.exit_code;
  } catch (const bench::Interrupted& interrupted) {
    say("interrupted; the same command with --resume goes on");
    return 128 + interrupted.signal;
  }
}

}  // namespace opperf::tools
