#include "bench/measure/run_store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "bench/operands/inputs.h"
#include "reports/encoding.h"
#include "reports/files.h"
#include "reports/json.h"
#include "reports/shard_text.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

namespace fs = std::filesystem;

/// Everything that must be the same for two parts of a run to belong together.
reports::TextMap conditions_of(const reports::Run& run) {
  reports::TextMap conditions = run.settings;
  const reports::Environment& environment = run.environment;
  conditions.insert(environment.libraries.begin(), environment.libraries.end());
  conditions.insert(environment.variables.begin(), environment.variables.end());
  for (const reports::Side& side : run.sides) {
    conditions["the provider"] = side.provider;
    conditions.insert(side.libraries.begin(), side.libraries.end());
  }
  conditions["the command"] = run.command;
  conditions["opperf"] = environment.opperf;
  conditions["the CPU"] = environment.cpu;
  conditions["the GPU"] = environment.gpu.value_or("unset");
  if (!run.shards.empty()) conditions["the shard"] = "merged";
  if (run.shard) {
    conditions["the shard"] = reports::name_of(*run.shard);
    conditions["the shard's plan (its cases, --threads, --ctx and --cache)"] = run.shard->plan;
    // A node with other CPUs would measure every case again, with its own default.
    conditions["the thread count"] = cat(environment.threads);
  }
  return conditions;
}

void require_same_conditions(const reports::Run& saved, const reports::Run& now) {
  reports::TextMap before = conditions_of(saved);
  reports::TextMap after = conditions_of(now);
  for (const auto& entry : before) after.try_emplace(entry.first, "unset");
  for (const auto& [name, value] : after) {
    const std::string& earlier = before.try_emplace(name, "unset").first->second;
    if (earlier != value) fail("cannot resume: ", name, " was ", earlier, ", and is now ", value);
  }
}

fs::path state_folder() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && *state == '/')
    return fs::path(state) / "opperf";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') fail("HOME is not set");
  return fs::path(home) / ".local/state/opperf";
}

}  // namespace

RunStore::RunStore(const OutputOptions& options, reports::Run run,
                   std::function<void(reports::Run&)> begin)
    : options_(options),
      format_(reports::choose_format(options.format, options.path)),
      to_file_(!options.path.empty() && !reports::is_stream(options.path)),
      run_(std::move(run)),
      begin_(std::move(begin)) {
  if (to_file_) {
    open_beside_output();
  } else {
    open_in_state_folder();
  }
  for (const reports::CaseResult& result : run_.results) keys_.insert(result.key());
}

void RunStore::open_beside_output() {
  const std::string& path = options_.path;
  reports::require_room_for(path);
  journal_ = std::make_unique<reports::Journal>(path + ".partial");
  const bool exists = fs::exists(path);
  std::optional<reports::Run> journalled;
  if (options_.resume || !options_.force) journalled = journal_->read();
  if (options_.force && !journalled) {
    start({}, {});
    // Or a run that is stopped before its first result would resume from the file that it replaces.
    if (exists) journal_->keep();
    return;
  }
  if (journalled && journalled->results.empty() && !exists) journalled.reset();
  if (!options_.resume && journalled) {
    fail(journal_->path(),
         " holds an unfinished run; give --resume to go on with it, or --force to start afresh");
  }
  if (!options_.resume && exists)
    fail(path, " exists; give --force to replace it, or --resume to add to it");
  if (journalled || !exists) return start(std::move(journalled), {});
  if (format_.name != "json")
    fail("cannot resume: ", path, " has no unfinished run, and only JSON results can be added to");
  std::optional<reports::Run> stored;
  try {
    stored = reports::run_from_json(reports::decode_text(reports::read_file(path)));
  } catch (const std::runtime_error& error) {
    fail("cannot resume from ", path, ": ", error.what());
  }
  start({}, std::move(stored));
}

void RunStore::open_in_state_folder() {
  uint64_t plan_hash = derive_seed(0, run_.command);
  for (const std::string& key : run_.pending) plan_hash = derive_seed(plan_hash, key);
  try {
    const fs::path folder = state_folder();
    fs::create_directories(folder);
    journal_ =
        std::make_unique<reports::Journal>(folder / fmt::format("{:016x}.partial", plan_hash));
    if (!options_.resume) return start({}, {});
  } catch (const std::runtime_error&) {
    // A read-only home, or the same run in another terminal, should not stop this one.
    if (options_.resume) throw;
    journal_.reset();
    return begin_(run_);
  }
  start(journal_->read(), {});
}

void RunStore::start(std::optional<reports::Run> journalled, std::optional<reports::Run> stored) {
  if (std::optional<reports::Run>& saved = journalled ? journalled : stored) {
    require_same_conditions(*saved, run_);
    if (run_.label) saved->label = run_.label;
    if (saved->shard && run_.shard && !saved->complete && saved->shard->host != run_.shard->host)
      saved->shard->resumed_on = run_.shard->host;
    const std::unordered_set<std::string> known(saved->pending.begin(), saved->pending.end());
    for (std::string& key : run_.pending) {
      if (!known.contains(key)) saved->pending.push_back(std::move(key));
    }
    run_ = std::move(*saved);
  } else {
    begin_(run_);
  }
  journalled ? journal_->reopen() : journal_->restart(run_);
}

void RunStore::add(reports::CaseResult result) {
  keys_.insert(result.key());
  run_.results.push_back(std::move(result));
  if (journal_) journal_->append(run_.results.back());
  if (to_file_ && std::chrono::steady_clock::now() >= next_checkpoint_) checkpoint();
}

void RunStore::checkpoint() {
  const auto start = std::chrono::steady_clock::now();
  reports::write_file(options_.path, render());
  // However long the run grows, rewriting takes a fiftieth of its time.
  const auto end = std::chrono::steady_clock::now();
  next_checkpoint_ = end + 50 * (end - start);
}

std::string RunStore::render() {
  std::erase_if(run_.pending, [&](const std::string& key) { return has(key); });
  run_.complete = run_.pending.empty();
  return reports::render_for(format_, run_, options_.path);
}

void RunStore::finish() {
  // A shard that got no case still has to show that it ran.
  if (run_.results.empty() && !run_.pending.empty()) return;
  if (!options_.path.empty()) {
    reports::write_file(options_.path, render());
  } else if (!reports::write_all(STDOUT_FILENO, render())) {
    reports::fail_on_file("write", "to standard output", errno);
  }
  if (run_.complete && journal_) journal_->discard();
}

}  // namespace opperf::bench
