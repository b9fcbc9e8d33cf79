// Where opperf keeps files of its own.
#pragma once

#include <filesystem>
#include <optional>

namespace opperf::bench {

/// Such as `~/.cache/opperf`. None if neither `XDG_CACHE_HOME` nor `HOME` is set.
std::optional<std::filesystem::path> cache_folder();

/// Makes the folder, and waits until no other process holds it.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

/// It goes with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace opperf::bench
