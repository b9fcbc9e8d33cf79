#include "bench/problem/formula.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "runtime/error.h"

namespace opperf::bench {
namespace {

bool is_name_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

struct Parser {
  std::string_view whole;
  const std::function<double(const std::string&)>& value_of;
  std::string_view rest = whole;

  [[noreturn]] void refuse() const {
    fail(in_quotes(whole), " is not a formula of numbers, names, + - * / and brackets");
  }

  bool take(char sign) {
    rest = trim(rest);
    if (!rest.starts_with(sign)) return false;
    rest.remove_prefix(1);
    return true;
  }

  double factor() {
    if (take('(')) {
      const double value = sum();
      if (!take(')')) refuse();
      return value;
    }
    const std::string word(rest.begin(),
                           std::find_if_not(rest.begin(), rest.end(), is_name_character));
    if (is_name(word)) {
      rest.remove_prefix(word.size());
      return value_of(word);
    }
    double value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc()) refuse();
    rest.remove_prefix(end - rest.data());
    return value;
  }

  double product() {
    for (double value = factor();;) {
      if (take('*')) {
        value *= factor();
      } else if (take('/')) {
        value /= factor();
      } else {
        return value;
      }
    }
  }

  double sum() {
    for (double value = product();;) {
      if (take('+')) {
        value += product();
      } else if (take('-')) {
        value -= product();
      } else {
        return value;
      }
    }
  }
};

}  // namespace

double evaluate_formula(std::string_view text,
                        const std::function<double(const std::string&)>& value_of) {
  constexpr size_t kLongest = 1000;  // which bounds the recursion
  if (text.size() > kLongest) fail("a formula may have ", kLongest, " characters at most");
  Parser parser{text, value_of};
  const double value = parser.sum();
  if (!trim(parser.rest).empty()) parser.refuse();
  return value;
}

bool is_name(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::all_of(text.begin(), text.end(), is_name_character);
}

}  // namespace opperf::bench
