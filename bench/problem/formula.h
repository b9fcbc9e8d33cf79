#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace opperf::bench {

/// Evaluates numbers and names joined by `+ - * /` and round brackets. Throws `Error` for any other
/// text.
double evaluate_formula(std::string_view text,
                        const std::function<double(const std::string&)>& value_of);

/// Whether the text is a C identifier.
bool is_name(std::string_view text);

}  // namespace opperf::bench
