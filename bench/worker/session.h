#pragma once

#include <deque>
#include <optional>

#include "bench/worker/timed_pass.h"

namespace opperf::worker {

/// A prepared case. Its methods serve the requests of the same names.
class Session {
 public:
  /// The slots lie in `shared`. The provider must outlive it.
  Session(const Provider& provider, CaseSpec spec, std::byte* shared);

  Reply evaluate(bool backward, uint64_t seed);
  Reply measure(const Request& request);
  Reply ready(const Request& request);
  Reply take_turn(const Turn& turn);
  Reply finish();

 private:
  /// A set of operands, and how far it has come: 1 after a forward pass, 2 after a backward one.
  struct Member {
    OperandSet set;
    int passes = 0;
  };

  Member& member(size_t index);
  TimedPass& begin_timing(bool backward);

  const Provider& provider_;
  CaseSpec spec_;
  std::byte* shared_;
  std::deque<Member> members_;
  std::optional<TimedPass> timed_;
  double amount_ = 0;
};

}  // namespace opperf::worker
