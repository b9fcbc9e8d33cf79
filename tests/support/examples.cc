#include "tests/support/examples.h"

#include "runtime/registry.h"

namespace opperf::test {

void expect_pinned_values(const std::vector<OpExample>& table) {
  for (const auto& [op, example, expected] : table) {
    const ParamStrings params = params_of(example.params);
    for (const DType dtype : {DType::float32, DType::float64}) {
      std::vector<Array> inputs = inputs_for(op, example.shapes, params, dtype);
      for (Array& input : inputs) input = ramp(input.shape(), dtype);
      EXPECT_TRUE(near(run(op, inputs, params).values(), expected, 1e-5))
          << op << " " << example.params;
    }
  }
}

void expect_gradients_match_differences(const std::vector<OpExample>& table) {
  for (const auto& [op, example, expected] : table) {
    EXPECT_TRUE(gradient_matches_differences(op, example.shapes, params_of(example.params)))
        << " with " << example.params;
  }
}

void expect_tuned_matches_plain(const std::vector<OpExample>& table) {
  for (const auto& [op, example, expected] : table) {
    SCOPED_TRACE(op + " " + example.params);
    EXPECT_TRUE(tuned_matches_plain(op, example));
    const ParamStrings params = params_of(example.params);
    const std::vector<Array> inputs = inputs_for(op, example.shapes, params);
    EXPECT_NE(impl_of(op, inputs, params), "plain via float64");
    const PlanPtr plan = plan_call(Registry::global().at(op), inputs, params);
    if (plan->has_gradient(inputs.size() - 1)) {
      EXPECT_TRUE(gradients_are_independent(op, example, DType::float32));
    }
  }
}

void expect_errors(const std::vector<OpError>& table) {
  for (const OpError& row : table) {
    EXPECT_TRUE(
        fails_with([&] { inputs_for(row.op, row.example.shapes, params_of(row.example.params)); },
                   row.message))
        << row.op << " " << row.example.params;
  }
}

}  // namespace opperf::test
