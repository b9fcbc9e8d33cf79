#include "runtime/libraries.h"

namespace opperf {
namespace {

std::map<std::string, std::function<std::string()>>& libraries() {
  static std::map<std::string, std::function<std::string()>> known;
  return known;
}

}  // namespace

bool add_library(const std::string& name, std::function<std::string()> version) {
  libraries()[name] = std::move(version);
  return true;
}

std::map<std::string, std::string> library_versions() {
  std::map<std::string, std::string> versions;
  for (const auto& [name, version] : libraries()) versions[name] = version();
  return versions;
}

}  // namespace opperf
