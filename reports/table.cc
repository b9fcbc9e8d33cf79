#include "reports/table.h"

#include <algorithm>
#include <cstdint>

#include "reports/cause_view.h"
#include "reports/grid.h"
#include "reports/lineup_view.h"
#include "reports/profile_view.h"
#include "reports/remarks.h"
#include "reports/scores.h"
#include "reports/side_details.h"
#include "reports/totals.h"

namespace opperf::reports {
namespace {

/// Control characters in a stored file or in a crash's last words must not steer the terminal.
std::string harmless(std::string text, std::string_view kept = "") {
  for (char& c : text) {
    const bool is_control = static_cast<unsigned char>(c) < ' ' || c == '\x7f';
    if (is_control && kept.find(c) == std::string_view::npos) c = ' ';
  }
  return text;
}

/// In characters.
size_t width_of(const std::string& text) {
  return static_cast<size_t>(std::count_if(text.begin(), text.end(), [](char c) {
    return (static_cast<unsigned char>(c) & 0xC0U) != 0x80U;
  }));
}

/// Breaks a text where it is too wide, after a `separator` that is outside parentheses.
std::vector<std::string> wrapped(const std::string& text, char separator, size_t width) {
  std::vector<std::string> lines(1);
  std::string item;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    item += c;
    depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if ((c != separator || depth > 0) && i + 1 < text.size()) continue;
    if (!lines.back().empty() && lines.back().size() + item.size() > width) lines.emplace_back();
    lines.back() += item;
    item.clear();
  }
  return lines;
}

std::string line_of(const std::vector<std::string>& cells, const std::vector<Column>& columns,
                    const std::vector<size_t>& widths) {
  std::string line;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (widths[i] == 0) continue;
    const std::string padding(widths[i] - width_of(cells[i]), ' ');
    line += (columns[i].numeric ? padding + cells[i] : cells[i] + padding) + "  ";
  }
  return harmless(line.erase(line.find_last_not_of(' ') + 1)) + "\n";
}

struct Fit {
  size_t name_width;
  size_t case_width;
  int most_dispensable;
};

/// The row as one line or more. The further lines of a name are indented.
std::vector<std::vector<std::string>> lines_for(std::vector<std::string> row, Fit fit) {
  const std::vector<std::string> name = wrapped(row[0], '_', fit.name_width);
  const std::vector<std::string> arguments = wrapped(row[Grid::kCaseColumn], ',', fit.case_width);
  std::vector<std::vector<std::string>> lines(std::max(name.size(), arguments.size()),
                                              std::vector<std::string>(row.size()));
  lines[0] = std::move(row);
  for (size_t i = 0; i < name.size(); ++i) lines[i][0] = (i > 0 ? "  " : "") + name[i];
  for (size_t i = 0; i < arguments.size(); ++i) lines[i][Grid::kCaseColumn] = arguments[i];
  return lines;
}

/// The sections as text. Sets `width` to that of the widest line possible.
std::string lay_out(Grid grid, Fit fit, size_t& width) {
  std::vector<std::string> titles;
  std::vector<size_t> widths;
  for (const Column& column : grid.columns) {
    titles.push_back(column.title);
    widths.push_back(width_of(column.title));
  }
  for (Section& section : grid.sections) {
    for (std::vector<std::string>& row : std::exchange(section.rows, {})) {
      for (std::vector<std::string>& line : lines_for(std::move(row), fit)) {
        for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], width_of(line[i]));
        section.rows.push_back(std::move(line));
      }
    }
    widths[0] = std::max(widths[0], section.category.size() + 2);
  }
  width = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (grid.columns[i].dispensable > fit.most_dispensable) widths[i] = 0;
    if (widths[i] > 0) width += widths[i] + (i > 0 ? 2 : 0);
  }
  std::string text;
  for (const Section& section : grid.sections) {
    if (!section.category.empty()) titles[0] = "[" + section.category + "]";
    text += "\n" + line_of(titles, grid.columns, widths);
    for (const auto& row : section.rows) text += line_of(row, grid.columns, widths);
  }
  return text;
}

