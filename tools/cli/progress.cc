#include "tools/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "reports/files.h"
#include "reports/grid.h"
#include "reports/units.h"

namespace opperf::tools {
namespace {

constexpr const char* kClearLine = "\r\033[K";

void show(const std::string& text) { reports::write_all(STDERR_FILENO, text); }

bool is_capable_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

Progress::Progress(int64_t cases, double estimated_seconds, bool shows_times)
    : on_terminal_(is_capable_terminal()),
      shows_times_(shows_times),
      cases_(cases),
      work_(estimated_seconds) {}

Progress::~Progress() {
  if (on_terminal_) show(kClearLine);
}

double Progress::seconds_left() const {
  const double elapsed =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  // The estimate counts as a few seconds of evidence, so that the first case does not swing it.
  constexpr double kPrior = 3;
  return std::max(0.0, work_ - work_done_) * (elapsed + kPrior) / (work_done_ + kPrior);
}

void Progress::begin(const std::string& id) const {
  if (!on_terminal_) return;
  constexpr size_t kWidth = 24;
  const size_t filled = std::min(kWidth, static_cast<size_t>(kWidth * work_done_ / work_));
  const std::string line = fmt::format("[{}{}] {}/{}, {} left  {}", std::string(filled, '#'),
                                       std::string(kWidth - filled, '.'), cases_done_, cases_,
                                       reports::wait_text(seconds_left()), id);
  show(kClearLine + line.substr(0, reports::terminal_width(STDERR_FILENO) - 1));
}

void Progress::end(const reports::CaseResult& result, double estimated_seconds,
                   const std::string& whose) {
  ++cases_done_;
  work_done_ += estimated_seconds;
  const bool lists = !on_terminal_ && shows_times_;
  if (lists) {
    const std::string left =
        cases_done_ < cases_ ? ", " + reports::wait_text(seconds_left()) + " left" : "";
    show(fmt::format("[{}/{}{}] {}{}: forward {}, backward {}\n", cases_done_, cases_, left, whose,
                     result.id, reports::outcome_text(result.forward),
                     reports::outcome_text(result.backward)));
  } else if (!on_terminal_ && cases_ >= 100 &&
             cases_done_ * 10 / cases_ > (cases_done_ - 1) * 10 / cases_) {
    show(fmt::format("[{}/{}, {} left] checked\n", cases_done_, cases_,
                     reports::wait_text(seconds_left())));
  }
  // Faults are shown as they happen; the report has the other reasons.
  if (!lists && !result.has_fault()) return;
  for (const std::string& line : reports::remarks(result))
    show(fmt::format("{}{}{}\n", on_terminal_ ? kClearLine : "  ", whose, line));
}

}  // namespace opperf::tools
