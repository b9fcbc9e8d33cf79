#include "bench/problem/problem_list.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "bench/machine/machine.h"
#include "bench/measure/countdown.h"
#include "bench/operands/stored_values.h"
#include "bench/problem/problem_case.h"
#include "bench/problem/sweep.h"

namespace opperf::bench {
namespace {

namespace fs = std::filesystem;

void require_readable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail("cannot read ", path, ": ", std::strerror(errno));
}

std::vector<std::string> files_in(const fs::path& folder) {
  std::vector<std::string> paths;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const fs::path& path = entry->path();
    // Such as a virtual environment, or a notebook's copies.
    if (path.filename().string().starts_with('.') || fs::exists(path / "pyvenv.cfg")) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() &&
               (path.extension() == ".py" || path.extension() == ".json")) {
      paths.push_back(path);
    }
  }
  // So that 2_ comes before 10_.
  std::ranges::sort(paths, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

/// Whether a glob names the problem, or an id the case. Without a case, any of its ids does.
bool is_named(const std::vector<std::string>& names, const std::string& problem,
              const std::string& id = "") {
  return std::ranges::any_of(names, [&](const std::string& name) {
    if (!looks_like_id(name)) return fnmatch(name.c_str(), problem.c_str(), 0) == 0;
    return id.empty() ? name.starts_with(problem + "(") : name == id;
  });
}

class Lister {
 public:
  Lister(const ProblemQuery& query, std::shared_ptr<ProblemSource> source)
      : query_(query), source_(std::move(source)), sweeps_(expand_sweeps(query.cases.assignments)) {
    if (!query.workloads.empty()) require_readable(contents_.emplace_back(query.workloads));
  }

  void add(const ProblemFile& file) {
    const Selection& selection = query_.cases.selection;
    // A definition's name is inside it, but any other problem need not be read to be left out.
    const std::string stem = fs::path(file.path).stem();
    if (!file.path.ends_with(".json") && !selection.names.empty() &&
        !is_named(selection.names, stem) && !is_named(selection.names, qualified(file, stem)))
      return;
    std::vector<Json> dtypes(query_.cases.dtypes.empty() ? 1 : 0);
    for (const DType dtype : query_.cases.dtypes) dtypes.emplace_back(to_text(dtype));
    for (const ParamStrings& settings : sweeps_) {
      for (const Json& dtype : dtypes) {
        const Json answer = ask(file, settings, dtype);
        if (!answer.contains("no_problem")) {
          take(file, answer);
        } else if (file.is_named) {
          fail(file.path, ": ", answer["no_problem"].get<std::string>());
        } else {
          return;
        }
      }
    }
    contents_.push_back(file.path);
  }

  ProblemList finish() {
    source_->worker.suspend();
    if (list_.cases.empty())
      fail(names_.empty() && query_.cases.selection.names.empty()
               ? "--problem: there is no problem in " +
                     fs::path(query_.files[0].path).parent_path().string()
               : "none of the problems' cases has such a name");
    for (const auto& [key, text] : sweeps_[0]) {
      if (std::ranges::count(keys_, key) > 0) continue;
      if (names_stored_values(text)) fail("--set ", key, ": no problem has a tensor of that name");
      const std::string hint = did_you_mean(key, keys_);
      fail("--set ", key, ": no problem has a size of that name",
           hint.empty() && !keys_.empty() ? "; the sizes are " + join(keys_, ", ") : hint);
    }
    list_.content = content_of(contents_);
    return std::move(list_);
  }

 private:
  static std::string qualified(const ProblemFile& file, const std::string& name) {
    return cat(fs::absolute(file.path).parent_path().filename().string(), ".", name);
  }

  Json ask(const ProblemFile& file, const ParamStrings& settings, const Json& dtype) {
    const std::array passes = {"forward", "backward", "both"};
    Json question = {
        {"path", fs::absolute(file.path)},
        {"workloads", query_.workloads.empty() ? "" : fs::absolute(query_.workloads)},
        {"settings", Json::object()},
        {"dtype", dtype},
        {"passes", query_.passes ? passes.at(static_cast<size_t>(*query_.passes)) : ""},
        {"device", query_.device.is_gpu() ? cat("cuda:", query_.device.index) : "cpu"},
        {"shrink", query_.most_bytes}};
    for (const auto& [key, text] : settings) {
      question["settings"][key] = text;
      if (names_stored_values(text)) require_readable(path_of_values(text));
    }
    TimeLimit limit{source_->seconds};
    try {
      source_->worker.start(default_threads());
      return Json::parse(
          source_->worker
              .ask({.kind = worker::Request::Kind::survey, .question = question.dump()}, limit)
              .answer);
    } catch (const Fault& fault) {
      source_->worker.stop();
      Json failed = {{"dtype", dtype.is_null() ? "float32" : dtype},
                     {"sizes", Json::array()},
                     {"status", reports::name_of(fault.status())},
                     {"reason", cat("in ", file.path, ": ", fault.what())}};
      Json keys = Json::array();
      for (const auto& [key, text] : settings) {
        failed["sizes"].push_back({key, text});
        keys.push_back(key);
      }
      return {{"name", fs::path(file.path).stem()},
              {"sides", Json::array()},
              {"operator", ""},
              {"keys", keys},
              {"cases", Json::array({failed})}};
    }
  }

  /// Two files of one name are told apart by their folders.
  std::string name_for(const ProblemFile& file, const std::string& own) {
    for (const std::string& name : {own, qualified(file, own)}) {
      if (names_.try_emplace(name, file.path).first->second == file.path) return name;
    }
    fail("--problem: ", file.path, " and ", names_[qualified(file, own)], " have the same name");
  }

  void take(const ProblemFile& file, const Json& answer) {
    const auto add_new = [](std::vector<std::string>& known, const Json& more) {
      for (const Json& name : more) {
        if (std::ranges::count(known, name.get<std::string>()) == 0) known.push_back(name);
      }
    };
    add_new(keys_, answer.at("keys"));
    const Selection& selection = query_.cases.selection;
    const std::string name = name_for(file, answer.at("name"));
    for (const Json& surveyed : answer.at("cases")) {
      Case chosen = problem_case(surveyed, name, answer.at("operator"),
                                 {.path = file.path, .source = source_});
      if ((!selection.names.empty() && !is_named(selection.names, name, chosen.id)) ||
          is_named(selection.excluded, name, chosen.id) || !ids_.insert(chosen.id).second)
        continue;
      if (query_.passes) chosen.passes = *query_.passes;
      list_.cases.push_back(std::move(chosen));
      add_new(list_.sides, answer.at("sides"));
    }
    require_few_cases(list_.cases.size());
  }

  const ProblemQuery& query_;
  std::shared_ptr<ProblemSource> source_;
  std::vector<ParamStrings> sweeps_;
  ProblemList list_;
  std::map<std::string, std::string> names_;  ///< to the file that has it
  std::set<std::string> ids_;
  std::vector<std::string> keys_;  ///< those that `--set` can give
  std::vector<std::string> contents_;
};

}  // namespace

std::vector<ProblemFile> problem_files(const std::vector<std::string>& paths) {
  std::vector<ProblemFile> files;
  std::set<fs::path> known;
  for (const std::string& path : paths) {
    require_readable(path);
    const bool is_folder = fs::is_directory(path);
    const std::vector<std::string> found = is_folder ? files_in(path) : std::vector{path};
    if (found.empty()) fail("--problem: there is no Python or JSON file in ", path);
    for (const std::string& file : found) {
      if (known.insert(fs::canonical(file)).second) files.push_back({file, !is_folder});
    }
  }
  return files;
}

ProblemList list_problems(const ProblemQuery& query, const std::shared_ptr<ProblemSource>& source,
                          const Notify& notify) {
  Lister lister(query, source);
  Countdown countdown("problem files read", std::ssize(query.files), notify);
  for (const ProblemFile& file : query.files) {
    lister.add(file);
    countdown.step();
  }
  return lister.finish();
}

}  // namespace opperf::bench
