#include "bench/machine/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>

#include "bench/machine/interrupt.h"
#include "reports/files.h"

namespace opperf::bench {

namespace fs = std::filesystem;

std::optional<fs::path> cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache == '/')
    return fs::path(cache) / "opperf";
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0')
    return fs::path(home) / ".cache/opperf";
  return std::nullopt;
}

FolderLock::FolderLock(const fs::path& folder) {
  fs::create_directories(folder);
  descriptor_ = open((folder / "lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) reports::fail_on_file("write", folder / "lock", errno);
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) throw_if_interrupted();
}

FolderLock::~FolderLock() { close(descriptor_); }

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "opperf-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) reports::fail_on_file("create", path_, errno);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code left_behind;
  fs::remove_all(path_, left_behind);
}

}  // namespace opperf::bench
