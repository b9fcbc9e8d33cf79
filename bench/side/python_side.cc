#include "bench/side/python_side.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "bench/machine/machine.h"
#include "bench/problem/selection.h"

namespace opperf::bench {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Links are left as they are, since a virtual environment is known by the link's place.
std::string find_interpreter(const std::string& name) {
  if (name.empty()) fail("the interpreter after the colon is missing");
  if (name.find('/') != std::string::npos) {
    // A shell leaves a tilde alone in the middle of a word.
    const char* home = std::getenv("HOME");
    const std::string path =
        name.starts_with("~/") && home != nullptr ? home + name.substr(1) : name;
    if (access(path.c_str(), X_OK) != 0)
      fail("cannot run the interpreter ", path, ": ", std::strerror(errno));
    if (!is_file(path)) fail("the interpreter ", path, " is not a file");
    return fs::absolute(path);
  }
  const char* variable = std::getenv("PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    const fs::path path = fs::path(folder) / name;
    if (is_file(path) && access(path.c_str(), X_OK) == 0) return fs::absolute(path);
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
  }
  fail("there is no ", name, " on PATH; end the side with :PYTHON, the path of an interpreter");
}

/// The operator that a function's name stands for, or nothing.
std::string operator_named(const std::string& function) {
  try {
    return resolve_name(function).name;
  } catch (const Error&) {
    return "";
  }
}

/// `ending` is empty or `:PYTHON`.
Side python_side(const std::string& name, Side::Kind kind, const std::string& ending,
                 const std::vector<std::string>& provider, const std::string& usual = "python3") {
  const std::string python = find_interpreter(ending.empty() ? usual : ending.substr(1));
  const std::string library = loaded_library("libopperf_worker.so");
  // The BLAS libraries would prefer an inherited count to the one that all sides are given.
  Launch launch{
      .program = python,
      .arguments = {python, python_entry("opperf_peer"), library, loaded_library("libstdc++")},
      .variables = {"MKL_NUM_THREADS=", "OPENBLAS_NUM_THREADS="}};
  launch.arguments.insert(launch.arguments.end(), provider.begin(), provider.end());
  return {.name = name,
          .kind = kind,
          .launch = launch,
          .takes_strides = kind != Side::Kind::framework || provider[0].starts_with("torch")};
}

/// `how` is a kind of side, as python/opperf_peer/problems/side.py has them.
Side answering_side(const std::string& name, const std::string& ending,
                    const ProblemSetting& problems, const std::string& how,
                    const std::string& path = "", const std::string& function = "") {
  const bool is_reference = how == "reference" || how == "compiled";
  Side side =
      python_side(name, is_reference ? Side::Kind::problem_reference : Side::Kind::function, ending,
                  {"problem", how, path.empty() ? path : fs::absolute(path).string(), function,
                   fs::absolute(problems.first)},
                  problems.python);
  side.takes_problems = true;
  side.is_problems_own = how == "named";
  side.forks = how == "folder";
  return side;
}

void require_file(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail("cannot read ", path, ": ", std::strerror(errno));
  if (!is_file(path)) fail(path, " is not a file");
}

/// `FILE.py`, then `:FUNCTION` unless it is the whole file, then `:PYTHON` if it has its own.
std::optional<Side> parse_file_side(const std::string& name,
                                    const std::optional<ProblemSetting>& problems) {
  const size_t dot = (name + ":").find(".py:");
  // A program may have such a name too.
  if (dot == std::string::npos ||
      (dot + 3 == name.size() && is_file(name) && access(name.c_str(), X_OK) == 0 && !problems))
    return std::nullopt;
  const std::string file = name.substr(0, dot + 3);
  std::string ending = name.substr(file.size());
  std::string function;
  if (!ending.empty()) function = ending.substr(1, ending.find(':', 1) - 1);
  const bool is_interpreter = function.find_first_of("/.") != std::string::npos ||
                              function == "python" || function == "python3";
  if (is_interpreter) {
    function.clear();
  } else if (!ending.empty()) {
    if (function.empty()) fail("the function after the colon is missing");
    ending.erase(0, function.size() + 1);
  }
  require_file(file);
  if (problems) return answering_side(name, ending, *problems, "file", file, function);
  return python_side(
      name, Side::Kind::function, ending,
      {"function", fs::absolute(file), function, function.empty() ? "" : operator_named(function)});
}

}  // namespace

std::string python_entry(const std::string& package) {
  const fs::path entry = fs::path(package) / "__main__.py";
  if (const char* folder = std::getenv("OPPERF_PYTHON_DIR"); folder != nullptr && *folder != 0) {
    if (!is_file(folder / entry)) fail("OPPERF_PYTHON_DIR=", folder, " holds no ", entry.string());
    return fs::absolute(folder / entry);
  }
  const fs::path libraries = fs::path(loaded_library("libopperf_worker.so")).parent_path();
  // An installed tree, a Python package that holds the libraries, and a build inside a checkout.
  for (const char* folder : {"../share/opperf/python", "../..", "../../python"}) {
    const fs::path path = libraries / folder / entry;
    if (is_file(path)) return fs::canonical(path);
  }
  fail("cannot find opperf's Python code; set OPPERF_PYTHON_DIR to the folder that holds ",
       package);
}

std::optional<Side> parse_python_side(const std::string& name,
                                      const std::optional<ProblemSetting>& problems) {
  const std::string head = name.substr(0, name.find(':'));
  const std::string ending = name.substr(head.size());
  const std::string word = lower(head);
  if (problems && (word == "reference" || word == "torch" || word == "torch-compile"))
    return answering_side(name, ending, *problems,
                          word == "torch-compile" ? "compiled" : "reference");
  for (const char* framework : {"torch", "torch-compile", "mxnet", "jax", "onnxruntime"}) {
    if (word == framework)
      return python_side(name, Side::Kind::framework, ending, {word},
                         problems ? problems->python : "python3");
  }
  if (std::optional<Side> side = parse_file_side(name, problems)) return side;
  const bool is_folder = fs::is_directory(head);
  if (!problems) {
    if (word == "reference" || head.ends_with(".json"))
      fail("it answers a problem, so give --problem too");
    return std::nullopt;
  }
  if (is_folder) return answering_side(name, ending, *problems, "folder", head);
  if (head.ends_with(".json")) {
    require_file(head);
    return answering_side(name, ending, *problems, "file", head);
  }
  if (name.find('/') != std::string::npos || name.ends_with(".so") || is_file(name))
    return std::nullopt;
  return named_side(name, *problems);
}

Side named_side(const std::string& name, const ProblemSetting& problems) {
  return answering_side(name, "", problems, "named", "", name);
}

Side exact_side(const ProblemSetting& problems) {
  Side side = answering_side("the reference", "", problems, "exact");
  side.kind = Side::Kind::reference;
  return side;
}

void keep_operators(std::vector<std::string>& names) {
  std::map<std::string, std::string> functions;
  std::vector<std::string> operators;
  for (const std::string& name : names) {
    const std::string op = operator_named(name);
    if (op.empty() || op.starts_with("_backward")) continue;
    if (const auto [earlier, is_new] = functions.emplace(op, name); !is_new)
      fail("its functions ", earlier->second, " and ", name, " are both ", op,
           "; name one, as in FILE.py:FUNCTION");
    operators.push_back(op);
  }
  if (operators.empty() && !names.empty())
    fail(
        "none of its functions is named after an operator; name one, as in FILE.py:FUNCTION, or "
        "give --problem");
  names = operators;
}

}  // namespace opperf::bench
