#include "reports/junit.h"

#include <fmt/format.h>

#include "reports/escape.h"
#include "reports/series.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

enum class Outcome : uint8_t { passed, failure, error, skipped };

struct Test {
  std::string name;
  Outcome outcome = Outcome::passed;
  std::string type;
  std::string message;
  std::vector<std::string> details;
  std::optional<double> nanoseconds;
};

using Suites = std::map<std::string, std::vector<Test>>;

std::string suite_for(const std::string& category) {
  return "opperf." + (category.empty() ? "operators" : category);
}

Outcome outcome_of(Status status) {
  if (status == Status::ok) return Outcome::passed;
  if (status == Status::wrong) return Outcome::failure;
  return is_fault(status) ? Outcome::error : Outcome::skipped;
}

Test test_of(const NamedPass& named) {
  const PassResult& pass = named.pass;
  Test test{named.name, outcome_of(pass.status), std::string(name_of(pass.status))};
  test.message = pass.reason ? test.type + ": " + *pass.reason : test.type;
  if (pass.timing) {
    test.nanoseconds = pass.timing->median_ns;
    test.message = (has_only_a_mean(*pass.timing) ? "mean " : "median ") +
                   duration_text(pass.timing->median_ns);
    if (pass.timing->disturbed == true) test.message += " (disturbed)";
  }
  if (const auto check = check_text(pass)) test.details.push_back("check: " + *check);
  if (pass.impl) test.details.push_back("implementation: " + *pass.impl);
  return test;
}

std::string standing_of(const Contestant& side) {
  if (side.median_ns) return duration_text(*side.median_ns);
  return side.status ? std::string(name_of(*side.status)) : "no such case";
}

Test test_of(const NamedComparison& named) {
  const Comparison& c = named.comparison;
  Test test{named.name, Outcome::passed, std::string(name_of(c.verdict))};
  test.nanoseconds = c.candidate.median_ns;
  const Status status = c.candidate.status.value_or(Status::skipped);
  if (c.has_fault()) {
    test.outcome = outcome_of(status);
    test.type = name_of(status);
  } else if (c.verdict == Verdict::regressed || c.objection) {
    test.outcome = Outcome::failure;
  } else if (c.verdict == Verdict::missing) {
    // A case that neither side can run has not vanished.
    test.outcome = c.baseline.status == Status::ok ? Outcome::error : Outcome::skipped;
  } else if (c.verdict != Verdict::unchanged && c.verdict != Verdict::improved) {
    test.outcome = Outcome::skipped;
  }

  test.message = test.type;
  if (c.ratio) test.message += fmt::format(": {:.3f} times the baseline's time", *c.ratio);
  if (c.ci) test.message += fmt::format(" ({:.3f} to {:.3f})", (*c.ci)[0], (*c.ci)[1]);
  if (c.detectable_percent)
    test.message += fmt::format("; the noise could hide {:.1f}%", *c.detectable_percent);
  if (c.reason) test.message += (c.ratio ? "; " : ": ") + *c.reason;
  for (const std::optional<std::string>& note : {c.objection, weak_check_of(c)}) {
    if (note) test.message += "; " + *note;
  }
  if (c.waiver) {
    test.outcome = Outcome::skipped;
    test.message = "waived (" + *c.waiver + "): " + test.message;
  }

  test.details = {"baseline: " + standing_of(c.baseline), "candidate: " + standing_of(c.candidate)};
  if (c.threshold_percent)
    test.details.push_back(fmt::format("threshold: {:g}%", *c.threshold_percent));
  if (const std::string impl = implementations_of(c); !impl.empty())
    test.details.push_back("implementation: " + impl);
  if (test.outcome == Outcome::failure || test.outcome == Outcome::error) {
    for (const std::string& line : named.run.differences)
      test.details.push_back("the sides differ in " + line);
  }
  if (c.reproduce) test.details.push_back("reproduce: " + *c.reproduce);
  if (c.explain) test.details.push_back("explain: " + *c.explain);
  return test;
}

/// Without these, a noisy gate and an interrupted run would look green.
void add_overall_tests(const Run& run, Suites& suites) {
  if (run.decision) {
    const Decision& decision = *run.decision;
    Test test{"decision", decision.exit_code == 0 ? Outcome::passed : Outcome::failure,
              fmt::format("exit {}", decision.exit_code), decision.summary, decision.warnings};
    test.details.insert(test.details.end(), run.differences.begin(), run.differences.end());
    suites["opperf"].push_back(std::move(test));
  }
  if (!run.complete) {
    const std::string count =
        run.pending.empty() ? "" : fmt::format("; cases still to run: {}", run.pending.size());
    suites["opperf"].push_back(
        {"complete", Outcome::error, "unfinished", "the run is not complete" + count, run.pending});
  }
}

std::string element_for(const Test& test, const std::string& suite) {
  std::string text = fmt::format(R"(    <testcase classname="{}" name="{}")", xml_escaped(suite),
                                 xml_escaped(test.name));
  if (test.nanoseconds) text += fmt::format(R"( time="{:.9f}")", *test.nanoseconds / 1e9);
  const std::string message = xml_escaped(test.message);
  std::string body = message;
  for (const std::string& line : test.details) body += "\n" + xml_escaped(line);
  text += ">\n      ";
  if (test.outcome == Outcome::failure || test.outcome == Outcome::error) {
    text +=
        fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                    test.outcome == Outcome::error ? "error" : "failure", test.type, message, body);
  } else {
    if (test.outcome == Outcome::skipped)
      text += fmt::format(R"(<skipped message="{}"/>)", message);
    text += "<system-out>" + body + "</system-out>";
  }
  return text + "\n    </testcase>\n";
}

class Tally {
 public:
  void add(Outcome outcome) { ++counts_.at(static_cast<size_t>(outcome)); }
  std::string attributes() const {
    const auto [passed, failures, errors, skipped] = counts_;
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")",
                       passed + failures + errors + skipped, failures, errors, skipped);
  }

 private:
  std::array<int64_t, 4> counts_{};
};

}  // namespace

std::string to_junit(const Run& run) {
  Suites suites;
  add_overall_tests(run, suites);
  if (is_judged(run)) {
    for (const NamedComparison& named : named_comparisons({&run, 1}))
      suites[suite_for(named.comparison.category)].push_back(test_of(named));
  } else {
    for (const NamedPass& named : named_passes({&run, 1}))
      suites[suite_for(named.result.category)].push_back(test_of(named));
  }

  // JUnit's timestamps have no zone.
  const std::string timestamp =
      run.started.empty() ? "" : " timestamp=\"" + xml_escaped(run.started.substr(0, 19)) + "\"";
  Tally total;
  std::string body;
  for (const auto& [name, tests] : suites) {
    Tally tally;
    std::string elements;
    for (const Test& test : tests) {
      tally.add(test.outcome);
      total.add(test.outcome);
      elements += element_for(test, name);
    }
    body += fmt::format("  <testsuite name=\"{}\" {}{}>\n{}  </testsuite>\n", xml_escaped(name),
                        tally.attributes(), timestamp, elements);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\" {}>\n{}</testsuites>\n",
      xml_escaped("opperf " + run.command + (run.label ? ": " + *run.label : "")),
      total.attributes(), body);
}

}  // namespace opperf::reports
