#include "reports/comparison_markdown.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "reports/escape.h"
#include "reports/markdown.h"
#include "reports/totals.h"

namespace opperf::reports {
namespace {

/// Of one cell, note or line, so that a crash's long last words cannot crowd out the other cases.
constexpr size_t kMostTextBytes = 600;
constexpr size_t kMostListBytes = 5000;
/// What each listing is sure to get, however long those before it are.
constexpr size_t kLeastListingBytes = 4000;
/// For a listing's title, its folds and its word on what was left out.
constexpr size_t kFrameBytes = 400;
constexpr size_t kMostOpenCommands = 5;

std::string text_of(const std::string& text) {
  return markdown_escaped(clipped(valid_utf8(text), kMostTextBytes));
}

std::string left_out(size_t count) {
  return fmt::format("{} more left out to keep this short; the JSON and the table have them all.\n",
                     count);
}

std::string bounded_bullets(const std::vector<std::string>& lines, const char* prefix = "") {
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (text.size() > kMostListBytes) return text + "- " + left_out(lines.size() - i);
    text += fmt::format("- {}{}\n", prefix, text_of(lines[i]));
  }
  return text;
}

/// No run of backticks in the command can close a longer fence.
std::string fenced(const std::string& command) {
  std::string fence = "```";
  while (command.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}sh\n{1}\n{0}\n", fence, valid_utf8(command));
}

std::string row_of(const Entry& entry, bool has_notes) {
  std::string row = "|";
  for (const std::string& cell : entry.cells) row += " " + text_of(cell) + " |";
  if (!has_notes) return row + "\n";
  const char* separator = " ";
  for (const std::string& note : entry.notes)
    row += std::exchange(separator, "<br>") + text_of(note);
  return row + " |\n";
}

/// The first entries, as many as fit in `room` bytes along with their commands.
std::string section_of(const Listing& listing, size_t room) {
  const bool has_notes = std::any_of(listing.entries.begin(), listing.entries.end(),
                                     [](const Entry& entry) { return !entry.notes.empty(); });
  std::string body = "|";
  std::string rule = "|";
  for (const Column& column : listing.columns) {
    body += " " + column.title + " |";
    rule += column.numeric ? "--:|" : "---|";
  }
  body += has_notes ? " notes |\n" + rule + "---|\n" : "\n" + rule + "\n";
  std::string commands;
  size_t command_count = 0;
  size_t shown = 0;
  for (const Entry& entry : listing.entries) {
    const std::string row = row_of(entry, has_notes);
    const std::string command =
        entry.command ? fenced(*entry.command + (entry.explain ? "\n" + *entry.explain : "")) : "";
    if (kFrameBytes + body.size() + commands.size() + row.size() + command.size() > room) break;
    body += row;
    commands += command;
    command_count += entry.command ? 1 : 0;
    ++shown;
  }
  if (shown < listing.entries.size()) body += "\n" + left_out(listing.entries.size() - shown);
  const std::string caption = "To reproduce, in the order of the table";
  if (command_count > kMostOpenCommands) {
    body += folded(caption, commands);
  } else if (command_count > 0) {
    body += "\n" + caption + ":\n\n" + commands;
  }
  // Only titles of our own are folded: in a summary, Markdown's escapes would show.
  return listing.is_minor ? folded(listing.title, body)
                          : "\n### " + text_of(listing.title) + "\n\n" + body;
}

}  // namespace

std::string decision_markdown(const Run& run, const Decision& decision) {
  const ComparisonView view = view_comparisons(run);
  std::string text = "## opperf " + text_of(run.command) + ": " + text_of(decision.summary) +
                     "\n\n" + bounded_bullets(decision.warnings, "**warning:** ") +
                     bounded_bullets(totals_text(run)) + bounded_bullets(view.heading);
  const std::string ending = "\n" + bounded_bullets(view.legend);
  size_t later = view.listings.size();
  for (const Listing& listing : view.listings) {
    const size_t taken = text.size() + ending.size() + --later * kLeastListingBytes;
    text += section_of(listing, kMostCommentBytes - std::min(taken, kMostCommentBytes));
  }
  return text + ending;
}

std::string view_markdown(const Run& run, const ComparisonView& view) {
  std::string text = "## opperf " + text_of(run.command) + "\n\n" + bounded_bullets(view.heading) +
                     bounded_bullets(view.legend);
  for (const Listing& listing : view.listings) text += listing_markdown(listing);
  return text;
}

std::string listing_markdown(const Listing& listing) { return section_of(listing, SIZE_MAX); }

}  // namespace opperf::reports
