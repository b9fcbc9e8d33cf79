#pragma once

#include <optional>
#include <string>

#include "reports/result.h"

namespace opperf::reports {

/// The records of an unfinished run, appended as they arrive: a line for the run so far, then one
/// for each further result or bout. The file is locked while it is open.
class Journal {
 public:
  struct Contents {
    Run run;  ///< in which a later result has taken the place of an earlier one with its key
    std::vector<Bout> bouts;
    bool replaces_output = false;
  };

  /// Creates the file if need be. Throws std::runtime_error if that fails or another run holds it.
  explicit Journal(std::string path);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  /// Removes the file if it holds no result.
  ~Journal();

  const std::string& path() const { return path_; }
  /// What the file holds, less a last line that was cut short; nothing if it is empty.
  std::optional<Contents> read() const;
  /// Starts again with `run` and its results.
  void restart(const Run& run);
  /// Notes that the run will replace a finished file, and so leaves the journal even without a
  /// result.
  void note_replacing();
  /// Goes on after what `read` returned.
  void reopen();
  void append(const CaseResult& result);
  void append(const Bout& bout);
  /// Removes the file, once its results are safe elsewhere.
  void discard();

 private:
  void write(const std::string& lines);

  std::string path_;
  int file_;
  bool worth_keeping_ = false;
};

}  // namespace opperf::reports
