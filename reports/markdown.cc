#include "reports/markdown.h"

#include <cctype>

#include "reports/cause_view.h"
#include "reports/comparison_markdown.h"
#include "reports/grid.h"
#include "reports/lineup_view.h"
#include "reports/profile_view.h"
#include "reports/remarks.h"
#include "reports/scores.h"
#include "reports/side_details.h"
#include "reports/totals.h"

namespace opperf::reports {
namespace {

std::string bullets(const std::vector<std::string>& lines, const std::string& indent = "") {
  std::string text;
  for (const std::string& line : lines) text += indent + "- " + markdown_escaped(line) + "\n";
  return text;
}

std::string tables_of(const Grid& grid, const char* heading = "##") {
  std::string header = "|";
  std::string rule = "|";
  for (const Column& column : grid.columns) {
    header += " " + markdown_escaped(column.title) + " |";
    rule += column.numeric ? "--:|" : "---|";
  }
  header += "\n" + rule + "\n";
  std::string text;
  for (const Section& section : grid.sections) {
    if (!section.category.empty())
      text += std::string("\n") + heading + " " + markdown_escaped(section.category) + "\n";
    text += "\n" + header;
    for (const auto& row : section.rows) {
      text += "|";
      for (const std::string& cell : row) text += " " + markdown_escaped(cell) + " |";
      text += "\n";
    }
  }
  return text;
}

std::string with_legend(const Grid& grid) {
  return tables_of(grid) + (grid.remarks.empty() ? "" : "\n") + bullets(grid.remarks);
}

std::string notes_markdown(const Grid& grid) {
  return grid.remarks.empty() ? "" : "\n## Notes\n\n" + bullets(grid.remarks);
}

std::string sides_markdown(const Run& run) {
  std::string text;
  for (const SideDetails& side : side_details_of(run))
    text += bullets({side.label}) + bullets(side.lines, "  ");
  return text.empty() ? text : folded("The sides, and how they differ", text);
}

/// All that follows the title of a run that is lined up.
std::string lineup_markdown(const Run& run, const Grid& details) {
  const LineupView view = view_lineup(run);
  std::string means;
  for (const Listing& listing : view.means) means += listing_markdown(listing);
  return bullets(details.heading) + bullets(view.summaries) + bullets(caveats_of(run)) +
         bullets(totals_text(run)) + with_legend(score_grid(run)) + with_legend(view.grid) +
         notes_markdown(details) +
         (means.empty() ? "" : folded("Geometric means by category", means)) +
         folded("Details: rates, ceilings, errors and implementations", tables_of(details, "###"));
}

}  // namespace

std::string folded(const std::string& summary, const std::string& body) {
  return "\n<details><summary>" + summary + "</summary>\n\n" + body + "\n</details>\n";
}

// An underscore inside a word means nothing to Markdown, so it is left alone.
std::string markdown_escaped(const std::string& text) {
  const auto is_word = [&](size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool special = std::string_view("\\`*[]<>|&~#$").find(c) != std::string_view::npos ||
                         (c == '_' && !(is_word(i - 1) && is_word(i + 1)));
    if (special) result += '\\';
    result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    // No backslash keeps GitHub from notifying @name, but a zero-width space does.
    if (c == '@' && !is_word(i - 1) && is_word(i + 1)) result += "&#8203;";
  }
  return result;
}

std::string to_markdown(const Run& run) {
  constexpr size_t kMostNodes = 100;
  if (run.profile) return view_markdown(run, view_profile(run, *run.profile, kMostNodes));
  if (run.explanation) return view_markdown(run, view_explanation(run, *run.explanation));
  if (run.decision) return decision_markdown(run, *run.decision);
  const Run shown = without_idle_passes(run);
  const Grid grid = make_grid(shown);
  const std::string body = is_lined_up(run) ? lineup_markdown(shown, grid)
                                            : grid.summary + "\n\n" + bullets(totals_text(run)) +
                                                  bullets(grid.heading) + bullets(caveats_of(run)) +
                                                  notes_markdown(grid) + tables_of(grid);
  return "# opperf results\n\n" + body + sides_markdown(run);
}

}  // namespace opperf::reports
