#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/device.h"
#include "runtime/engine.h"

namespace opperf {

/// What orders the uses of one stretch of memory, and counts its writes. Memory that other code can
/// reach may come back as another array, so all such stretches that overlap share one.
class Ordering {
 public:
  Ordering() = default;
  Ordering(const Ordering&) = delete;
  Ordering& operator=(const Ordering&) = delete;
  ~Ordering();

  Var& var() const { return state_.load()->var; }
  uint64_t version() const { return state_.load()->writes + version_offset_; }
  void note_write() { ++state_.load()->writes; }

  /// Says that other code can reach the memory. It may wait for earlier work on it.
  void publish(Device device, const void* data, int64_t bytes);

 private:
  struct State {
    Var var;
    std::atomic<uint64_t> writes{0};
  };
  /// The GPU's index or -1, and an address.
  using Place = std::pair<int, uintptr_t>;
  struct Groups;

  void adopt(std::shared_ptr<State> state);

  State own_;
  std::atomic<State*> state_{&own_};
  std::atomic<uint64_t> version_offset_{0};
  std::vector<std::shared_ptr<State>> adopted_;  ///< all stay, since queued work may name them
  std::optional<Place> published_;
};

}  // namespace opperf
