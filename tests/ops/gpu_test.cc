// The GPU's kernels: their threads run one after another on the CPU, and on a GPU if there is one.
#include "runtime/gpu.h"

#include "ops/activation/activation.h"
#include "ops/binary/add_n.h"
#include "ops/cuda/maps.h"
#include "ops/unary/clip.h"
#include "ops/unary/copies.h"
#include "ops/unary/special.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

struct HostLauncher {
  /// Low, so that the larger cases take the 64-bit indices.
  static constexpr int64_t kNarrowLimit = 1000;

  static void add(Registry& registry, Op op) { registry.add(std::move(op)); }

  template <class Body>
  static void launch(Call& /*call*/, const typename Body::Arguments& arguments, int64_t items) {
    // Fewer threads than items at times, and at times more, as with a real grid.
    const int64_t threads = items > 500 ? 256 : items + 3;
    for (int64_t thread = threads - 1; thread >= 0; --thread) Body::run(arguments, thread, threads);
  }
};

const Registry& emulated() {
  static const Registry& registry = []() -> Registry& {
    static Registry filled;
    const gpu::Maps<HostLauncher> on(filled);
    declare_binary_arithmetic(on);
    declare_add_n(on);
    declare_clip(on);
    declare_copies(on);
    declare_special(on);
    return filled;
  }();
  return registry;
}

/// Outputs, then gradients.
std::vector<Values> results_of(const OpDef& op, std::vector<Array> inputs,
                               const ParamStrings& params, Device device) {
  for (Array& input : inputs) input = input.copy_to(device);
  const PlanPtr plan = plan_call(op, inputs, params);
  const std::vector<Array> outputs = execute(plan, inputs);
  std::vector<Array> out_grads;
  for (const TensorType& type : plan->out)
    out_grads.push_back(random_array(type, Domain::positive()).copy_to(device));
  const std::vector<Array> in_grads = allocate_gradients(*plan, device);
  execute_backward(plan, out_grads, inputs, outputs, in_grads);
  std::vector<Values> results;
  for (const auto* group : {&outputs, &in_grads}) {
    for (const Array& result : *group) results.push_back(result ? result.values() : Values());
  }
  return results;
}

void expect_same_as_cpu(const OpDef& op, Device device) {
  const OpDef& native = Registry::global().at(op.name);
  ParamStrings params;
  for (const ParamSpec& spec : op.params.specs()) {
    if (!spec.timed_values.empty()) params.emplace_back(spec.name, spec.timed_values[0]);
  }
  std::vector<std::vector<Shape>> cases = {{{1}}, {{37}}, {{3, 1001}}, {{0}}};
  if (op.shape_class == "broadcast") {
    cases = {{{37}, {37}},    {{3, 1, 5}, {4, 1}},  {{1}, {2, 1100}},
             {{150, 7}, {7}}, {{5, 1}, {3, 5, 90}}, {{0, 3}, {3}}};
  }
  for (const DType dtype : kAllDTypes) {
    if (!op.dtypes.contains(dtype)) continue;
    for (const std::vector<Shape>& shapes : cases) {
      const std::vector<Array> inputs = inputs_for(op.name, shapes, params, dtype);
      const std::vector<Values> expected = results_of(native, inputs, params, Device::cpu());
      const std::vector<Values> actual = results_of(op, inputs, params, device);
      const double tolerance = is_half(dtype)            ? 2 * float_limits(dtype).epsilon
                               : dtype == DType::float32 ? 1e-4
                                                         : 1e-11;
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(near(actual[i], expected[i], tolerance))
            << op.name << " result " << i << " for " << to_text(inputs[0].type());
      }
    }
  }
}

/// Why `action` cannot be done here, if it cannot.
std::string obstacle_to(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(GpuSkeletons, GiveTheCpusResultsWhenTheirThreadsRunOnTheCpu) {
  for (const OpDef* op : emulated().operators()) {
    if (op->forward == nullptr) expect_same_as_cpu(*op, Device::cpu());
  }
}

TEST(GpuModule, HasAKernelForEveryOperatorThatClaimsOne) {
  const std::string obstacle = obstacle_to([] { gpu_backend(); });
  if (obstacle.starts_with("this build has no CUDA module")) GTEST_SKIP() << obstacle;
  ASSERT_EQ(obstacle, "");
  for (const OpDef* op : Registry::global().operators()) {
    EXPECT_EQ(static_cast<bool>(op->gpu_kernel), op->on_gpu) << op->name;
    EXPECT_EQ(static_cast<bool>(op->gradient.gpu_kernel), op->on_gpu && op->has_gradient())
        << op->name;
    if (op->category == "unary" || op->category == "binary") {
      EXPECT_TRUE(op->on_gpu) << op->name;
    }
  }
}

TEST(GpuModule, GivesTheCpusResults) {
  const std::string obstacle = obstacle_to([] { require_device(Device::gpu()); });
  if (!obstacle.empty()) GTEST_SKIP() << obstacle;
  for (const OpDef* op : Registry::global().operators()) {
    if (op->on_gpu && op->forward == nullptr) expect_same_as_cpu(*op, Device::gpu());
  }
}

}  // namespace
}  // namespace opperf::test
