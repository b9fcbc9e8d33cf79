#include "bench/measure/turns.h"

#include <algorithm>

#include "bench/measure/cores.h"
#include "bench/problem/problem.h"
#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

/// Calls that are this much faster than any that was checked are checked too.
constexpr double kSuspiciousShare = 0.8;
/// In one of so many bouts, a side's call is checked whatever its time.
constexpr unsigned kBoutsPerAudit = 24;

/// About so many calls' time goes to a side's full turns in one pair, with renewing the operands.
constexpr double kCallsPerBout = 50;

/// A pass that these leave undecided gets longer turns.
constexpr size_t kShortTurnPairs = 16;

bool is_uneven(const reports::Timing& timing) {
  return timing.disturbed != true && timing.mean_ns > 1.15 * timing.median_ns;
}

}  // namespace

reports::PassResult& Item::pass(size_t side) const {
  reports::CaseResult& result = duel->results.at(side);
  return backward ? result.backward : result.forward;
}

Turns::Turns(const Contest& contest, std::vector<Item>& items)
    : contest_(contest),
      options_(contest.runner.options()),
      items_(items),
      operands_(options_.seed, options_.device),
      budget_(contest.policy.time_budget_seconds) {
  for (const reports::Bout& bout : contest.store.bouts())
    journalled_[{bout.key, bout.backward}].push_back(bout);
  double seconds = 0;
  for (const Item& item : items) {
    const double call_ns = item.timing(0).median_ns + item.timing(1).median_ns;
    seconds += contest.policy.most_pairs * std::max(0.02, 1e-9 * kCallsPerBout * call_ns);
  }
  is_brief_ = !contest.decides && seconds > kMostFullSeconds;
}

std::vector<std::optional<double>> Turns::measure_pair(const std::vector<size_t>& wanted) {
  // A process has one thread count.
  std::map<int, std::map<const Duel*, std::vector<Item*>>> groups;
  for (const size_t index : wanted) {
    Item& item = items_[index];
    auto& earlier = journalled_[{item.duel->results[1].key(), item.backward}];
    if (!earlier.empty()) {
      item.bouts.push_back(earlier.front());
      earlier.pop_front();
    } else if (item.has_times()) {
      groups[item.duel->results[0].threads][item.duel].push_back(&item);
    }
  }
  for (const auto& [threads, by_duel] : groups) {
    // What ran before a case leaves its mark on the heap, so that changes from pair to pair.
    std::vector<const std::vector<Item*>*> order;
    for (const auto& member : by_duel) order.push_back(&member.second);
    std::shuffle(order.begin(), order.end(), random_);
    Both<SideWorker> fresh = {SideWorker(*contest_.sides[0], memory_),
                              SideWorker(*contest_.sides[1], memory_)};
    Both<SideWorker*> workers{};
    for (const size_t side : {0, 1}) {
      workers.at(side) = contest_.keeps(side)
                             ? &contest_.runner.worker_for(*contest_.sides.at(side), threads)
                             : &fresh.at(side);
    }
    static const size_t kept_place = std::random_device()();
    const bool keeps = contest_.keeps(0) || contest_.keeps(1);
    ProcessPair pair(workers, threads, choose_cpus(threads, keeps ? kept_place : random_()),
                     random_);
    for (const std::vector<Item*>* passes : order) measure_case(pair, *passes);
  }
  if (countdown_) countdown_->step();
  std::vector<std::optional<double>> figures(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (const Item& item = items_[wanted[i]]; item.has_times())
      figures[i] = item.bouts.back().log_ratio;
  }
  return figures;
}

bool Turns::has_time(double share) {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - contest_.start;
  // This is first asked after the first look, which shows what the suite costs.
  if (!budget_) budget_ = std::max(60.0, 3 * spent.count());
  if (spent.count() < share * *budget_) return true;
  ran_out_ = true;
  return false;
}

void Turns::announce(size_t items, int pairs, bool confirming) {
  is_confirming_ = confirming;
  countdown_.emplace("pairs timed", pairs, contest_.notify);
  if (!contest_.decides) return;
  contest_.notify(cat(confirming ? "confirming " : "timing ", items,
                      items == 1 ? " pass" : " passes", " in ", pairs,
                      " fresh pairs of processes"));
}

void Turns::measure_case(ProcessPair& pair, const std::vector<Item*>& passes) {
  Item* current = passes[0];
  try {
    const Case& chosen = *current->duel->chosen;
    const Layout drawn = operands_.lay_out(chosen, pair.worker(0).memory());
    const bool shares = &pair.worker(0).memory() == &pair.worker(1).memory();
    Both<Layout> layouts = {drawn,
                            shares ? drawn : operands_.lay_out(chosen, pair.worker(1).memory())};
    for (const size_t side : {0, 1}) {
      if (chosen.problem) pair.worker(side).turn_to(chosen.problem->path);
      address_to(*contest_.sides.at(side), chosen, options_, current->duel->results[0].threads,
                 layouts.at(side));
      silence_absent_outputs(layouts.at(side));
    }
    pair.prepare({layouts[0].spec(), layouts[1].spec()}, options_.timeout_seconds);
    for (Item* item : passes) measure_pass(pair, layouts, *(current = item));
  } catch (const SideFault& fault) {
    end(*current, fault.side(), fault.status(), fault.what());
  } catch (const Fault& fault) {
    for (const size_t side : {0, 1}) end(*current, side, fault.status(), fault.what());
  } catch (const OutOfMemory& error) {
    for (const size_t side : {0, 1}) end(*current, side, reports::Status::skipped, error.what());
  }
}

