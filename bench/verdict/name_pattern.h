#pragma once

#include <map>
#include <string>
#include <vector>

namespace opperf::bench {

/// Says many names in a few words: `layer_1.norm_0` and `layer_2.norm_0` become `layer_*.norm_0`.
class NamePattern {
 public:
  void add(std::string_view name);
  std::string text() const;

 private:
  /// Text and numbers in turn.
  using Pieces = std::vector<std::string>;
  std::vector<Pieces> patterns_;
  std::map<Pieces, size_t> by_text_;
};

}  // namespace opperf::bench
