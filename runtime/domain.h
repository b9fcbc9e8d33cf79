#pragma once

#include <cstdint>
#include <string>

namespace opperf {

/// The values that are meaningful for a tensor input, from which benchmark inputs are drawn.
struct Domain {
  enum class Kind : uint8_t {
    normal,    ///< standard normal
    uniform,   ///< in (low, high)
    nonzero,   ///< magnitude in (low, high), with either sign
    integers,  ///< whole numbers from low to high, both included
  };

  Kind kind = Kind::normal;
  double low = 0;
  double high = 0;
  double zero_share = 0;  ///< the share of elements that are replaced by 0
  double nan_share = 0;
  /// The values are positions or counts, so hard inputs must stay inside the domain too.
  bool strict = false;

  static constexpr Domain normal() { return {}; }
  static constexpr Domain uniform(double low, double high) { return {Kind::uniform, low, high}; }
  static constexpr Domain positive() { return uniform(0.1, 10); }
  static constexpr Domain unit() { return uniform(-0.9, 0.9); }
  static constexpr Domain nonzero() { return {Kind::nonzero, 0.5, 4}; }
  /// Few distinct values, so that equal elements and zeros are common.
  static constexpr Domain ties() { return {Kind::integers, 0, 1}; }
  static constexpr Domain indices(int64_t first, int64_t last) {
    return {Kind::integers, static_cast<double>(first), static_cast<double>(last), 0, 0, true};
  }

  constexpr Domain with_zeros(double share) const {
    Domain domain = *this;
    domain.zero_share = share;
    return domain;
  }
  constexpr Domain with_nans(double share) const {
    Domain domain = *this;
    domain.nan_share = share;
    return domain;
  }
};

std::string to_text(const Domain& domain);

}  // namespace opperf
