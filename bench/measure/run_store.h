// Keeps a run's results safe as they arrive, and finds them again for `--resume`.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <unordered_set>

#include "reports/format.h"
#include "reports/journal.h"

namespace opperf::bench {

struct OutputOptions {
  std::string format;
  std::string path;  ///< empty for standard output
  bool force = false;
  bool resume = false;
};

/// Each result is appended to a journal at once: `<path>.partial`, or a file in the user's state
/// folder if there is no path. The output file is also rewritten now and then, and is always whole.
class RunStore {
 public:
  /// Throws if the output cannot be written, would overwrite something, or cannot be resumed with
  /// the settings of `run`, whose pending cases are the ones planned. `begin` adds to a new run
  /// what takes time to find out: it is called after those checks, and not for a run that is
  /// resumed.
  RunStore(const OutputOptions& options, reports::Run run,
           std::function<void(reports::Run&)> begin);

  const reports::Run& run() const { return run_; }
  bool has(const std::string& key) const { return keys_.contains(key); }
  bool can_resume() const { return journal_ != nullptr; }

  void add(reports::CaseResult result);
  /// Writes the output. The journal stays while any case is pending.
  void finish();

 private:
  void open_beside_output();
  void open_in_state_folder();
  void start(std::optional<reports::Run> journalled, std::optional<reports::Run> stored);
  void checkpoint();
  std::string render();

  OutputOptions options_;
  const reports::Format& format_;
  bool to_file_;
  reports::Run run_;
  std::function<void(reports::Run&)> begin_;
  std::unordered_set<std::string> keys_;
  std::unique_ptr<reports::Journal> journal_;
  std::chrono::steady_clock::time_point next_checkpoint_;
};

}  // namespace opperf::bench
