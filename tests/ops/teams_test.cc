// OpenMP may grant fewer threads than a kernel asks for. Every operator must give the same bits as
// on an ordinary team of the size that it gets.
#include <omp.h>

#include <thread>

#include "bench/operands/operands.h"
#include "bench/problem/suite.h"
#include "runtime/registry.h"
#include "tests/support/arrays.h"
#include "tests/support/threads.h"

namespace opperf::test {
namespace {

std::string results_of(const Plan& chosen) {
  const auto plan = std::make_shared<Plan>(chosen);
  const auto drawn = [](const TensorType& type, const auto& draw) {
    const Array dense(TensorType{type.shape, type.dtype});
    draw(dense.tensor());
    Array stored(type);
    dense.copy_into(stored);
    return stored;
  };
  std::vector<Array> inputs;
  for (size_t i = 0; i < plan->in.size(); ++i)
    inputs.push_back(
        drawn(plan->in[i], [&](const Tensor& x) { bench::draw_input(*plan, i, x, 1); }));
  seed_random(1);
  std::vector<Array> results = execute(plan, inputs, {}, {.training = true});
  std::vector<Array> in_grads;
  if (bench::has_backward(*plan)) {
    in_grads = allocate_gradients(*plan, Device::cpu());
    execute_backward(plan, std::span(results).first(plan->differentiable_outputs()), inputs,
                     results, in_grads, {.training = true});
  }
  results.insert(results.end(), in_grads.begin(), in_grads.end());
  std::string bytes;
  for (const Array& result : results) {
    if (!result) continue;
    const size_t start = bytes.size();
    bytes.resize(start + result.type().bytes());
    result.copy_to_host(&bytes[start], result.type().bytes());
  }
  return bytes;
}

/// The first case of each operator in the standard suite, which is large enough to be shared out.
void for_each_operator(const std::function<void(const bench::Case&)>& check) {
  const bench::Suite suite = bench::load_suite("standard");
  int checked = 0;
  for (const OpDef* op : Registry::global().operators()) {
    if (op->forward != nullptr || op->is_foreign) continue;
    for (const bench::CaseRequest& request : suite.requests_for(*op)) {
      std::optional<bench::Case> listed;
      try {
        listed = bench::make_case(request);
      } catch (const Error&) {
        continue;  // a timed value that does not fit the shape
      }
      check(*listed);
      ++checked;
      break;
    }
  }
  EXPECT_GT(checked, 250);
}

TEST(Teams, ATeamOfOneInPlaceOfManyChangesNothing) {
  OPPERF_SKIP_ON_GPU("OpenMP runs the CPU's kernels");
  for_each_operator([](const bench::Case& listed) {
    std::string alone;
    {
      const Threads one(1);
      alone = results_of(listed.plan);
    }
    const Threads team(2);
    std::string nested;
#pragma omp parallel
    if (omp_get_thread_num() == omp_get_num_threads() - 1) nested = results_of(listed.plan);
    EXPECT_TRUE(nested == alone) << listed.id << ", inside a parallel region";
    std::thread([&] {
      const Threads many(3);
      omp_set_max_active_levels(0);
      EXPECT_TRUE(results_of(listed.plan) == alone) << listed.id << ", with no active level";
      EXPECT_EQ(omp_get_max_threads(), 3);
      omp_set_max_active_levels(1);
    }).join();
  });
}

TEST(Teams, DynamicTeamsChangeNothing) {
  OPPERF_SKIP_ON_GPU("OpenMP runs the CPU's kernels");
  // A dynamic team has no more threads than there are CPUs.
  const Threads team(omp_get_num_procs() + 1);
  for_each_operator([](const bench::Case& listed) {
    const std::string fixed = results_of(listed.plan);
    omp_set_dynamic(1);
    EXPECT_TRUE(results_of(listed.plan) == fixed) << listed.id;
    EXPECT_NE(omp_get_dynamic(), 0);
    omp_set_dynamic(0);
  });
}

}  // namespace
}  // namespace opperf::test
