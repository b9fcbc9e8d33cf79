// A command for the reader of a report to paste into a shell.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace opperf::bench {

class ShellCommand {
 public:
  explicit ShellCommand(const std::string& program) : text_(quoted(program)) {}

  void add(const std::string& word) { add_unquoted(quoted(word)); }
  /// Adds nothing if the value is empty or the usual one.
  void add_option(const std::string& option, const std::string& value,
                  const std::string& usual = "") {
    if (value.empty() || value == usual) return;
    add(option);
    add(value);
  }
  /// For the shell to expand.
  void add_unquoted(const std::string& words) { text_ += " " + words; }

  const std::string& text() const { return text_; }

 private:
  static std::string quoted(const std::string& word) {
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 ||
             std::string_view("_-+=.,:/@%").find(static_cast<char>(c)) != std::string_view::npos;
    };
    if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
    std::string text = "'";
    for (const char c : word) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return text + "'";
  }

  std::string text_;
};

}  // namespace opperf::bench
