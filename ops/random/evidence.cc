#include "ops/random/evidence.h"

#include <algorithm>
#include <cmath>

#include "runtime/error.h"

namespace opperf::rng {
namespace {

constexpr double kLogOdds = 27.7;  // log(10^12)
constexpr Cut kBelowAll{-HUGE_VAL, 0, 0};

/// The Kullback-Leibler divergence of a coin with this share of heads from one with chance p.
double divergence(double share, double p) {
  const auto part = [](double a, double b) { return a > 0 ? a * std::log(a / b) : 0; };
  return part(share, p) + part(1 - share, 1 - p);
}

}  // namespace

// Chernoff's bound, which Hoeffding (JASA 58, 1963) extends to unequal chances and to draws without
// replacement.
bool is_believable(double count, double trials, double least, double most) {
  if (count >= least && count <= most) return true;
  const double nearest = std::clamp(count < least ? least : most, 0.0, trials);
  return trials * divergence(count / trials, nearest / trials) <= kLogOdds;
}

void Evidence::add(std::span<const double> draws, std::span<const Cut> cuts) {
  below_.resize(cuts.size());
  const auto size = static_cast<double>(draws.size());
  constexpr size_t kCached = 2048;
  for (size_t start = 0; start < draws.size(); start += kCached) {
    const std::span<const double> part =
        draws.subspan(start, std::min(kCached, draws.size() - start));
    const int64_t length = std::ssize(part);
    for (size_t i = 0; i < cuts.size(); ++i) {
      const double at = cuts[i].at;
      double count = 0;
#pragma omp simd reduction(+ : count)
      for (int64_t j = 0; j < length; ++j) count += part[j] <= at ? 1.0 : 0.0;
      below_[i].count += count;
    }
  }
  for (size_t i = 0; i < cuts.size(); ++i) {
    below_[i].least += size * cuts[i].least;
    below_[i].most += size * cuts[i].most;
  }
  const size_t middle = cuts.size() / 2;
  const size_t reach = cuts.size() / 8;
  surprises_[0].add(draws, kBelowAll, cuts[middle]);
  if (reach > 0) surprises_[1].add(draws, cuts[middle - reach], cuts[middle + reach]);
}

void Evidence::Surprises::add(std::span<const double> draws, const Cut& low, const Cut& high) {
  const double least = std::max(0.0, high.least - low.most);
  const double most = std::min(1.0, high.most - low.least);
  const auto chance = static_cast<float>((least + most) / 2);
  const size_t start = values.size();
  values.resize(start + draws.size());
  for (size_t i = 0; i < draws.size(); ++i) {
    const int inside = int{draws[i] <= high.at} - int{draws[i] <= low.at};
    values[start + i] = static_cast<float>(inside) - chance;
  }
  doubt += static_cast<double>(draws.size()) * ((most - least) / 2 + 1e-7);
}

// The products are martingale differences with a range of at most 1, so Azuma's bound holds.
void Evidence::Surprises::require_independent(std::string_view name, int64_t lag) const {
  const int64_t pairs = std::ssize(values) - lag;
  if (lag <= 0 || pairs <= 0) return;
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < pairs; ++i) sum += values[i] * values[i + lag];
  if (std::abs(sum) > std::sqrt(static_cast<double>(pairs) * kLogOdds / 2) + doubt) {
    fail(name, " has draws that depend on those ", lag, " before them");
  }
}

void Evidence::require_fit(std::string_view name, int64_t row) const {
  const int64_t size = std::ssize(surprises_[0].values);
  const auto trials = static_cast<double>(size);
  for (size_t high = 0; high < below_.size(); ++high) {
    for (size_t low = 0; low <= high; ++low) {
      const Below from = low == 0 ? Below() : below_[low - 1];
      const double count = below_[high].count - from.count;
      const double least = below_[high].least - from.most;
      const double most = below_[high].most - from.least;
      if (is_believable(count, trials, least, most)) continue;
      const auto percent = [&](const Below& b) {
        return std::round(5e3 * (b.least + b.most) / trials) / 100;
      };
      fail(name, " does not follow its distribution: ", static_cast<int64_t>(count), " of ", size,
           " draws lie between the quantiles at ", percent(from), "% and ", percent(below_[high]),
           "%, where about ", std::llround((least + most) / 2), " should");
    }
  }
  // Vector lanes, blocks of work and threads that share their bits show at these distances.
  const std::array<int64_t, 11> lags = {1, 2, 3, 4, 8, 16, 64, 1024, row, size / 4, size / 2};
  for (const Surprises& surprises : surprises_) {
    for (const int64_t lag : lags) surprises.require_independent(name, lag);
  }
}

bool Closeness::operator()(double actual, double exact) const {
  if (actual == exact || (std::isnan(actual) && std::isnan(exact))) return true;
  // Other libraries hold parameters in float32, whatever the dtype.
  const double relative = std::max(2 * limits_.epsilon, 4 * 0x1p-23);
  const double allowed = relative * (std::abs(exact) + limits_.smallest_normal);
  if (std::isinf(actual)) return actual * exact > 0 && std::abs(exact) + allowed > limits_.largest;
  return std::isfinite(exact) && std::abs(actual - exact) <= allowed;
}

void Closeness::require(std::string_view name, int64_t element, double actual, double exact) const {
  if (!(*this)(actual, exact))
    fail("element ", element, " of ", name, " is ", actual, ", but should be ", exact);
}

}  // namespace opperf::rng
