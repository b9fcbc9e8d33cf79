#include "bench/history/revisions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "bench/machine/folders.h"
#include "bench/machine/program.h"
#include "bench/operands/inputs.h"
#include "bench/side/providers.h"
#include "reports/files.h"

namespace opperf::bench {
namespace {

namespace fs = std::filesystem;

/// A baseline from another compiler or other flags would be blamed on the change.
std::string key_of(const Recipe& recipe) {
  std::vector<std::string> parts = {recipe.build, recipe.artifact,
                                    output_of({"sh", "-c", "cc --version 2>&1 || true"})};
  for (const char* name : {"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"}) {
    const char* value = std::getenv(name);
    parts.emplace_back(value != nullptr ? value : "");
  }
  return fmt::format("{:016x}", derive_seed(0, join(parts, "\n")));
}

Commit commit_of(const std::string& line) {
  const size_t space = line.find(' ');
  return {line.substr(0, space), space == std::string::npos ? "" : line.substr(space + 1)};
}

}  // namespace

Revisions::Revisions(Recipe recipe, Notify notify)
    : recipe_(std::move(recipe)), notify_(std::move(notify)), path_(recipe_.artifact) {
  if (path_.empty()) fail("give --artifact, the path of the kernels from the top of the tree");
  if (path_.starts_with(kTvmPrefix)) path_.erase(0, (prefix_ = kTvmPrefix).size());
  if (const size_t dot = path_.find(".py:"); dot != std::string::npos) {
    ending_ = path_.substr(dot + 3);
    path_.resize(dot + 3);
  }
  if (path_.starts_with('/') || cat("/", path_, "/").find("/../") != std::string::npos)
    fail("--artifact must be a relative path inside the tree, so that each tree has its own");
  hook_variables_ = lines_of(output_of({"git", "rev-parse", "--local-env-vars"}));
  std::erase_if(hook_variables_, [](const auto& name) { return name.starts_with("GIT_CONFIG_"); });
  try {
    top_ = git(recipe_.repository, {"rev-parse", "--show-toplevel"});
  } catch (const Error& error) {
    fail(fs::absolute(recipe_.repository).lexically_normal().string(),
         " is not in a git working tree: ", error.what());
  }
  key_ = key_of(recipe_);
}

std::vector<std::string> Revisions::in_folder(const fs::path& folder,
                                              const std::vector<std::string>& words) const {
  std::vector<std::string> all = {"env", "-C", folder};
  for (const std::string& name : hook_variables_) all.insert(all.end(), {"-u", name});
  all.insert(all.end(), words.begin(), words.end());
  return all;
}

std::string Revisions::git(const fs::path& folder, std::vector<std::string> words) const {
  words.insert(words.begin(), {"git", "-c", "protocol.version=2", "-c", "log.showSignature=false"});
  return std::string(trim(output_of(in_folder(folder, words))));
}

Commit Revisions::find(const std::string& revision) const {
  try {
    const std::string id =
        git(top_, {"rev-parse", "--verify", "--end-of-options", revision + "^{commit}"});
    return commit_of(git(top_, {"log", "-1", "--format=%H %s", id, "--"}));
  } catch (const Error&) {
    fail(top_.string(), " has no revision named ", in_quotes(revision),
         "; a shallow clone must fetch it first");
  }
}

std::vector<Commit> Revisions::line_between(const Commit& first, const Commit& last) const {
  const std::string range = first.id + ".." + last.id;
  // Together, the two options would find nothing if `first` came in through a merge.
  const std::string descendants = git(top_, {"rev-list", "--ancestry-path", range, "--"});
  std::vector<Commit> line = {first};
  for (const std::string& text :
       lines_of(git(top_, {"log", "--first-parent", "--reverse", "--format=%H %s", range, "--"}))) {
    if (Commit commit = commit_of(text); descendants.find(commit.id) != std::string::npos)
      line.push_back(std::move(commit));
  }
  return line;
}

// A repository of its own, since `git worktree` would write to the user's, and `git archive` drops
// submodules and what is marked export-ignore.
void Revisions::check_out(const Commit& commit, const fs::path& tree) const {
  fs::remove_all(tree);
  fs::create_directories(tree);
  git(tree, {"init", "-q", "--object-format=" + git(top_, {"rev-parse", "--show-object-format"})});
  git(tree, {"fetch", "-q", "--depth", "1", top_, commit.id});
  git(tree, {"checkout", "-q", "--detach", commit.id});
  if (!fs::exists(tree / ".gitmodules")) return;
  // The addresses of submodules may be relative to this one.
  const std::string origin = git(top_, {"config", "--default", top_, "--get", "remote.origin.url"});
  git(tree, {"remote", "add", "origin", origin});
  git(tree, {"submodule", "update", "-q", "--init", "--recursive"});
}

void Revisions::make(const fs::path& tree, const std::string& title, const std::string& log) const {
  if (!recipe_.build.empty()) {
    notify_("building " + title);
    const bool is_shown = log.empty();
    Child child(in_folder(tree, {"bash", "-c", "exec 2>&1\n" + recipe_.build}), is_shown);
    const int code = child.wait();
    if (!is_shown) reports::write_file(log, child.output());
    if (code != 0)
      fail<BuildFailed>("the build of ", title, " failed", is_shown ? "" : "; see ", log);
  }
  if (fs::is_regular_file(tree / path_)) return;
  if (recipe_.build.empty())
    fail<BuildFailed>(title, " has no ", path_, ", and there is no --build");
  fail<BuildFailed>("the build of ", title, " did not make ", path_);
}

std::string Revisions::side_in(const fs::path& tree) const {
  return prefix_ + (tree / path_).string() + ending_;
}

std::string Revisions::build(const Commit& commit, const std::string& title, bool is_shown) {
  const std::optional<fs::path> cache = cache_folder();
  if (!cache) fail("there is no place for builds, since neither XDG_CACHE_HOME nor HOME is set");
  const fs::path folder = *cache / "revisions" / cat(commit.id, "-", key_);
  const fs::path tree = folder / "tree";
  const FolderLock lock(folder);
  const bool is_stale = recipe_.rebuilds && std::ranges::count(rebuilt_, commit.id) == 0;
  if (is_stale || !fs::exists(folder / "checked-out")) {
    for (const char* mark : {"built", "checked-out"}) fs::remove(folder / mark);
    try {
      check_out(commit, tree);
    } catch (const Error& error) {
      fail<BuildFailed>("could not check out ", title, ": ", error.what());
    }
    reports::write_file(folder / "checked-out", "");
    rebuilt_.push_back(commit.id);
  }
  if (!fs::exists(folder / "built") || !fs::exists(tree / path_)) {
    make(tree, title, is_shown ? "" : (folder / "build.log").string());
    reports::write_file(folder / "built", "");
  }
  std::error_code absent;
  if (fs::equivalent(tree / path_, top_ / path_, absent))
    fail(path_, " is one and the same file in ", title, " and in the working tree");
  return side_in(tree);
}

std::string Revisions::build_working_tree() const {
  make(top_, "the working tree", "");
  return side_in(top_);
}

}  // namespace opperf::bench
