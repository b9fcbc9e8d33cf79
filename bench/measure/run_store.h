// Keeps a run's results safe as they arrive, and finds them again for `--resume`.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "bench/problem/selection.h"
#include "reports/format.h"
#include "reports/journal.h"

namespace opperf::bench {

struct OutputOptions {
  std::string format;
  std::string path;  ///< empty for standard output
  bool force = false;
  bool resume = false;
};

/// Each record is appended to a journal at once: `<path>.partial`, or a file in the user's state
/// folder if there is no path. The output file is also rewritten now and then, and is always whole.
/// A finished file that the run is to replace stays until the run is complete.
class RunStore {
 public:
  /// Throws if the output cannot be written, would overwrite something, or cannot be resumed with
  /// the settings of `run`, whose pending cases are the ones planned. `begin` adds to a new run
  /// what takes time to find out: it is called after those checks, and not for a run that is
  /// resumed.
  RunStore(const OutputOptions& options, reports::Run run, std::function<void(reports::Run&)> begin,
           const Notify& notify);

  const reports::Run& run() const { return run_; }
  const std::vector<reports::Bout>& bouts() const { return bouts_; }
  /// Null if there is none yet. It lasts until the next `add`.
  const reports::CaseResult* find(const std::string& key) const;
  bool can_resume() const { return journal_ != nullptr; }

  /// It takes the place of an earlier result with its key.
  void add(reports::CaseResult result);
  void add(const reports::Bout& bout);

  /// Lets `conclude` add what follows from the records, and writes the output. While any case is
  /// pending it only breaks off.
  void finish(const std::function<void(reports::Run&)>& conclude);
  /// Writes what there is, unless that would replace a finished file. The journal stays.
  void break_off();

 private:
  using Saved = std::optional<reports::Journal::Contents>;

  void open_beside_output();
  void open_in_state_folder(const Notify& notify);
  void start(Saved journalled, std::optional<reports::Run> stored);
  void drop_done_cases();
  void write_output();

  OutputOptions options_;
  const reports::Format& format_;
  bool to_file_;
  bool replaces_output_ = false;
  reports::Run run_;
  std::vector<reports::Bout> bouts_;
  std::function<void(reports::Run&)> begin_;
  std::unordered_map<std::string, size_t> positions_;  ///< of the results, by key
  std::unique_ptr<reports::Journal> journal_;
  std::chrono::steady_clock::time_point next_checkpoint_;
};

}  // namespace opperf::bench
