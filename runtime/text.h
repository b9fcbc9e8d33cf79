// Small string helpers. They avoid fmt because nvcc compiles this header too.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace opperf {

inline std::string to_text(std::string_view text) { return std::string(text); }
/// The shortest spelling that reads back as the same number.
std::string to_text(double value);
template <std::integral T>
std::string to_text(T value) {
  return std::to_string(value);
}

/// Concatenates everything that has a `to_text`.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  ((text += to_text(parts)), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) text += separator;
    text += to_text(part);
    first = false;
  }
  return text;
}

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string in_quotes(std::string_view text);
/// Splits at each `separator` outside round and square brackets, and trims the parts.
std::vector<std::string_view> split(std::string_view text, char separator);

/// `; did you mean "x"?` for the closest of `known`, or nothing if none is close.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& known);

}  // namespace opperf
