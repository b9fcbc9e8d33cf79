#include "runtime/packed/globals.h"

#include <map>
#include <mutex>

namespace opperf::packed {
namespace {

struct Table {
  std::mutex mutex;
  std::map<std::string, Function, std::less<>> functions;
};

Table& table() {
  // Never destroyed: a finalizer may belong to an interpreter that has ended by then.
  static auto* const instance = new Table();
  return *instance;
}

}  // namespace

Function find_global(std::string_view name) {
  const std::lock_guard lock(table().mutex);
  const auto found = table().functions.find(name);
  return found != table().functions.end() ? found->second : Function();
}

void set_global(const std::string& name, Function function, bool replace) {
  const std::lock_guard lock(table().mutex);
  auto& functions = table().functions;
  if (!replace && functions.contains(name))
    fail("there is already a global function named ", in_quotes(name));
  // The earlier function ends up in the argument, so its finalizer runs after the lock is released.
  std::swap(functions[name], function);
  if (!functions[name]) functions.erase(name);
}

std::vector<std::string> global_names() {
  const std::lock_guard lock(table().mutex);
  std::vector<std::string> names;
  names.reserve(table().functions.size());
  for (const auto& entry : table().functions) names.push_back(entry.first);
  return names;
}

bool add_built_in(const std::string& name, Value (*function)(Args)) {
  set_global(name, Function(function));
  return true;
}

}  // namespace opperf::packed
