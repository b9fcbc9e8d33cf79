// Checks that stored results are the shards of one run.
#pragma once

#include "reports/result.h"

namespace opperf::bench {

struct ShardFile {
  std::string path;
  reports::Run run;
};

/// A shard's file, with its record taken out of its run.
struct Part {
  std::string path;
  reports::Run run;
  reports::Shard shard;
};

/// By index. Throws, naming the files, if one is no shard, a shard is repeated, or they come from
/// different runs. A part that lacks anything is marked as not complete.
std::vector<Part> parts_of(std::vector<ShardFile> files);

}  // namespace opperf::bench
