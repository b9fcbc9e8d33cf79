#include "bench/problem/sweep.h"

#include <algorithm>
#include <set>

#include "bench/operands/stored_values.h"
#include "runtime/error.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

constexpr size_t kMaxCombinations = 100'000;

struct Axis {
  std::string key;
  std::vector<std::string> values;
};

bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }

std::vector<std::string> values_of(std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos || names_stored_values(text)) return {std::string(text)};
  const size_t colon = text.find(':', dots);
  const int64_t first = parse_integer(text.substr(0, dots));
  const int64_t last = parse_integer(text.substr(dots + 2, colon - dots - 2));
  const std::string_view rule =
      colon == std::string_view::npos ? "1" : trim(text.substr(colon + 1));
  const bool multiplies = rule.starts_with('x');
  const int64_t step = parse_integer(rule.substr(multiplies ? 1 : 0));
  if (last < first || step < (multiplies ? 2 : 1) || (multiplies && first < 1)) {
    fail("the range ", in_quotes(text), " does not rise; write it as 256..4096:x2 or 64..256:+64");
  }
  std::vector<std::string> values;
  for (int64_t value = first; value <= last;) {
    values.push_back(to_text(value));
    if (values.size() > kMaxCombinations)
      fail("the range has more than ", kMaxCombinations, " values");
    if (multiplies ? __builtin_mul_overflow(value, step, &value)
                   : __builtin_add_overflow(value, step, &value))
      break;
  }
  return values;
}

std::vector<Axis> axes_of(const std::vector<std::string>& assignments) {
  std::vector<Axis> axes;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    const std::string key(trim(std::string_view(assignment).substr(0, equals)));
    if (equals == std::string::npos || key.empty())
      fail("--set ", in_quotes(assignment), " is not KEY=VALUE");
    auto axis = std::find_if(axes.begin(), axes.end(), [&](const Axis& a) { return a.key == key; });
    if (axis == axes.end()) axis = axes.insert(axes.end(), {key});
    try {
      for (std::string& value : values_of(trim(std::string_view(assignment).substr(equals + 1)))) {
        axis->values.push_back(std::move(value));
      }
    } catch (const Error& error) {
      fail("--set ", key, ": ", error.what());
    }
  }
  return axes;
}

/// The positions of capital letters that stand alone, between the separators of a shape or tuple.
std::vector<size_t> size_letters(const std::string& text) {
  const auto separates = [&](size_t i) {
    return i >= text.size() ||
           std::string_view("x,()[] :@").find(text[i]) != std::string_view::npos;
  };
  std::vector<size_t> positions;
  for (size_t i = 0; i < text.size() && !names_stored_values(text); ++i) {
    if (is_capital(text[i]) && separates(i - 1) && separates(i + 1)) positions.push_back(i);
  }
  return positions;
}

/// Replaces the letters by their values, and drops the keys that only define them.
ParamStrings with_sizes(const ParamStrings& settings, const std::set<std::string>& letters) {
  ParamStrings result;
  for (const auto& [key, text] : settings) {
    if (letters.contains(key)) continue;
    std::string value = text;
    for (const size_t position : size_letters(text)) {
      const std::string letter(1, text[position]);
      const auto size = std::find_if(settings.begin(), settings.end(),
                                     [&](const auto& s) { return s.first == letter; });
      if (size == settings.end())
        fail("--set ", key, "=", text, " needs --set ", letter, "=SIZE too");
      value.replace(position + value.size() - text.size(), 1, size->second);
    }
    result.emplace_back(key, value);
  }
  return result;
}

}  // namespace

std::vector<ParamStrings> expand_sweeps(const std::vector<std::string>& assignments) {
  std::vector<ParamStrings> combinations(1);
  // A capital letter that no value mentions stays a key, since inputs may be named A or B.
  std::set<std::string> letters;
  for (const Axis& axis : axes_of(assignments)) {
    if (combinations.size() * axis.values.size() > kMaxCombinations) {
      fail("the --set options give more than ", kMaxCombinations, " combinations");
    }
    std::vector<ParamStrings> crossed;
    for (const ParamStrings& combination : combinations) {
      for (const std::string& value : axis.values)
        crossed.emplace_back(combination).emplace_back(axis.key, value);
    }
    combinations = std::move(crossed);
    for (const std::string& value : axis.values) {
      for (const size_t position : size_letters(value)) letters.emplace(1, value[position]);
    }
  }
  for (ParamStrings& combination : combinations) combination = with_sizes(combination, letters);
  return combinations;
}

}  // namespace opperf::bench
