#include "reports/side_details.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "reports/units.h"

namespace opperf::reports {
namespace {

void add_pairs(const char* title, const TextMap& pairs, const char* between, SideDetails& details) {
  std::vector<std::string> texts;
  for (const auto& [key, value] : pairs)
    texts.push_back(fmt::format("{}{}{}", key, between, value));
  if (!texts.empty()) details.lines.push_back(fmt::format("{}: {}", title, fmt::join(texts, ", ")));
}

void add_compile_time(const Run& run, SideDetails& details) {
  double total_ns = 0;
  for (const CaseResult& result : run.results) {
    if (result.provider == details.label) total_ns += compile_ns_of(result);
  }
  if (total_ns > 0) details.lines.push_back("compiling: " + duration_text(total_ns) + " in all");
}

/// The side with the longest label that the line starts with.
SideDetails* owner_of(const std::string& line, std::vector<SideDetails>& sides) {
  SideDetails* owner = nullptr;
  for (SideDetails& side : sides) {
    if (line.starts_with(side.label + ": ") &&
        (owner == nullptr || side.label.size() > owner->label.size()))
      owner = &side;
  }
  return owner;
}

}  // namespace

double compile_ns_of(const CaseResult& result) {
  const auto of = [](const PassResult& pass) {
    return pass.timing ? pass.timing->compile_ns.value_or(0) : 0;
  };
  return of(result.forward) + of(result.backward);
}

std::vector<SideDetails> side_details_of(const Run& run) {
  std::vector<SideDetails> sides;
  for (const Side& side : run.sides) {
    if (run.sides.size() == 1 && !side.source) break;
    SideDetails& details = sides.emplace_back(SideDetails{side.provider});
    if (side.source) details.lines.push_back("source: " + *side.source);
    const Side& first = *std::ranges::find(run.sides, side.libraries, &Side::libraries);
    if (&first == &side || side.libraries.size() < 2) {
      add_pairs("versions", side.libraries, " ", details);
    } else {
      details.lines.push_back("versions: as " + first.provider);
    }
    add_pairs("variables", side.variables, "=", details);
    add_compile_time(run, details);
  }
  SideDetails unnamed{"the sides"};
  for (const std::string& line : run.differences) {
    SideDetails* owner = owner_of(line, sides);
    const size_t rest = owner != nullptr ? owner->label.size() + 2 : 0;
    // In an older result's `torch: unset -> 2.13`, the first word is a library and not a label.
    const bool is_bare =
        line.find(": ", rest) == std::string::npos && line.find(" -> ", rest) != std::string::npos;
    if (owner == nullptr || is_bare) {
      unnamed.lines.push_back("differ in " + line);
    } else {
      owner->lines.push_back(
          fmt::format("differs from {} in {}", run.sides[0].provider, line.substr(rest)));
    }
  }
  sides.push_back(std::move(unnamed));
  std::erase_if(sides, [](const SideDetails& side) { return side.lines.empty(); });
  return sides;
}

}  // namespace opperf::reports
