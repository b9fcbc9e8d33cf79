// What the reference makes of one call's operands. It runs in a worker of its own, so that a kernel
// cannot touch the answers, and so that a fault in the reference also costs only one case.
#pragma once

#include <functional>

#include "bench/check/compare.h"
#include "bench/operands/inputs.h"
#include "bench/operands/layout.h"
#include "bench/side/side_worker.h"

namespace opperf::bench {

/// A call of the side that is checked, as the harness can make it again.
struct TestedCall {
  Flavour flavour = Flavour::ordinary;
  uint64_t seed = 0;  ///< of its random numbers
  uint64_t key = 0;   ///< of its operands, as `worker::write_values` takes it
  int record = 0;     ///< holds its results

  bool operator==(const TestedCall&) const = default;
};

/// A case, where its tested tensors lie, and who knows better.
struct Inquiry {
  const Case& checked;
  const Layout& tested;
  SideWorker& reference;
  double seconds;  ///< for each answer
};

/// Its methods throw `Fault` if the reference fails. They may move the reference's memory, so a
/// tensor lasts only until the next answer is computed. Only one may be in use at a time.
class Answers {
 public:
  /// For those rows of the batch, or without any for all of it.
  Answers(const Inquiry& inquiry, const TestedCall& call, std::vector<Rows> rows,
          bool with_backward);

  const Layout& layout() const { return layout_; }
  bool is_of_problem() const { return inquiry_.checked.problem != nullptr; }
  bool has_backward() const { return has_backward_; }
  /// None for a tensor that all rows share.
  std::vector<Rows> rows_of(Group group, const Slot& slot) const;

  /// Of the slot at that index in the group.
  Tensor values(Group group, size_t index) const;
  /// As it was before the call.
  Tensor input(size_t index) const { return layout_.operand(layout_.slots(Group::inputs)[index]); }
  /// The size of the terms behind the values, which is computed when it is first asked for. A
  /// problem's reference gives its values in the case's dtype instead.
  Tensor terms(Group group, size_t index);
  /// The values once `nudge` has changed float64 copies of the operands.
  Tensor nudged(Group group, size_t index, const std::function<void(const Layout&)>& nudge);

 private:
  void require_written() const;

  Inquiry inquiry_;
  TestedCall call_;
  std::vector<Rows> rows_;
  Plan plan_;  ///< of those rows
  Layout layout_;
  bool has_backward_;
  bool has_terms_ = false;
};

/// What the operator's `Judge` finds wrong with the call's results, if anything.
std::optional<std::string> ask_judge(const Inquiry& inquiry, const TestedCall& call, Pass pass);

}  // namespace opperf::bench
