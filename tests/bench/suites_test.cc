// What the built-in suites promise.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "bench/problem/case_list.h"
#include "runtime/registry.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

using namespace bench;

std::vector<Case> cases_of(const std::string& suite) {
  return list_cases({.selection = {.skip_prefixes = {}}}, load_suite(suite),
                    [&](const std::string& note) { EXPECT_EQ(suite, "large") << note; });
}

TEST(Suites, LeaveInternalOperatorsOutByDefault) {
  for (const std::string& suite : built_in_suites()) {
    for (const Case& listed : list_cases({}, load_suite(suite), [](const std::string&) {}))
      EXPECT_TRUE(listed.id[0] != '_' || listed.request.count) << listed.id;
  }
}

TEST(Suites, OfAModelKeepAllOfItsCalls) {
  for (const std::string name : {"resnet18", "bert", "llm-prompt", "llm-decode", "llm-decode-int4",
                                 "llm-decode-int8", "moe-prompt", "moe-decode", "vit"}) {
    const Suite suite = load_suite(name);
    const std::vector<Case> cases = list_cases({}, suite, [](const std::string&) {});
    EXPECT_EQ(cases.size(), suite.cases.size());
    for (const Case& listed : cases) EXPECT_GE(listed.request.count, 1) << listed.id;
  }
}

TEST(Suites, MoveToOddSizesThatTheSeedDecides) {
  const auto odd_ids = [](uint64_t seed) {
    Suite suite = load_suite("standard");
    suite.odd_seed = seed;
    std::set<std::string> ids;
    for (const Case& listed : list_cases({}, suite, [](const std::string&) {})) {
      ids.insert(listed.id);
      if (listed.plan.op->name != "relu" || listed.request.is_overhead) continue;
      for (const int64_t extent : listed.plan.in[0].shape) EXPECT_EQ(extent % 2, 1);
      EXPECT_NEAR(listed.plan.in[0].size(), 1e6, 7e5);
    }
    return ids;
  };
  const std::set<std::string> ids = odd_ids(1);
  EXPECT_EQ(ids, odd_ids(1));
  EXPECT_NE(ids, odd_ids(2));
  const std::vector<Case> usual = list_cases({}, load_suite("standard"), [](const std::string&) {});
  EXPECT_EQ(ids.size(), usual.size());
  const auto stays = [&](const Case& listed) { return ids.contains(listed.id); };
  EXPECT_LT(std::count_if(usual.begin(), usual.end(), stays), std::ssize(usual) / 20);
}

TEST(Suites, HoldOnlyValidCasesThatTheirIdsReproduce) {
  for (const std::string& suite : built_in_suites()) {
    for (const Case& listed : cases_of(suite)) {
      EXPECT_FALSE(listed.unsupported) << listed.id;
      const Case again = make_case(parse_id(listed.id));
      EXPECT_EQ(again.id, listed.id);
      EXPECT_EQ(again.plan.in, listed.plan.in) << listed.id;
      EXPECT_EQ(again.plan.out, listed.plan.out) << listed.id;
    }
  }
}

TEST(Suites, SmokeStandardAndGpuCoverEveryOperator) {
  for (const std::string suite : {"smoke", "standard", "gpu"}) {
    std::set<const OpDef*> covered;
    for (const Case& listed : cases_of(suite)) covered.insert(listed.plan.op);
    for (const OpDef* op : Registry::global().operators()) {
      EXPECT_TRUE(op->forward != nullptr || op->is_foreign || covered.contains(op))
          << suite << " lacks " << op->name;
    }
  }
}

// Below this a kernel takes a few microseconds, of which the call is a visible share.
TEST(Suites, AStandardCaseIsTinyOnlyIfItMeasuresOverhead) {
  for (const Case& listed : cases_of("standard")) {
    const Cost cost = listed.plan.cost(Pass::forward);
    EXPECT_EQ(cost.bytes < (256 << 10) && cost.flops < 1e6, listed.request.is_overhead)
        << listed.id;
  }
}

TEST(Suites, EveryLargeCaseNeedsWideIndices) {
  for (const Case& listed : cases_of("large")) {
    int64_t largest = 0;
    for (const auto* types : {&listed.plan.in, &listed.plan.out}) {
      for (const TensorType& type : *types) largest = std::max(largest, type.size());
    }
    EXPECT_GT(largest, int64_t{1} << 32) << listed.id;
  }
}

// Stored results are matched by id, so an id in these files must never change.
TEST(Ids, AreThoseOfEarlierVersions) {
  std::set<const OpDef*> pinned;
  for (const auto& entry : std::filesystem::directory_iterator(OPPERF_TESTS_FOLDER "/bench/ids")) {
    std::ifstream file(entry.path());
    for (std::string id; std::getline(file, id);) {
      const Case again = make_case(parse_id(id));
      EXPECT_EQ(again.id, id);
      pinned.insert(again.plan.op);
    }
  }
  for (const Case& listed : cases_of("smoke"))
    EXPECT_TRUE(pinned.contains(listed.plan.op)) << "add to tests/bench/ids/: " << listed.id;
}

}  // namespace
}  // namespace opperf::test
