#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

TEST(Cost, AGatherCountsOnlyWhatItTakes) {
  struct Row {
    const char* op;
    Example example;
    int64_t floats;  ///< an index counts as two
  };
  const std::vector<Row> rows = {{"Embedding", {{{4}}, "input_dim=1000 output_dim=8"}, 8 + 32 + 32},
                                 {"take", {{{1000, 8}, {4}}}, 32 + 8 + 32},
                                 {"take", {{{2, 8}, {100}}}, 16 + 200 + 800},
                                 {"pick", {{{10, 100}}}, 10 + 20 + 10},
                                 {"slice_axis", {{{100, 8}}, "axis=0 begin=0 end=2"}, 16 + 16},
                                 {"diag", {{{50, 50}}}, 50 + 50},
                                 {"SequenceLast", {{{50, 2, 8}}}, 16 + 16},
                                 {"linalg_sumlogdiag", {{{50, 50}}}, 50 + 1}};
  for (const Row& row : rows) {
    const ParamStrings params = params_of(row.example.params);
    const PlanPtr plan = plan_call(Registry::global().at(row.op),
                                   inputs_for(row.op, row.example.shapes, params), params);
    EXPECT_EQ(plan->cost(Pass::forward).bytes, 4 * row.floats) << row.op;
  }
}

TEST(Cost, AGradientThatSelectsCountsOnlyWhatItTakes) {
  for (const char* op : {"diag", "linalg_makediag"}) {
    const PlanPtr plan = plan_call(Registry::global().at(op), inputs_for(op, {{50}}));
    EXPECT_EQ(plan->cost(Pass::backward).bytes, 4 * (50 + 50)) << op;
  }
}

}  // namespace
}  // namespace opperf::test
