// Figures for people to read, to three significant digits.
#pragma once

#include <cstdint>
#include <string>

namespace opperf::reports {

std::string three_digits(double value);
/// `1.042`, or three digits far from 1
std::string ratio_text(double ratio);
/// `412 us`
std::string duration_text(double nanoseconds);
/// `8.00 MiB`
std::string bytes_text(double bytes);
/// `45 s` or `3 min 20 s`
std::string wait_text(double seconds);

}  // namespace opperf::reports
