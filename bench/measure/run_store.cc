#include "bench/measure/run_store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <unordered_set>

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
  for (size_t i = 0; i < run.sides.size(); ++i) {
    const reports::Side& side = run.sides[i];
    const std::string whose =
        "the " + side.role.value_or(i == 0 ? "provider" : cat("provider ", i + 1));
    conditions[whose] = side.provider;
    if (side.content) conditions["the content of " + whose] = *side.content;
    for (const auto& [name, value] : side.variables) conditions[cat(name, " of ", whose)] = value;
    for (const auto& [name, version] : side.libraries) {
      if (conditions.try_emplace(name, version).first->second != version)
        conditions[cat(name, " of ", whose)] = version;
    }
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

/// The journals of runs with that plan, the one that has come furthest first.
std::vector<fs::path> journals_in(const fs::path& folder, const std::string& plan) {
  std::multimap<uintmax_t, fs::path, std::greater<>> by_size;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(plan))
      by_size.emplace(entry.file_size(gone), entry.path());
  }
  std::vector<fs::path> paths;
  paths.reserve(by_size.size());
  for (const auto& entry : by_size) paths.push_back(entry.second);
  return paths;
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
                   std::function<void(reports::Run&)> begin, const Notify& notify)
    : options_(options),
      format_(reports::choose_format(options.format, options.path)),
      to_file_(!options.path.empty() && !reports::is_stream(options.path)),
      run_(std::move(run)),
      begin_(std::move(begin)) {
  if (to_file_) {
    open_beside_output();
  } else {
    open_in_state_folder(notify);
  }
  for (size_t i = 0; i < run_.results.size(); ++i) positions_[run_.results[i].key()] = i;
}

void RunStore::open_beside_output() {
  const std::string& path = options_.path;
  reports::require_room_for(path);
  journal_ = std::make_unique<reports::Journal>(path + ".partial");
  const bool exists = fs::exists(path);
  Saved journalled;
  if (options_.resume || !options_.force) journalled = journal_->read();
  if (options_.force && !journalled) {
    start({}, {});
    // Or a run that is stopped before its first result would resume from the file that it replaces.
    replaces_output_ = exists;
    if (exists) journal_->note_replacing();
    return;
  }
  if (journalled && journalled->run.results.empty() && !exists) journalled.reset();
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

void RunStore::open_in_state_folder(const Notify& notify) {
  uint64_t plan_hash = derive_seed(0, run_.command);
  for (const std::string& key : run_.pending) plan_hash = derive_seed(plan_hash, key);
  const std::string plan = fmt::format("{:016x}", plan_hash);
  try {
    const fs::path folder = state_folder();
    fs::create_directories(folder);
    std::exception_ptr refusal;
    for (const fs::path& path : journals_in(folder, plan)) {
      try {
        journal_ = std::make_unique<reports::Journal>(path);
        if (options_.resume) return start(journal_->read(), {});
        if (options_.force) {
          journal_->discard();
        } else if (journal_->read()) {
          notify(cat("an unfinished run of these cases is kept in ", path.string(),
                     "; --resume goes on with it, and --force removes it"));
        }
      } catch (const std::runtime_error&) {
        // It has other settings, or is running in another terminal.
        if (options_.resume && !refusal) refusal = std::current_exception();
      }
    }
    if (refusal) std::rethrow_exception(refusal);
    journal_ = std::make_unique<reports::Journal>(
        folder / fmt::format("{}-{:08x}.partial", plan, std::random_device()()));
  } catch (const std::runtime_error&) {
    // A read-only home should not stop the run.
    if (options_.resume) throw;
    journal_.reset();
    return begin_(run_);
  }
  start({}, {});
}

void RunStore::start(Saved journalled, std::optional<reports::Run> stored) {
  if (reports::Run* saved = journalled ? &journalled->run : (stored ? &*stored : nullptr)) {
    require_same_conditions(*saved, run_);
    if (run_.label) saved->label = run_.label;
    if (saved->shard && run_.shard && !saved->complete && saved->shard->host != run_.shard->host)
      saved->shard->resumed_on = run_.shard->host;
    const std::unordered_set<std::string> known(saved->pending.begin(), saved->pending.end());
    for (std::string& key : run_.pending) {
      if (!known.contains(key)) saved->pending.push_back(std::move(key));
    }
    run_ = std::move(*saved);
    run_.complete = false;
    run_.decision.reset();
  } else {
    begin_(run_);
  }
  if (!journalled) return journal_->restart(run_);
  bouts_ = std::move(journalled->bouts);
  replaces_output_ = journalled->replaces_output;
  journal_->reopen();
}

const reports::CaseResult* RunStore::find(const std::string& key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? nullptr : &run_.results[found->second];
}

void RunStore::add(reports::CaseResult result) {
  if (journal_) journal_->append(result);
  const auto [position, is_new] = positions_.emplace(result.key(), run_.results.size());
  (is_new ? run_.results.emplace_back() : run_.results[position->second]) = std::move(result);
  const auto start = std::chrono::steady_clock::now();
  if (!to_file_ || replaces_output_ || start < next_checkpoint_) return;
  drop_done_cases();
  write_output();
  // However long the run grows, rewriting takes a fiftieth of its time.
  const auto end = std::chrono::steady_clock::now();
  next_checkpoint_ = end + 50 * (end - start);
}

void RunStore::add(const reports::Bout& bout) {
  if (journal_) journal_->append(bout);
  bouts_.push_back(bout);
}

void RunStore::drop_done_cases() {
  std::erase_if(run_.pending, [&](const std::string& key) { return positions_.contains(key); });
}

void RunStore::write_output() {
  const std::string text = reports::render_for(format_, run_, options_.path);
  if (!options_.path.empty()) {
    reports::write_file(options_.path, text);
  } else if (!reports::write_all(STDOUT_FILENO, text)) {
    reports::fail_on_file("write", "to standard output", errno);
  }
}

void RunStore::finish(const std::function<void(reports::Run&)>& conclude) {
  drop_done_cases();
  if (!run_.pending.empty()) return break_off();
  try {
    conclude(run_);
  } catch (const Error&) {
    // Bad input that showed only now should not stand in the way of the corrected command.
    const auto has_run = [](const reports::CaseResult& result) {
      return result.forward.status != reports::Status::unsupported;
    };
    if (!options_.resume && std::ranges::none_of(run_.results, has_run)) {
      if (journal_) journal_->discard();
      if (to_file_ && !replaces_output_) fs::remove(options_.path);
    }
    throw;
  }
  run_.complete = true;
  write_output();
  if (journal_) journal_->discard();
}

void RunStore::break_off() {
  drop_done_cases();
  if (!run_.results.empty() && !replaces_output_) write_output();
}

}  // namespace opperf::bench
