#include "bench/machine/control_group.h"

#include <filesystem>
#include <vector>

#include "bench/machine/system_files.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

struct Groups {
  bool is_version1 = false;
  /// The process's own and its ancestors, any of which may set a limit. In a container only the
  /// last may exist, and is then the container's.
  std::vector<std::string> folders;
};

Groups groups_under(const std::string& root, std::string_view controller) {
  Groups groups;
  std::filesystem::path own;
  // A line is NUMBER:CONTROLLERS:PATH. That of version 2 names none, and has all the rest.
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; !groups.is_version1 && std::getline(file, line);) {
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string controllers = cat(",", line.substr(first, second - first), ",");
    groups.is_version1 = controllers.find(cat(",", controller, ",")) != std::string::npos;
    if (groups.is_version1 || controllers == ",,") own = line.substr(second + 1);
  }
  const std::string top = cat(root, "/sys/fs/cgroup/", groups.is_version1 ? controller : "");
  for (; own.has_relative_path(); own = own.parent_path())
    groups.folders.push_back(top + own.string());
  groups.folders.push_back(top);
  return groups;
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  const Groups groups = groups_under(root, "cpu");
  std::optional<double> least;
  for (const std::string& folder : groups.folders) {
    const std::string limit = groups.is_version1 ? cat(field(folder + "/cpu.cfs_quota_us", ""), " ",
                                                       field(folder + "/cpu.cfs_period_us", ""))
                                                 : field(folder + "/cpu.max", "");
    const auto quota = static_cast<double>(leading_number(limit));
    const auto period = static_cast<double>(leading_number(limit.substr(limit.find(' ') + 1)));
    if (quota > 0 && period > 0) least = std::min(least.value_or(quota / period), quota / period);
  }
  return least;
}

std::optional<int64_t> memory_left(const std::string& root) {
  const Groups groups = groups_under(root, "memory");
  std::optional<int64_t> least;
  for (const std::string& folder : groups.folders) {
    const auto number = [&](const char* file, const std::string& key = "") {
      return leading_number(field(cat(folder, "/memory.", file), key));
    };
    const int64_t limit = number(groups.is_version1 ? "limit_in_bytes" : "max");
    if (limit <= 0) continue;
    // Cached files count as used, but give way. In version 1 only the totals cover subgroups.
    const std::string whose = groups.is_version1 ? "total_" : "";
    const int64_t cached =
        number("stat", whose + "inactive_file") + number("stat", whose + "active_file");
    const int64_t used = number(groups.is_version1 ? "usage_in_bytes" : "current") - cached;
    const int64_t left = limit - std::clamp<int64_t>(used, 0, limit);
    least = std::min(least.value_or(left), left);
  }
  return least;
}

}  // namespace opperf::bench
