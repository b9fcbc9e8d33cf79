// The reference's side of a check. It runs in a worker of its own, so that the provider cannot
// touch the answers, and so that a fault in the reference also costs only one case.
#pragma once

#include <optional>

#include "bench/check/compare.h"
#include "bench/operands/inputs.h"
#include "bench/operands/layout.h"
#include "bench/side/reference_service.h"
#include "bench/side/yardstick.h"

namespace opperf::bench {

struct CheckOptions {
  enum class Mode : uint8_t {
    automatic,  ///< sampled where the reference is costly
    full,
    sampled,
    off
  };
  Mode mode = Mode::automatic;
  bool allows_tf32 = false;  ///< the factors of float32 sums may be rounded to 11 bits
  /// Either one replaces the scaled tolerance by `atol + rtol * |reference|`.
  std::optional<double> rtol;
  std::optional<double> atol;
};

/// Knows the right results for one case.
class Oracle {
 public:
  /// `tested` is where the provider's tensors lie. A provider that `is_foreign` is no opperf: it
  /// has neither our hidden outputs nor our random numbers. The `yardstick`, if there is one,
  /// stands in for the reference of a declared operator.
  Oracle(const Case& checked, const Layout& tested, ReferenceService& service,
         const CheckOptions& options, uint64_t seed, bool is_foreign = false,
         std::optional<Yardstick> yardstick = {});

  /// Whether the provider need not write that slot.
  bool is_exempt(Group group, const Slot& slot) const;
  /// False if nothing can tell whether the pass's values are right.
  bool can_judge(Pass pass) const { return can_judge_.at(static_cast<size_t>(pass)); }

  /// Whether the reference covers only some rows of the batch. The gradients of the other rows'
  /// outputs are then zero during a check, so that the gradients of shared weights are checked in
  /// full.
  bool is_sampled() const { return !rows_.empty(); }
  /// `values`, `sampled`, `baseline`, or the kind of the pass's judge.
  std::string kind(Pass pass) const;
  int64_t shared_bytes() const;
  /// An estimate of what the reference worker allocates.
  int64_t working_bytes() const;

  /// Computes the reference for the operands now in `tested`, with the random numbers of `seed`.
  void prepare(Flavour flavour, uint64_t seed, double seconds);
  /// What is wrong with the pass's results in `tested`, if anything. Forward comes first.
  std::optional<std::string> judge(Pass pass);

 private:
  bool needs_reference() const;
  void compute(const std::string& provider, const Layout& layout) const;
  void consult_yardstick();
  bool depends_on_seed();
  void silence_hidden_outputs() const;
  void require_numbers() const;
  std::optional<std::string> ask_judge(Pass pass) const;
  bool is_batched(Group group, const Slot& slot) const;
  void copy_operands(const Layout& target) const;
  void silence_other_rows() const;
  std::optional<std::string> judge(Pass pass, Group group, size_t index);

  const Plan& plan_;
  const Layout& tested_;
  ReferenceService& service_;
  CheckOptions options_;
  std::vector<int64_t> rows_;
  Layout values_;
  std::optional<Layout> terms_;  ///< the sizes of the terms behind the values
  bool has_terms_ = false;
  bool is_foreign_;
  bool may_depend_on_seed_;
  std::optional<Yardstick> yardstick_;
  std::optional<Layout> stand_in_;  ///< the yardstick's tensors
  std::array<bool, 2> can_judge_ = {true, true};
  Flavour flavour_ = Flavour::ordinary;
  uint64_t random_seed_ = 0;
  double seconds_ = 0;
};

}  // namespace opperf::bench
