#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opperf::vision {

/// For each output along one axis, the inputs that it is a weighted sum of.
class Taps {
 public:
  struct Tap {
    int64_t index;
    double weight;

    bool operator==(const Tap&) const = default;
  };

  /// Adds to the next output. A weight of 0 reads nothing, so it spreads no NaN.
  void add(int64_t index, double weight);
  /// Adds the two inputs around `position`, which is moved to the nearest point of the axis.
  void interpolate(double position, int64_t inputs, double weight = 1);
  void end_output() { starts_.push_back(std::ssize(taps_)); }

  int64_t outputs() const { return std::ssize(starts_) - 1; }
  std::span<const Tap> operator[](int64_t output) const {
    return {taps_.data() + starts_[output], taps_.data() + starts_[output + 1]};
  }
  /// The most taps that an output has.
  int64_t widest() const;
  /// The taps of the gradient.
  Taps transposed(int64_t inputs) const;

 private:
  std::vector<int64_t> starts_ = {0};
  std::vector<Tap> taps_;
};

}  // namespace opperf::vision
