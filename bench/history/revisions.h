// Builds the commits of a git repository, away from the user's checkout. See docs/ci.md.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/history/recipe.h"
#include "bench/problem/selection.h"
#include "runtime/error.h"

namespace opperf::bench {

struct Commit {
  std::string id;
  std::string subject;
};

class BuildFailed : public Error {
 public:
  using Error::Error;
};

class Revisions {
 public:
  /// Throws if there is no such repository, or the recipe makes no sense.
  Revisions(Recipe recipe, Notify notify);

  Commit find(const std::string& revision) const;
  /// From `first` to `last`, with both, along first parents. A merge so stands for its branch.
  std::vector<Commit> line_between(const Commit& first, const Commit& last) const;
  /// Changes with whatever would make a build differ.
  const std::string& key() const { return key_; }

  /// These give the side, as `--baseline` takes it, or throw `BuildFailed`. A build that is not
  /// shown leaves a log.
  std::string build(const Commit& commit, const std::string& title, bool is_shown);
  std::string build_working_tree() const;

 private:
  /// With none of the variables by which a git hook would point it at the user's repository.
  std::vector<std::string> in_folder(const std::filesystem::path& folder,
                                     const std::vector<std::string>& words) const;
  std::string git(const std::filesystem::path& folder, std::vector<std::string> words) const;
  void check_out(const Commit& commit, const std::filesystem::path& tree) const;
  void make(const std::filesystem::path& tree, const std::string& title,
            const std::string& log) const;
  std::string side_in(const std::filesystem::path& tree) const;

  Recipe recipe_;
  Notify notify_;
  std::vector<std::string> hook_variables_;
  std::filesystem::path top_;
  std::string prefix_;  ///< of the artifact, before its path
  std::string path_;
  std::string ending_;
  std::string key_;
  std::vector<std::string> rebuilt_;
};

}  // namespace opperf::bench
