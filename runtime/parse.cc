#include "runtime/parse.h"

#include <charconv>
#include <cmath>

#include "runtime/error.h"

namespace opperf {
namespace {

template <class T>
bool read_all(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

bool read_integer(std::string_view text, int64_t& value) {
  if (text.ends_with('L')) text.remove_suffix(1);
  if (read_all(text, value)) return true;
  double real = 0;
  if (!read_all(text, real) || real != std::trunc(real) || std::abs(real) > 0x1p53) return false;
  value = static_cast<int64_t>(real);
  return true;
}

}  // namespace

int64_t parse_integer(std::string_view text) {
  int64_t value = 0;
  if (!read_integer(trim(text), value)) fail(in_quotes(text), " is not a 64-bit integer");
  return value;
}

double parse_real(std::string_view text) {
  double value = 0;
  if (!read_all(trim(text), value)) fail(in_quotes(text), " is not a number");
  return value;
}

bool parse_bool(std::string_view text) {
  const std::string word = lower(trim(text));
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  fail(in_quotes(text), " is neither true nor false");
}

std::vector<std::string_view> tuple_members(std::string_view text) {
  std::string_view body = trim(text);
  if ((body.starts_with('(') && body.ends_with(')')) ||
      (body.starts_with('[') && body.ends_with(']'))) {
    body = trim(body.substr(1, body.size() - 2));
    if (body.empty()) return {};
  }
  if (body.ends_with(',')) body.remove_suffix(1);
  return split(body, ',');
}

std::vector<int64_t> parse_tuple(std::string_view text) {
  std::vector<std::string_view> parts = tuple_members(text);
  if (parts.size() == 1 && text.find(',') == std::string_view::npos) parts = split(parts[0], 'x');
  std::vector<int64_t> values;
  for (const std::string_view part : parts) {
    if (!read_integer(part, values.emplace_back())) {
      fail(in_quotes(text), " is not a tuple of integers, such as (3,3)");
    }
  }
  return values;
}

bool is_none(std::string_view text) {
  text = trim(text);
  return text.size() == 4 && lower(text) == "none";
}

}  // namespace opperf