worker::Pace Turns::pace_for(ProcessPair& pair, Item& item, const Schedule& schedule) const {
  const Both<worker::Pace> own = {pace_of(item.timing(0)), pace_of(item.timing(1))};
  if (own[0] == own[1]) return own[0];
  // Each side then finds one anew. Keeping one that noise has chosen would tilt all pairs alike.
  constexpr worker::Pace kNone{.sets = 0};
  const Side& baseline = *contest_.sides[0];
  if (!contest_.decides || !baseline.is_like(*contest_.sides[1])) return kNone;
  const auto timer = [&](size_t side, const worker::Pace& pace) {
    return pair.try_pace(side, item.backward, pace, schedule);
  };
  return item.shared_pace.find(own, baseline.is_opperf(), timer).value_or(kNone);
}

void Turns::measure_pass(ProcessPair& pair, const Both<Layout>& layouts, Item& item) {
  Both<worker::Request> readying;
  const int records = layouts[0].spec().records / 2;
  const bool needs_more = item.bouts.size() >= kShortTurnPairs || is_uneven(item.timing(0)) ||
                          is_uneven(item.timing(1));
  const auto latest_ns = [&](size_t side) {
    return item.call_ns.at(side).empty() ? item.timing(side).median_ns
                                         : item.call_ns.at(side).back();
  };
  const Schedule schedule = schedule_for(
      {latest_ns(0), latest_ns(1)}, item.duel->chosen->cache != CacheState::warm,
      options_.device.is_gpu(), is_brief_ ? 0 : (is_confirming_ ? 4 : (needs_more ? 2 : 1)));
  const worker::Pace pace = pace_for(pair, item, schedule);
  for (const size_t side : {0, 1}) {
    double& checked_ns = item.checked_ns.at(side);
    if (checked_ns == 0) checked_ns = item.timing(side).min_ns;
    readying.at(side) = {.kind = worker::Request::Kind::ready,
                         .backward = item.backward,
                         .pace = pace,
                         .keeping = {.first_record = static_cast<int>(side) * records,
                                     .records = layouts[0].spec().guards ? records : 0,
                                     .below_ns = kSuspiciousShare * checked_ns,
                                     .draws_one = random_() % kBoutsPerAudit == 0}};
  }
  auto [bout, finished] = pair.take_turns(readying, schedule);
  for (const size_t side : {1, 0}) examine(layouts.at(side), item, side, finished.at(side));
  for (const size_t side : {0, 1})
    item.call_ns.at(side).push_back(worker::quantile_of(finished.at(side).samples_ns, 0.5));
  bout.key = item.duel->results[1].key();
  bout.backward = item.backward;
  contest_.store.add(bout);
  item.bouts.push_back(bout);
  for (const size_t side : contest_.decides ? std::vector<size_t>() : std::vector<size_t>{0, 1}) {
    worker::Reply& pooled = item.pooled.at(side);
    const std::vector<double>& samples = finished.at(side).samples_ns;
    pooled.samples_ns.insert(pooled.samples_ns.end(), samples.begin(), samples.end());
    pooled.calls_per_sample = finished.at(side).calls_per_sample;
  }
}

void Turns::examine(const Layout& layout, Item& item, size_t side, const worker::Reply& finished) {
  if (finished.witnesses.empty()) return;
  const Case& chosen = *item.duel->chosen;
  const Side& whose = *contest_.sides.at(side);
  SideWorker* reference = contest_.runner.reference_for(
      chosen, whose, item.duel->misses_alike ? contest_.sides.at(1 - side) : nullptr);
  try {
    Oracle(chosen, layout, whose, reference, options_.check, random_(), options_.timeout_seconds)
        .examine(item.backward ? Pass::backward : Pass::forward, finished.witnesses);
  } catch (const Fault& fault) {
    throw SideFault(side, fault);
  }
  if (finished.witnessed_ns > 0) item.checked_ns.at(side) = finished.witnessed_ns;
}

void Turns::end(Item& item, size_t side, reports::Status status, const std::string& reason) {
  reports::CaseResult& result = item.duel->results.at(side);
  end_pass(item.pass(side), status, "during the paired turns: " + reason);
  end_pass(result.backward, reports::Status::skipped, "the forward pass failed");
  if (!item.duel->misses_alike) contest_.store.add(result);
}

}  // namespace opperf::bench
