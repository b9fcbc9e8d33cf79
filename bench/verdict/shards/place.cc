#include "bench/verdict/shards/place.h"

#include <cstdlib>

#include "runtime/error.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

ShardPlace checked(int64_t index, int64_t count) {
  if (count < 1 || count > kMostShards) fail(count, " shards is not between 1 and ", kMostShards);
  if (index < 0 || index >= count)
    fail("there is no shard ", index, " of ", count, ": they count from 0 to ", count - 1);
  return {static_cast<int>(index), static_cast<int>(count)};
}

int64_t array_variable(const char* ending) {
  const std::string name = cat("SLURM_ARRAY_TASK_", ending);
  const char* text = std::getenv(name.c_str());
  if (text == nullptr) fail(name, " is not set");
  try {
    const int64_t number = parse_integer(text);
    if (number < 0) fail(number, " is negative");
    return number;
  } catch (const Error& error) {
    fail(name, ": ", error.what());
  }
}

}  // namespace

std::optional<ShardPlace> parse_shard(std::string_view text) {
  if (lower(trim(text)) == "off") return std::nullopt;
  try {
    const std::vector<std::string_view> parts = split(text, '/');
    if (parts.size() != 2) fail(in_quotes(text), " is neither I/N, such as 0/4, nor off");
    const int64_t index = parse_integer(parts[0]);
    return checked(index, parse_integer(parts[1]));
  } catch (const Error& error) {
    fail("--shard: ", error.what());
  }
}

std::optional<ShardPlace> slurm_shard() {
  const char* task = std::getenv("SLURM_ARRAY_TASK_ID");
  if (task == nullptr || *task == '\0') return std::nullopt;
  try {
    const int64_t id = array_variable("ID");
    const int64_t count = array_variable("COUNT");
    const int64_t first = array_variable("MIN");
    const int64_t last = array_variable("MAX");
    if (first > 1 || last - first != count - 1)
      fail("its tasks, ", count, " from ", first, " to ", last, ", are not in a row from 0 or 1");
    return checked(id - first, count);
  } catch (const Error& error) {
    fail("cannot take a shard from this Slurm job array: ", error.what(),
         "; give --shard I/N, or --shard off");
  }
}

}  // namespace opperf::bench
