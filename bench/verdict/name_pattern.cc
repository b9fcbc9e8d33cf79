#include "bench/verdict/name_pattern.h"

#include "runtime/text.h"

namespace opperf::bench {

void NamePattern::add(std::string_view name) {
  Pieces pieces(1);
  for (const char c : name) {
    const bool is_digit = c >= '0' && c <= '9';
    if (is_digit != (pieces.size() % 2 == 0)) pieces.emplace_back();
    pieces.back() += c;
  }
  Pieces text = pieces;
  for (size_t i = 1; i < text.size(); i += 2) text[i].clear();
  const auto [position, is_new] = by_text_.try_emplace(text, patterns_.size());
  if (is_new) patterns_.push_back(pieces);
  Pieces& pattern = patterns_[position->second];
  for (size_t i = 1; i < pattern.size(); i += 2) {
    if (pattern[i] != pieces[i]) pattern[i] = "*";
  }
}

std::string NamePattern::text() const {
  constexpr size_t kMostShown = 2;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(patterns_.size(), kMostShown); ++i)
    shown.push_back(join(patterns_[i], ""));
  return join(shown, ", ") + (patterns_.size() > kMostShown
                                  ? cat(" and ", patterns_.size() - kMostShown, " more")
                                  : "");
}

}  // namespace opperf::bench
