#include "reports/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <unordered_map>

#include "reports/files.h"
#include "reports/json.h"

namespace opperf::reports {

namespace {

constexpr std::string_view kReplacing = R"({"replaces_output":true})";

}  // namespace

Journal::Journal(std::string path)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (file_ < 0) fail_on_file("write", path_, errno);
  // File systems without locks give other errors, and the run can do without.
  if (flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(file_);
    throw std::runtime_error("another run is writing " + path_);
  }
  worth_keeping_ = lseek(file_, 0, SEEK_END) > 0;
}

Journal::~Journal() {
  if (!worth_keeping_) unlink(path_.c_str());
  close(file_);
}

std::optional<Journal::Contents> Journal::read() const {
  const std::string text = read_file(path_);
  std::optional<Contents> contents;
  std::unordered_map<std::string, size_t> positions;
  int64_t number = 1;
  for (size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
       start = end + 1, ++number) {
    const std::string_view line = std::string_view(text).substr(start, end - start);
    try {
      if (!contents) {
        contents = {run_from_json(line)};
        for (const CaseResult& result : contents->run.results)
          positions.emplace(result.key(), positions.size());
      } else if (line == kReplacing) {
        contents->replaces_output = true;
      } else if (line.starts_with(R"({"bout":)")) {
        contents->bouts.push_back(bout_from_json(line));
      } else {
        CaseResult result = result_from_json(line);
        std::vector<CaseResult>& results = contents->run.results;
        const auto [position, is_new] = positions.emplace(result.key(), results.size());
        (is_new ? results.emplace_back() : results.at(position->second)) = std::move(result);
      }
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(path_ + ": line " + std::to_string(number) + ": " + error.what());
    }
  }
  return contents;
}

void Journal::write(const std::string& lines) {
  if (!write_all(file_, lines)) fail_on_file("write", path_, errno);
}

void Journal::restart(const Run& run) {
  if (ftruncate(file_, 0) != 0) fail_on_file("write", path_, errno);
  // One line, which counts only if it is whole. Some of the results, left by a kill, would take the
  // place of the file that has them all.
  std::string line = to_json(run);
  std::erase(line, '\n');
  worth_keeping_ = false;
  write(line + "\n");
  worth_keeping_ = !run.results.empty();
}

void Journal::reopen() {
  const auto whole_lines = static_cast<off_t>(read_file(path_).rfind('\n') + 1);
  if (ftruncate(file_, whole_lines) != 0) fail_on_file("write", path_, errno);
}

void Journal::append(const CaseResult& result) {
  write(to_json(result) + "\n");
  worth_keeping_ = true;
}

void Journal::append(const Bout& bout) { write(to_json(bout) + "\n"); }

void Journal::note_replacing() {
  write(std::string(kReplacing) + "\n");
  worth_keeping_ = true;
}

void Journal::discard() { worth_keeping_ = false; }

}  // namespace opperf::reports
