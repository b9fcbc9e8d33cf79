#include "reports/units.h"

#include <fmt/format.h>

#include <cmath>
#include <initializer_list>

namespace opperf::reports {
namespace {

std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= step - 0.5 && unit + 1 != units.end(); ++unit) value /= step;
  return three_digits(value) + " " + *unit;
}

}  // namespace

std::string three_digits(double value) {
  int decimals = 0;
  for (double limit = 99.95; std::abs(value) < limit && value != 0 && decimals < 6; limit /= 10)
    ++decimals;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string ratio_text(double ratio) {
  return ratio >= 0.1 && ratio < 9.9995 ? fmt::format("{:.3f}", ratio) : three_digits(ratio);
}

std::string duration_text(double nanoseconds) {
  return scaled(nanoseconds, 1000, {"ns", "us", "ms", "s"});
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  return scaled(bytes / 1024, 1024, {"KiB", "MiB", "GiB", "TiB", "PiB"});
}

std::string wait_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(seconds));
  if (whole < 100) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

}  // namespace opperf::reports
