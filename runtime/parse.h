// Reads values in the spellings that Python and people give them, whatever the locale.
// Each function throws `Error`, quoting the text, if it is anything else.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace opperf {

/// `3`, `+3`, `3L`, or a real number that is whole, such as `3.0` or `1e6`.
int64_t parse_integer(std::string_view text);
/// `0.5`, `1e-5`, `inf`, `nan`.
double parse_real(std::string_view text);
/// `True`, `false`, `1`, `0`.
bool parse_bool(std::string_view text);
/// `(3, 3)`, `[3,3]`, `(3,)`, `3,3`, `3x3`, `3` or `()`.
std::vector<int64_t> parse_tuple(std::string_view text);
/// The members of a tuple in any of those spellings but `3x3`. It never throws.
std::vector<std::string_view> tuple_members(std::string_view text);
/// Whether the text is `None`.
bool is_none(std::string_view text);

}  // namespace opperf
