// Order statistics. Every function takes samples sorted in ascending order, at least one.
#pragma once

#include <array>
#include <optional>
#include <vector>

namespace opperf::worker {

/// Interpolates linearly between the samples; `share` is from 0 to 1.
double quantile(const std::vector<double>& sorted, double share);

/// The same, for samples in any order.
double quantile_of(std::vector<double> samples, double share);

/// Two samples that enclose the true median with a probability of at least 95%, whatever the
/// distribution, if the samples are independent. Fewer than 6 samples give none.
std::optional<std::array<double, 2>> median_interval(const std::vector<double>& sorted);

}  // namespace opperf::worker
