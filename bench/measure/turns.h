// Where a contest's evidence comes from: the journal, and then pairs of processes.
#pragma once

#include <deque>
#include <map>

#include "bench/measure/contest.h"
#include "bench/measure/countdown.h"
#include "bench/measure/shared_pace.h"
#include "bench/operands/operand_store.h"
#include "bench/verdict/verdicts.h"

namespace opperf::bench {

/// A case in a contest.
struct Duel {
  const Case* chosen;
  Both<reports::CaseResult> results;
  /// Both sides are wrong in the same way, so each is checked against the other. `results` are then
  /// from those checks, and are not the run's.
  bool misses_alike = false;
};

/// One pass of it.
struct Item {
  Duel* duel;
  bool backward;
  std::vector<reports::Bout> bouts;
  /// The time per call of each side's fastest call that has been checked, or 0 before the turns.
  Both<double> checked_ns{};
  /// The samples of all of each side's turns, unless the contest decides.
  Both<worker::Reply> pooled;
  SharedPace shared_pace;
  /// The median of each side's turns in each pair. Its time alone may be from a disturbed moment.
  Both<std::vector<double>> call_ns;

  reports::PassResult& pass(size_t side) const;
  bool has_times() const { return pass(0).timing && pass(1).timing; }
  reports::Timing timing(size_t side) const {
    return pass(side).timing.value_or(reports::Timing{});
  }
};

/// A contest that decides nothing gets brief turns if full ones would take longer than this.
inline constexpr double kMostFullSeconds = 6;

class Turns : public PairSource {
 public:
  Turns(const Contest& contest, std::vector<Item>& items);

  std::vector<std::optional<double>> measure_pair(const std::vector<size_t>& wanted) override;
  bool has_time(double share) override;
  void announce(size_t items, int pairs, bool confirming) override;
  bool ran_out() const { return ran_out_; }

 private:
  /// `passes` holds the forward pass, the backward one, or both in that order.
  void measure_case(ProcessPair& pair, const std::vector<Item*>& passes);
  void measure_pass(ProcessPair& pair, const Both<Layout>& layouts, Item& item);
  worker::Pace pace_for(ProcessPair& pair, Item& item, const Schedule& schedule) const;
  void examine(const Layout& layout, Item& item, size_t side, const worker::Reply& finished);
  void end(Item& item, size_t side, reports::Status status, const std::string& reason);

  const Contest& contest_;
  const RunOptions& options_;
  std::vector<Item>& items_;
  /// By key and pass, the bouts of an earlier start that have not been used yet.
  std::map<std::pair<std::string, bool>, std::deque<reports::Bout>> journalled_;
  OperandStore operands_;
  std::shared_ptr<SharedMemory> memory_ = std::make_shared<SharedMemory>();  ///< of fresh processes
  std::optional<Countdown> countdown_;
  std::mt19937_64 random_{std::random_device()()};
  std::optional<double> budget_;
  bool is_brief_ = false;
  bool ran_out_ = false;
  bool is_confirming_ = false;
};

}  // namespace opperf::bench
