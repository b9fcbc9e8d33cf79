// The statistical tests behind the judges of random operators.
//
// Each test rests on a proven tail bound, not on an approximation, and rejects a right sampler with
// a probability below 10^-12. One judgement makes fewer than 500 of them.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/tensor.h"

namespace opperf::rng {

/// Whether `count` successes are believable in `trials` independent trials, or draws without
/// replacement, whose expected number of successes lies from `least` to `most`.
bool is_believable(double count, double trials, double least, double most);

/// A value, and bounds on the probability that a draw is not above it. They differ where rounding
/// may have moved a draw across.
struct Cut {
  double at;
  double least;
  double most;
};

/// Where cuts tell most: at the quantiles of these standard normal values.
inline constexpr std::array kCutScores = {-6.0, -4.5, -3.5, -2.75, -2.0, -1.5, -1.0, -0.5, 0.0,
                                          0.5,  1.0,  1.5,  2.0,   2.75, 3.5,  4.5,  6.0};
using Cuts = std::array<Cut, kCutScores.size()>;

/// Collects draws that should be independent, each from its own distribution.
class Evidence {
 public:
  /// The cuts ascend, and every call has as many.
  void add(std::span<const double> draws, std::span<const Cut> cuts);

  /// Throws an `Error` about `name` if the number of draws between any two cuts is off, or if draws
  /// are correlated with neighbours, in their side of the middle or in their distance from it.
  /// Draws that are `row` apart count as neighbours too.
  void require_fit(std::string_view name, int64_t row) const;

 private:
  struct Below {
    double count = 0;
    double least = 0;
    double most = 0;
  };
  /// For each draw, whether an event happened, less its probability.
  struct Surprises {
    std::vector<float> values;
    double doubt = 0;  ///< the total uncertainty of those probabilities

    void add(std::span<const double> draws, const Cut& low, const Cut& high);
    void require_independent(std::string_view name, int64_t lag) const;
  };

  std::vector<Below> below_;
  std::array<Surprises, 2> surprises_;
};

/// Whether `actual` is `exact` but for a few roundings to `dtype`.
class Closeness {
 public:
  explicit Closeness(DType dtype) : limits_(float_limits(dtype)) {}
  bool operator()(double actual, double exact) const;
  /// Throws an `Error` that names the element if it is not.
  void require(std::string_view name, int64_t element, double actual, double exact) const;

 private:
  FloatLimits limits_;
};

}  // namespace opperf::rng
