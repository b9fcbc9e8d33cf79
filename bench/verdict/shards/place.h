// Which shard a process is.
#pragma once

#include <optional>
#include <string_view>

namespace opperf::bench {

inline constexpr int kMostShards = 100'000;

struct ShardPlace {
  int index = 0;
  int count = 1;
};

/// Reads the value of `--shard`: `I/N`, or `off` for none.
std::optional<ShardPlace> parse_shard(std::string_view text);
/// That of this task of a Slurm job array, if it is one. Throws if the array's tasks are not
/// numbered in a row from 0 or 1, since they are then likely to be some tasks of a larger one.
std::optional<ShardPlace> slurm_shard();

}  // namespace opperf::bench
