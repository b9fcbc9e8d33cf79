#include "ops/common/spread.h"

#include "ops/common/parallel.h"

namespace opperf {
namespace {

Spread moved(Spread job, int64_t offset, int64_t group) {
  job.out = job.out + offset;
  job.x = advanced(job.x, offset);
  job.y = advanced(job.y, offset);
  for (const float*& factor : job.factors) factor = advanced(factor, group);
  return job;
}

void spread_columns(SpreadLoop loop, const Spread& job, const Tile& tile) {
  const JoinedRows rows(tile);
  if (rows.count() == 1) return loop(job, tile);
  alignas(64) float factors[4][JoinedRows::kMaxWidth];
  Spread wide = job;
  for (size_t i = 0; i < job.factors.size(); ++i) {
    wide.factors[i] = rows.repeat(job.factors[i], factors[i]);
  }
  loop(wide, rows.joined());
  loop(moved(job, rows.rest_offset(), 0), rows.rest());
}

}  // namespace

void spread_part(const Groups& groups, const Spread& job, Range part, Range members) {
  const SpreadLoop loop = spread_loop(job, groups.by_rows());
  groups.for_each_tile(part, members, [&](int64_t offset, int64_t group, const Tile& tile) {
    const Spread here = moved(job, offset, group);
    groups.by_rows() ? loop(here, tile) : spread_columns(loop, here, tile);
  });
}

void spread(const Groups& groups, const Spread& job) {
  const bool members = groups.shares_members();
  parallel_parts(members ? groups.length() : groups.count(), groups.parts(),
                 [&](int /*part*/, int64_t begin, int64_t end) {
                   if (members) return spread_part(groups, job, {0, groups.count()}, {begin, end});
                   spread_part(groups, job, {begin, end}, {0, groups.length()});
                 });
}

}  // namespace opperf
