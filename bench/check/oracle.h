// Tells whether the results of a call are wrong, less accurate, or of another convention.
#pragma once

#include <map>

#include "bench/check/answers.h"

namespace opperf::bench {

struct CheckOptions {
  enum class Mode : uint8_t {
    automatic,  ///< as `full`
    full,
    sampled,
    off
  };

  Mode mode = Mode::automatic;
  /// Either one replaces the scaled tolerance by `atol + rtol * |reference|`.
  std::optional<double> rtol;
  std::optional<double> atol;
};

/// What there is to say of results that are not wrong.
struct Remarks {
  std::optional<double> error_eps;
  bool is_less_accurate = false;  ///< than our own kernels may be
  /// An example of each other convention, by its subject: `ties`, `infinities` or `NaN`.
  std::map<std::string, std::string> conventions;
};

/// Checks one side's calls of one case.
class Oracle {
 public:
  /// `tested` is where the side's tensors lie. Without a `reference`, only unwritten results show.
  Oracle(const Case& checked, const Layout& tested, const Side& side, SideWorker* reference,
         const CheckOptions& options, uint64_t seed, double timeout_seconds);

  /// False if nothing can tell whether the pass's values are right.
  bool can_judge(Pass pass) const { return can_judge_.at(static_cast<size_t>(pass)); }
  /// Whether the reference covers only some rows of the batch.
  bool is_sampled() const { return !sample_.empty(); }
  /// `values`, `sampled`, `baseline`, or the kind of the pass's judge.
  std::string kind(Pass pass) const;
  /// An estimate of the memory that the reference takes.
  double bytes() const;

  /// Clears the output gradients of the rows that a sample leaves out, so that the gradients of
  /// shared weights can be checked in full.
  void silence_other_rows() const;

  /// Whether the reference takes the call's operands, and its results are finite.
  bool stays_finite(const TestedCall& call);

  /// Throws `Fault` if the results are wrong, or the reference fails.
  Remarks examine(Pass pass, const TestedCall& call);
  std::vector<Remarks> examine(Pass pass, const std::vector<worker::Witness>& witnesses);

 private:
  using Place = std::pair<Group, size_t>;
  /// Removes the disputes that it can explain, and returns how many of those are ties.
  using Hearing = std::function<int64_t(Outcome&, Remarks&)>;

  const Judge* judge_for(Pass pass) const;
  Inquiry inquiry() const { return {checked_, tested_, *reference_, seconds_}; }
  std::vector<Place> results_of(Pass pass) const;
  bool depends_on_seed(TestedCall call) const;
  void examine_values(Pass pass, const TestedCall& call, Remarks& remarks);
  void examine_in_portions(Pass pass, const TestedCall& call, Remarks& remarks);
  CheckedTensor comparison_for(Pass pass, const TestedCall& call, Place place) const;
  void weigh(Pass pass, const TestedCall& call, Place place, Answers& answers, Remarks& remarks);
  void conclude(Pass pass, const TestedCall& call, CheckedTensor comparison, Outcome outcome,
                const Hearing& appeal, Remarks& remarks) const;

  const Case& checked_;
  const Plan& plan_;
  const Layout& tested_;
  SideWorker* reference_;
  CheckOptions options_;
  double seconds_;
  bool is_exact_;    ///< the reference is the float64 one
  bool is_foreign_;  ///< the side has neither our random numbers nor our bounds
  bool allows_tf32_;
  bool may_depend_on_seed_ = false;
  std::array<bool, 2> can_judge_ = {true, true};
  std::vector<Rows> sample_;
  std::vector<Rows> portions_;
  /// The latest, which both passes of a call can use.
  std::optional<std::pair<TestedCall, Answers>> answers_;
};

}  // namespace opperf::bench
