#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace opperf::test {

inline void expect_in_order(const std::string& text, const std::vector<std::string>& parts) {
  size_t position = 0;
  for (const std::string& part : parts) {
    position = text.find(part, position);
    ASSERT_NE(position, std::string::npos) << part << " is absent or too early in:\n" << text;
  }
}

}  // namespace opperf::test
