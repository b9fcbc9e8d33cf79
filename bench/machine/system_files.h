// Reads the small text files of /proc and /sys. One that is missing reads as empty.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace opperf::bench {

/// The rest of the first line of the file that starts with `key`, without the separator.
inline std::string field(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    return line.substr(std::min(line.find_first_not_of(" \t:=", key.size()), line.size()));
  }
  return "";
}

/// The number that the text starts with, or 0.
inline int64_t leading_number(const std::string& text) {
  return std::strtoll(text.c_str(), nullptr, 10);
}

}  // namespace opperf::bench
