#include "runtime/ordering.h"

#include <map>
#include <set>

namespace opperf {

/// The published memory, as stretches that do not overlap, by their ends.
struct Ordering::Groups {
  struct Group {
    Place begin;
    std::shared_ptr<State> state;
    std::set<Ordering*> members;
  };
  using ByEnd = std::map<Place, Group>;

  /// Never destroyed, because arrays with static lifetime may outlive it.
  static Groups& all() {
    static auto* const groups = new Groups();
    return *groups;
  }

  std::vector<ByEnd::iterator> overlapping(Place begin, Place end) {
    std::vector<ByEnd::iterator> found;
    for (auto at = by_end.upper_bound(begin); at != by_end.end() && at->second.begin < end; ++at)
      found.push_back(at);
    return found;
  }

  std::mutex mutex;
  ByEnd by_end;
};

Ordering::~Ordering() {
  if (!published_) return;
  Groups& groups = Groups::all();
  const std::lock_guard lock(groups.mutex);
  const auto group = groups.by_end.upper_bound(*published_);
  group->second.members.erase(this);
  if (group->second.members.empty()) groups.by_end.erase(group);
}

void Ordering::adopt(std::shared_ptr<State> state) {
  version_offset_ = version() - state->writes;
  state_ = state.get();
  adopted_.push_back(std::move(state));
}

void Ordering::publish(Device device, const void* data, int64_t bytes) {
  // An asynchronous call holds its arrays already, and works on stand-ins for them.
  if (bytes == 0 || Engine::is_serving()) return;
  const Place begin = {device.is_gpu() ? device.index : -1, reinterpret_cast<uintptr_t>(data)};
  Place end = {begin.first, begin.second + bytes};
  Groups& groups = Groups::all();
  std::unique_lock lock(groups.mutex);
  if (published_) return;

  // The first group's variable stays. Work that was ordered by any other must end first.
  std::vector<std::shared_ptr<State>> given_up;
  std::vector<Access> accesses = {{&var(), Access::update}};
  const auto earlier = groups.overlapping(begin, end);
  for (size_t i = 1; i < earlier.size(); ++i)
    accesses.push_back({&given_up.emplace_back(earlier[i]->second.state)->var, Access::update});
  lock.unlock();
  Engine::global().wait_and_run(accesses, [] {});
  lock.lock();
  if (published_) return;

  Groups::Group merged{begin};
  for (const auto& group : groups.overlapping(begin, end)) {
    merged.begin = std::min(merged.begin, group->second.begin);
    end = std::max(end, group->first);
    if (!merged.state) {
      merged.state = group->second.state;
      merged.members.swap(group->second.members);
    }
    for (Ordering* member : group->second.members) member->adopt(merged.state);
    merged.members.merge(group->second.members);
    groups.by_end.erase(group);
  }
  if (!merged.state) merged.state = std::make_shared<State>();
  adopt(merged.state);
  merged.members.insert(this);
  groups.by_end.emplace(end, std::move(merged));
  published_ = begin;
}

}  // namespace opperf
