#include "bench/verdict/shards/parts.h"

#include <algorithm>
#include <unordered_set>

#include "bench/side/side.h"
#include "bench/verdict/shards/place.h"
#include "reports/shard_text.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

/// Whether each of its cases has a result. Throws if it has the result of another.
bool has_its_cases(const Part& part) {
  std::unordered_set<std::string_view> own;
  for (const reports::ShardCase& member : part.shard.cases) own.insert(member.id);
  std::unordered_set<std::string_view> done;
  for (const reports::CaseResult& result : part.run.results) {
    if (!own.contains(result.id))
      fail(part.path, ": ", result.id, " is no case of shard ", reports::name_of(part.shard));
    done.insert(result.id);
  }
  return done.size() == own.size();
}

Part part_of(ShardFile file) {
  if (!file.run.shards.empty())
    fail(file.path, " is merged already; give the shards' own files, without it");
  std::optional<reports::Shard> shard = std::exchange(file.run.shard, std::nullopt);
  if (!shard) {
    fail(file.path,
         " is not from a run with --shard; opperf report renders separate results together");
  }
  if (shard->index < 0 || shard->index >= shard->count || shard->count > kMostShards)
    fail(file.path, ": there can be no shard ", reports::name_of(*shard));
  Part part{std::move(file.path), std::move(file.run), std::move(*shard)};
  const bool is_undecided = part.run.command == "gate" && !(part.run.decision && part.shard.policy);
  if (!has_its_cases(part) || is_undecided) part.run.complete = false;
  return part;
}

/// What must be equal, the most telling first.
std::vector<reports::TextMap> identity_of(const Part& part) {
  const reports::Run& run = part.run;
  reports::TextMap sides;
  for (size_t i = 0; i < run.sides.size(); ++i) {
    std::string& text = sides[run.sides[i].role.value_or(cat("provider ", i + 1))];
    text = run.sides[i].provider;
    if (const auto& content = run.sides[i].content) text += cat(" (content ", *content, ")");
    for (const auto& [key, value] : run.sides[i].variables) text += cat(" ", key, "=", value);
  }
  return {{{"the command", run.command}},
          {{"the number of shards", to_text(part.shard.count)}},
          {{"opperf", run.environment.opperf}},
          sides,
          run.settings,
          {{"the suite's cases", to_text(part.shard.suite_cases)}},
          {{"the plan (the cases, their order, --threads, --ctx and --cache)", part.shard.plan}}};
}

void require_equal(const Part& a, const reports::TextMap& of_a, const Part& b,
                   const reports::TextMap& of_b) {
  if (of_a == of_b) return;
  std::vector<std::string> lines;
  add_differences(of_a, of_b, lines);
  fail(a.path, " and ", b.path, " are not shards of one run; they differ in ", join(lines, "; "));
}

/// Among the parts that state it.
template <class Get>
void require_one(const std::vector<Part>& parts, const char* name, const Get& get) {
  const Part* first = nullptr;
  for (const Part& part : parts) {
    if (!get(part)) continue;
    if (first == nullptr) first = &part;
    require_equal(*first, {{name, get(*first).value_or("")}}, part,
                  {{name, get(part).value_or("")}});
  }
}

void require_one_run(const std::vector<Part>& parts) {
  const std::vector<reports::TextMap> wanted = identity_of(parts[0]);
  for (const Part& part : parts) {
    const std::vector<reports::TextMap> found = identity_of(part);
    for (size_t i = 0; i < wanted.size(); ++i) require_equal(parts[0], wanted[i], part, found[i]);
  }
  require_one(parts, "the commit", [](const Part& part) { return part.run.commit; });
  require_one(parts, "the policy", [](const Part& part) { return part.shard.policy; });
}

void refuse_repeats(const std::vector<Part>& parts) {
  std::map<int, std::vector<std::string>> paths;
  for (const Part& part : parts) paths[part.shard.index].push_back(part.path);
  std::vector<std::string> repeats;
  for (const auto& [index, files] : paths) {
    if (files.size() < 2) continue;
    repeats.push_back(cat("shard ", index, " of ", parts[0].shard.count, " is repeated, in ",
                          join(files, " and ")));
  }
  if (!repeats.empty()) fail(join(repeats, "; "));
}

/// One plan promises this, unless a file was edited.
void require_each_case_once(const std::vector<Part>& parts) {
  std::unordered_set<std::string_view> ids;
  for (const Part& part : parts) {
    for (const reports::ShardCase& member : part.shard.cases) {
      if (!ids.insert(member.id).second) fail(part.path, ": ", member.id, " is listed twice");
    }
  }
  const reports::Shard& any = parts[0].shard;
  if (std::ssize(parts) == any.count && std::ssize(ids) != any.suite_cases)
    fail("the shards list ", ids.size(), " cases, but their suite has ", any.suite_cases);
}

}  // namespace

std::vector<Part> parts_of(std::vector<ShardFile> files) {
  if (files.empty()) fail("there is no shard to merge");
  std::vector<Part> parts;
  parts.reserve(files.size());
  for (ShardFile& file : files) parts.push_back(part_of(std::move(file)));
  require_one_run(parts);
  refuse_repeats(parts);
  require_each_case_once(parts);
  std::sort(parts.begin(), parts.end(),
            [](const Part& a, const Part& b) { return a.shard.index < b.shard.index; });
  return parts;
}

}  // namespace opperf::bench
