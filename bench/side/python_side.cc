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

/// The file of a library that this process has loaded, or nothing if it is linked in.
std::string loaded_library(std::string_view stem) {
  for (const std::string& path : loaded_libraries()) {
    if (fs::path(path).filename().string().starts_with(stem)) return path;
  }
  return "";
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
Side python_side(const std::string& name, const std::string& ending,
                 const std::vector<std::string>& provider) {
  const std::string python = find_interpreter(ending.empty() ? "python3" : ending.substr(1));
  const std::string library = loaded_library("libopperf_worker.so");
  // The BLAS libraries would prefer an inherited count to the one that all sides are given.
  Launch launch{
      .program = python,
      .arguments = {python, python_entry("opperf_peer"), library, loaded_library("libstdc++")},
      .variables = {"MKL_NUM_THREADS=", "OPENBLAS_NUM_THREADS="}};
  launch.arguments.insert(launch.arguments.end(), provider.begin(), provider.end());
  return {name, Side::Kind::python, launch};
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

std::optional<Side> parse_python_side(const std::string& name) {
  const std::string head = lower(name.substr(0, name.find(':')));
  if (head == "torch" || head == "mxnet" || head == "jax" || head == "onnxruntime")
    return python_side(name, name.substr(head.size()), {head});

  const std::string_view suffix = ".py:";
  const size_t dot = name.find(suffix);
  // A program may have such a name too.
  if (dot == std::string::npos && (!name.ends_with(".py") || access(name.c_str(), X_OK) == 0))
    return std::nullopt;
  const size_t start = dot == std::string::npos ? name.size() : dot + suffix.size();
  const std::string function = name.substr(start, name.find(':', start) - start);
  if (function.empty()) fail("name the function too, as in FILE.py:FUNCTION");
  const std::string file = name.substr(0, start - 1);
  if (access(file.c_str(), R_OK) != 0) fail("cannot read ", file, ": ", std::strerror(errno));
  if (!is_file(file)) fail(file, " is not a file");
  return python_side(name, name.substr(start + function.size()),
                     {"function", fs::absolute(file), function, operator_named(function)});
}

}  // namespace opperf::bench
