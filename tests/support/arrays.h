// Helpers for tests of operators.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "runtime/invoke.h"
#include "tests/support/device.h"

namespace opperf::test {

using Values = std::vector<double>;
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

Array array(const Shape& shape, const Values& values, DType dtype = DType::float32);
Array vector(const Values& values, DType dtype = DType::float32);
/// 0, 1, 2 and so on.
Array counting(const Shape& shape, DType dtype = DType::float32);
Array random_array(const TensorType& type, const Domain& domain = Domain::normal(),
                   uint64_t seed = 1);

/// The outputs. Inputs that the operator updates are updated.
std::vector<Array> run_all(std::string_view op, const std::vector<Array>& inputs,
                           const ParamStrings& params = {});
/// The first output.
Array run(std::string_view op, const std::vector<Array>& inputs, const ParamStrings& params = {});
/// The gradient of each input through autograd, for an output gradient that is ones unless given.
std::vector<Values> gradients(std::string_view op, const std::vector<Array>& inputs,
                              const ParamStrings& params = {}, const Array& out_grad = {});

/// Within `tolerance` times the larger of 1 and the expected value. NaN and infinities must match.
testing::AssertionResult near(const Values& actual, const Values& expected,
                              double tolerance = 1e-6);
/// Whether `action` throws an `Error` whose message contains `part`.
testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view part);

/// Inputs from the operator's domains. Shapes after the given ones are inferred.
std::vector<Array> inputs_for(std::string_view op, const std::vector<Shape>& shapes,
                              const ParamStrings& params = {}, DType dtype = DType::float32);

/// Compares the gradient with central differences, in float64 and training mode.
testing::AssertionResult gradient_matches_differences(std::string_view op,
                                                      const std::vector<Shape>& shapes,
                                                      const ParamStrings& params = {});

/// Compares outputs, updated inputs and gradients with the reference, on each SIMD target that this
/// machine runs. Outputs start as NaN. The tolerance is relative to each tensor's typical size.
/// Both sides get the same random numbers; a pass that has a `Judge` goes before that instead.
testing::AssertionResult matches_reference(std::string_view op, const std::vector<Array>& inputs,
                                           const ParamStrings& params = {},
                                           double tolerance = 1e-5);

/// Calls `action` with each SIMD target that this machine runs made active in turn. For a GPU,
/// once.
void for_each_simd_target(const std::function<void()>& action);

/// The implementation that the forward call reports.
std::string impl_of(std::string_view op, const std::vector<Array>& inputs,
                    const ParamStrings& params = {});

}  // namespace opperf::test
