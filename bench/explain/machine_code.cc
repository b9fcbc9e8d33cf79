#include "bench/explain/machine_code.h"

#include <algorithm>
#include <regex>
#include <sstream>

#include "runtime/error.h"

namespace opperf::bench {
namespace {

std::string output_if_any(const std::vector<std::string>& words) {
  try {
    return output_of(words);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

std::optional<int> vector_bits_in(const std::string& disassembly) {
  // Arithmetic alone counts, since scalar code moves and clears whole registers too.
  const std::string operation = R"(\tv?(?:add|sub|mul|div|max|min|sqrt|cmp|fn?m(?:add|sub))\w*)";
  const std::string packed =
      "(?:" + operation + R"(p[sd]|\tv?p(?:add|sub|mul|max|min|madd)\w+)\s.*%)";
  const std::string arm = R"(\tf?(?:add|sub|mul|div|max|min|mla|madd|cm)\w*\s+)";
  const std::array<std::pair<int, std::regex>, 4> kinds = {
      {{512, std::regex(packed + "zmm")},
       {256, std::regex(packed + "ymm")},
       {128, std::regex(packed + "xmm|" + arm + R"(v\d+\.(?:2d|4s|8h|16b))")},
       {0, std::regex(operation + R"(s[sd]\s|)" + arm + R"([sd]\d+,)")}}};
  for (const auto& [bits, pattern] : kinds) {
    if (std::regex_search(disassembly, pattern)) return bits;
  }
  return std::nullopt;
}

std::optional<int> vector_bits_of(const Frame& function) {
  if (function.symbol.empty() || !function.file.starts_with('/')) return std::nullopt;
  return vector_bits_in(output_if_any(
      {"objdump", "--no-show-raw-insn", "--disassemble=" + function.symbol, function.file}));
}

std::set<std::string> compiler_options_of(const std::string& file) {
  std::set<std::string> options;
  for (const std::string& line :
       lines_of(output_if_any({"readelf", "--debug-dump=info", "--debug-dump=no-follow-links",
                               "--dwarf-depth=1", file}))) {
    if (line.find("DW_AT_producer") == std::string::npos) continue;
    std::istringstream words(line);
    std::string level = "-O0";  // the last one counts
    for (std::string word; words >> word;) {
      if (word.starts_with("-O")) level = word;
      if (word.starts_with("-m") || word.starts_with("-f")) options.insert(word);
    }
    // Clang and the assembler note no options.
    if (line.find(" -g") != std::string::npos) options.insert(level);
  }
  return options;
}

}  // namespace opperf::bench
