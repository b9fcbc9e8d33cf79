#include "bench/check/appeal.h"

#include <algorithm>
#include <cmath>

#include "bench/operands/blocks.h"
#include "bench/operands/structure.h"

namespace opperf::bench {
namespace {

/// Far below the rounding of float32, and far above that of the reference.
constexpr double kLeastNudge = 0x1p-36;
/// Rounds come in pairs, which move each element both ways. An appeal ends with so many rounds in a
/// row that explain nothing.
constexpr int kFruitlessRounds = 6;
/// The middle one of three that tie stays there in a third of the pairs. So a few elements that
/// should be exact get more rounds.
constexpr int kFruitlessRoundsForFew = 48;
constexpr size_t kFew = 16;
constexpr int kMostRounds = 256;
/// A problem may have kinks all through it, and with more rounds some would reach every element.
constexpr int kMostRoundsForProblem = 8;
/// A kernel rounds several times where a nudge moves its operands once.
constexpr double kRoundings = 4;
/// In float32 and float64, so many epsilons make that as much as the sound tolerance.
constexpr double kWideNudge = 128;

/// From 0.5 to 1 in size, with either sign.
double share_for(uint64_t seed, int64_t element) {
  uint64_t bits = (seed + static_cast<uint64_t>(element)) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 32)) * 0xbf58476d1ce4e5b9U;
  bits ^= bits >> 29;
  const double size = 0.5 + static_cast<double>(bits >> 11) * 0x1p-54;
  return (bits & 1024) != 0 ? size : -size;
}

/// Whole numbers are exact by design, so a tie among them is part of the operator's meaning.
bool can_move(const Appeal& appeal, const Layout& layout, Group group, const Slot& slot) {
  if (slot.dtype != "float64") return false;
  if (group == Group::out_grads) return true;
  if (appeal.answers.is_of_problem()) return !is_all_whole(layout.operand(slot));
  return appeal.plan.domain(slot.position).kind != Domain::Kind::integers;
}

/// Moves the operands by up to `size` times themselves. An element whose own gradient is disputed
/// moves furthest, so that it gets its turn to win a tie among many, and to leave a kink.
void nudge(const Appeal& appeal, const Layout& layout, double size, int round) {
  const double signed_size = round % 2 == 0 ? size : -size;
  for (const Group group : {Group::inputs, Group::out_grads}) {
    for (const Slot& slot : layout.slots(group)) {
      if (!can_move(appeal, layout, group, slot)) continue;
      const uint64_t seed = derive_seed(round / 2, slot.name);
      const Tensor operand = layout.operand(slot);
      auto* const values = operand.as<double>();
      std::vector<std::pair<int64_t, double>> own;
      if (appeal.group == Group::in_grads && group == Group::inputs &&
          layout.slots(Group::in_grads)[appeal.index].position == slot.position) {
        for (const Dispute& dispute : appeal.disputes)
          own.emplace_back(dispute.expected_index, values[dispute.expected_index]);
      }
      for_chunks(operand.size(), [&](int64_t start, int64_t count) {
        for (int64_t i = start; i < start + count; ++i)
          values[i] += signed_size * share_for(seed, i) * std::abs(values[i]);
      });
      for (const auto& [index, value] : own) {
        if (size > kLeastNudge) {
          values[index] = value + signed_size * std::abs(value);
        } else if (round / 2 % 2 == 0) {
          // On top of its own share, or tied elements would stay tied. Without it, in every other
          // pair of rounds, it can also land in the middle of a tie.
          values[index] += 4 * signed_size * (value == 0 ? 1 : std::abs(value));
        }
      }
    }
  }
}

enum class Ruling : uint8_t { explained, may_yet_be, unexplained };

/// Nudges the operands until no dispute is left or none gives way. `rule` gets a dispute, how far
/// the reference has moved there at most, and how far at any disputed element.
template <class Rule>
void hear(const Appeal& appeal, double size, const Rule& rule) {
  std::vector<Dispute>& disputes = appeal.disputes;
  std::vector<double> moves(disputes.size());
  double furthest = 0;
  const auto patience = [&] {
    const auto is_exact = [](const Dispute& dispute) { return dispute.allowed == 0; };
    return disputes.size() <= kFew && std::ranges::all_of(disputes, is_exact)
               ? kFruitlessRoundsForFew
               : kFruitlessRounds;
  };
  const int most_rounds = appeal.answers.is_of_problem() ? kMostRoundsForProblem : kMostRounds;
  for (int round = 0, fruitless = 0;
       !disputes.empty() && fruitless < patience() && round < most_rounds; ++round) {
    const Tensor moved =
        appeal.answers.nudged(appeal.group, appeal.index,
                              [&](const Layout& layout) { nudge(appeal, layout, size, round); });
    Block block;
    for (size_t i = 0; i < disputes.size(); ++i) {
      const double value = read_block(moved, disputes[i].expected_index, 1, block)[0];
      if (const double move = std::abs(value - disputes[i].expected); std::isfinite(move))
        moves[i] = std::max(moves[i], move);
      furthest = std::max(furthest, moves[i]);
    }
    size_t kept = 0;
    bool all_may_yet_be = true;
    for (size_t i = 0; i < disputes.size(); ++i) {
      const Ruling ruling = rule(disputes[i], moves[i], furthest);
      if (ruling == Ruling::explained) continue;
      all_may_yet_be &= ruling == Ruling::may_yet_be;
      moves[kept] = moves[i];
      disputes[kept++] = disputes[i];
    }
    fruitless = kept == disputes.size() && !all_may_yet_be ? fruitless + 1 : 0;
    disputes.resize(kept);
  }
}

}  // namespace

void Appeal::excuse_ties() const {
  if (plan.dtype() == DType::float64) return;
  hear(*this, kLeastNudge, [](const Dispute& dispute, double move, double furthest) {
    const bool jumps = move > dispute.allowed + 1e4 * kLeastNudge * std::abs(dispute.expected);
    if (!jumps) return Ruling::unexplained;
    // In a tie among many, each round lets only one of them win.
    return dispute.error() <= dispute.allowed + 1.01 * furthest ? Ruling::explained
                                                                : Ruling::may_yet_be;
  });
}

double Appeal::excuse_rounding(double epsilon) const {
  double largest = 0;
  const bool is_wide = epsilon <= float_limits(DType::float32).epsilon;
  hear(*this, (is_wide ? kWideNudge : 1) * epsilon,
       [&](const Dispute& dispute, double move, double /*furthest*/) {
         if (dispute.error() > dispute.allowed + kRoundings * move) return Ruling::unexplained;
         largest = std::max(largest, dispute.error_eps);
         return Ruling::explained;
       });
  return largest;
}

}  // namespace opperf::bench
