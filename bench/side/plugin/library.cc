#include "bench/side/plugin/library.h"

#include <dlfcn.h>
#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "bench/machine/machine.h"
#include "bench/problem/declarations.h"
#include "bench/problem/selection.h"
#include "runtime/packed/tvm.h"

namespace opperf::bench {
namespace {

constexpr std::string_view kOurs = "opperf_";
constexpr std::string_view kTvms = "__tvm_ffi_";
constexpr std::string_view kBackward = "_backward";
constexpr std::string_view kPrepare = "_prepare";
constexpr const char* kDeclarations = "opperf_declarations";

bool any_starts_with(const std::vector<Export>& exports, std::string_view prefix) {
  return std::any_of(exports.begin(), exports.end(),
                     [&](const Export& symbol) { return symbol.name.starts_with(prefix); });
}

/// Such as `_Z11opperf_reluPvPK11OpperfValueiPS0_`.
bool lacks_c_linkage(const Export& symbol) {
  const size_t name = symbol.name.find_first_not_of("0123456789", 2);
  return symbol.name.starts_with("_Z") && name != std::string::npos &&
         symbol.name.compare(name, kOurs.size(), kOurs) == 0;
}

}  // namespace

KernelLibrary::KernelLibrary(const std::string& path, bool is_tvm, bool takes_problems)
    : prefix_(is_tvm ? kTvms : kOurs) {
  const std::vector<Export> exports = exports_of(path);
  if (!any_starts_with(exports, prefix_)) {
    if (is_tvm) fail("it exports no ", kTvms, "<name>, as what TVM compiles does");
    if (any_starts_with(exports, kTvms)) fail("TVM compiled it, so name it as tvm:", path);
    fail("it exports no function named opperf_<operator>",
         std::any_of(exports.begin(), exports.end(), lacks_c_linkage)
             ? "; in C++, declare it extern \"C\""
             : "; `opperf new-plugin NAME` prints one");
  }
  if (is_tvm) load_tvm(path);
  const std::vector<std::string> earlier = loaded_libraries();
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) fail("it does not load: ", dlerror());
  files_ = {path};
  for (const std::string& file : loaded_libraries()) {
    const bool is_the_systems = file.starts_with("/usr/") || file.starts_with("/lib");
    if (file != path && !is_the_systems && std::ranges::count(earlier, file) == 0)
      files_.push_back(file);
  }
  read_declarations(exports);
  find_operators(exports, takes_problems);
}

void KernelLibrary::load_tvm(const std::string& path) {
  setenv("TVM_NUM_THREADS", cat(omp_get_max_threads()).c_str(), 1);
  // TVM would bind its threads to the machine's first CPUs, which need not be ours.
  setenv("TVM_BIND_THREADS", "0", 0);
  tvm_ = &packed::tvm::Runtime::load();
  // TVM's loader connects the library to its thread pool and its device code. It is never unloaded.
  static auto* const modules = new std::vector<packed::Module>();
  modules->push_back(packed::tvm::load_module(path));
}

void KernelLibrary::read_declarations(const std::vector<Export>& exports) {
  for (const Export& symbol : exports) {
    if (symbol.name != kDeclarations) continue;
    void* address = symbol.is_function ? dlsym(handle_, kDeclarations) : nullptr;
    const char* text =
        address != nullptr ? reinterpret_cast<const char* (*)()>(address)() : nullptr;
    if (text == nullptr) fail(kDeclarations, " must be a function that returns a string");
    declarations_ = text;
    declare_operators(declarations_);
  }
}

Entry KernelLibrary::entry(const std::string& name) const {
  const std::string symbol = prefix_ + name;
  return {symbol, reinterpret_cast<OpperfCallback>(dlsym(handle_, symbol.c_str()))};
}

void KernelLibrary::find_operators(const std::vector<Export>& exports, bool takes_problems) {
  std::set<std::string> names;
  for (const Export& symbol : exports) {
    if (symbol.is_function && symbol.name.starts_with(prefix_) && symbol.name != kDeclarations)
      names.insert(symbol.name.substr(prefix_.size()));
  }
  std::vector<Entries> unknown;
  std::string complaint = "it exports no operator";
  for (const std::string& name : names) {
    if (name.ends_with(kBackward)) {
      const std::string forward = name.substr(0, name.size() - kBackward.size());
      if (names.contains(forward)) continue;
      fail("it exports ", prefix_, name, ", but not ", prefix_, forward, ", which that builds on");
    }
    if (name.ends_with(kPrepare) && names.contains(name.substr(0, name.size() - kPrepare.size())))
      continue;
    const Entries entries{entry(name), entry(cat(name, kBackward)), entry(cat(name, kPrepare))};
    if (entries.forward.function == nullptr) continue;
    const OpDef* op = nullptr;
    try {
      op = &resolve_name(name);
    } catch (const Error& error) {
      if (takes_problems && tvm_ == nullptr && name != "main") {
        operators_.emplace(name, entries);
        continue;
      }
      complaint = cat("it exports ", prefix_, name, ", but there is ", error.what());
      // TVM exports every function of a module, and some of its own.
      if (tvm_ == nullptr && name != "main")
        fail(complaint, " (a new operator needs ", kDeclarations, " or --problem)");
      if (name == "main") unnamed_ = entries;
      if (!name.starts_with('_')) unknown.push_back(entries);
      continue;
    }
    if (op->forward != nullptr)
      fail("it exports ", prefix_, name, "; name that ", prefix_, op->forward->name, kBackward);
    if (const auto [earlier, is_new] = operators_.emplace(op->name, entries); !is_new)
      fail(earlier->second.forward.symbol, " and ", prefix_, name, " are both ", op->name);
    if (takes_problems) operators_.emplace(name, entries);
  }
  if (!operators_.empty()) return unnamed_.reset();
  if (unknown.size() == 1) unnamed_ = unknown[0];
  if (!unnamed_) fail(complaint);
}

worker::Description KernelLibrary::describe() const {
  worker::Description description{.declarations = declarations_, .files = files_};
  for (const auto& [name, entries] : operators_) description.operators.push_back(name);
  return description;
}

const Entries& KernelLibrary::entries_for(const std::string& op) const {
  if (const auto found = operators_.find(op); found != operators_.end()) return found->second;
  if (!unnamed_) fail<Unsupported>("the library has no ", prefix_, op);
  return *unnamed_;
}

}  // namespace opperf::bench