std::string lay_out_within(const Grid& grid, size_t width) {
  constexpr std::array<Fit, 9> kFits = {{{48, 36, 5},
                                         {48, 24, 5},
                                         {36, 24, 5},
                                         {36, 24, 4},
                                         {36, 24, 3},
                                         {36, 24, 2},
                                         {36, 24, 1},
                                         {24, 1, 1},
                                         {24, 1, 0}}};
  std::string text;
  for (const Fit fit : kFits) {
    size_t needed = 0;
    text = lay_out(grid, fit, needed);
    if (needed <= width) break;
  }
  return text;
}

std::string lines_of(const std::vector<std::string>& lines, const char* prefix = "") {
  std::string text;
  for (const std::string& line : lines) text += prefix + harmless(line) + "\n";
  return text;
}

/// Neither cases nor commands are wrapped, so that they can be copied.
std::string lay_out(const Listing& listing) {
  std::vector<std::string> titles;
  std::vector<size_t> widths;
  for (const Column& column : listing.columns) {
    titles.push_back(column.title);
    widths.push_back(column.title.size());
  }
  for (const Entry& entry : listing.entries) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], width_of(entry.cells[i]));
  }
  std::string text =
      "\n[" + harmless(listing.title) + "]\n" + line_of(titles, listing.columns, widths);
  for (const Entry& entry : listing.entries) {
    text += line_of(entry.cells, listing.columns, widths) + lines_of(entry.notes, "    ");
    if (entry.command)
      text += "    to reproduce:\n      " + harmless(*entry.command, "\n\t") + "\n";
    if (entry.explain) text += "    to explain:\n      " + harmless(*entry.explain, "\n\t") + "\n";
  }
  return text;
}

std::string text_of(const ComparisonView& view) {
  std::string text = lines_of(view.heading);
  for (const Listing& listing : view.listings) text += lay_out(listing);
  return text + "\n" + lines_of(view.legend);
}

/// The sections, and under them the remarks.
std::string text_of(const Grid& grid, size_t width) {
  return lay_out_within(grid, width) + (grid.remarks.empty() ? "" : "\n") + lines_of(grid.remarks);
}

std::string sides_text(const Run& run) {
  std::string text;
  for (const SideDetails& side : side_details_of(run))
    text += lines_of({side.label}) + lines_of(side.lines, "    ");
  return text.empty() ? text : "\n" + text;
}

/// All that follows the heading of a run that is lined up.
std::string lineup_text(const Run& run, const Grid& details, size_t width) {
  const LineupView view = view_lineup(run);
  std::string text = text_of(score_grid(run), width) + text_of(view.grid, width);
  for (const Listing& listing : view.means) text += lay_out(listing);
  return text + text_of(details, width) + "\n" + lines_of(view.summaries);
}

}  // namespace

std::string to_table_within(const Run& run, size_t width) {
  constexpr size_t kMostNodes = 20;
  if (run.profile) return text_of(view_profile(run, *run.profile, kMostNodes));
  if (run.explanation) return text_of(view_explanation(run, *run.explanation));
  const std::string totals = lines_of(totals_text(run));
  if (run.decision) {
    return text_of(view_comparisons(run)) + totals + lines_of(run.decision->warnings, "warning: ") +
           lines_of({run.decision->summary});
  }
  const Run shown = without_idle_passes(run);
  const Grid grid = make_grid(shown);
  const std::string body = is_lined_up(run) ? lineup_text(shown, grid, width)
                                            : lay_out_within(grid, width) + "\n" +
                                                  lines_of(grid.remarks) + lines_of({grid.summary});
  return lines_of(grid.heading) + lines_of(caveats_of(run)) + body + totals + sides_text(run);
}

std::string to_table(const Run& run) { return to_table_within(run, SIZE_MAX); }

}  // namespace opperf::reports
