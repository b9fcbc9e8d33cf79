#include "bench/side/graph_worker.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "bench/check/compare.h"
#include "bench/machine/machine.h"
#include "bench/operands/blocks.h"
#include "bench/operands/operands.h"
#include "bench/problem/planned_graph.h"
#include "bench/worker/provider.h"
#include "runtime/autograd.h"
#include "runtime/graph/replay.h"
#include "runtime/profiler.h"

namespace opperf::bench {
namespace {

using graph::Program;
using worker::Span;

/// The first call that computes with the value, and where it takes it. Calls that only move values
/// are looked through, so that indices are known as such behind a reshape.
std::optional<std::pair<const Plan*, size_t>> first_use(const Program& program, size_t value) {
  std::optional<std::pair<const Plan*, size_t>> use;
  for (const Program::Step& step : program.steps) {
    const size_t input =
        std::find(step.inputs().begin(), step.inputs().end(), value) - step.inputs().begin();
    if (input == step.inputs().size()) continue;
    use = {step.plan.get(), input};
    const bool moves =
        step.plan->op->accuracy.kind == Accuracy::Kind::exact && !step.outputs().empty();
    if (!moves || step.plan->domain(input).strict) break;
    value = step.outputs()[0];
  }
  return use;
}

Array drawn(const Program& program, size_t value, bool is_weight) {
  Array array(program.values[value].type);
  const Tensor tensor = array.tensor();
  const auto [plan, input] = first_use(program, value).value_or(std::pair<const Plan*, size_t>());
  const Domain domain = plan != nullptr ? plan->domain(input) : Domain::normal();
  if (plan != nullptr && plan->in[input] == array.type()) {
    draw_input(*plan, input, tensor, value);
  } else {
    fill(tensor, domain, value);
  }
  if (!is_weight || domain.kind != Domain::Kind::normal || tensor.shape.rank() < 2 ||
      tensor.size() == 0)
    return array;
  // So that values neither grow nor fade from layer to layer: infinities and denormals take other
  // code paths.
  const double scale =
      1 / std::sqrt(static_cast<double>(tensor.shape.size(1, tensor.shape.rank())));
  update_blocks(tensor, [&](int64_t /*start*/, std::span<double> values) {
    for (double& element : values) element *= scale;
  });
  return array;
}

class Trainer {
 public:
  explicit Trainer(const worker::GraphSpec& spec)
      : graph_(spec.path, spec.shapes), forward_only_(spec.forward_only) {
    Pool::of(Device::cpu()).set_limit(available_memory());
    const Program& program = *graph_.program;
    for (size_t i = 0; i < program.input_types.size(); ++i) {
      inputs_.push_back(drawn(program, i, graph_.needs_gradient[i]));
      if (graph_.needs_gradient[i]) autograd::attach_gradient(inputs_.back());
    }
    for (const size_t output : program.outputs) {
      if (!graph_.needs_gradient[output]) continue;
      const TensorType& type = program.values[output].type;
      fill(head_gradients_.emplace_back(type).tensor(), Domain::normal(), output);
    }
    for (const Program::Step& step : program.steps) {
      if (step.node) calls_.emplace(step.plan.get(), std::ssize(calls_));
    }
  }

  worker::GraphStep step() {
    Pool& pool = Pool::of(Device::cpu());
    pool.reset_peak();
    worker::GraphStep step{.spans = train()};
    step.peak_bytes = pool.stats().peak_bytes;
    step.is_finite = is_finite_;
    Profiler profiler;
    const std::vector<Span> passes = train();
    for (const ProfileRecord& record : profiler.take()) {
      const auto call = calls_.find(record.plan);
      const auto start = static_cast<double>(record.start_ns);
      step.spans.push_back({call == calls_.end() ? Span::kBetween : call->second,
                            passes.size() > 1 && start >= passes[1].start_ns, record.name,
                            record.impl, start, record.duration_ns});
    }
    return step;
  }

 private:
  /// Returns a span for each pass that there is.
  std::vector<Span> train() {
    std::vector<Span> passes;
    const auto timed = [&](const auto& pass) {
      const int64_t start = Profiler::now_ns();
      pass();
      wait_all();
      passes.push_back({.call = Span::kWhole,
                        .backward = !passes.empty(),
                        .start_ns = static_cast<double>(start),
                        .duration_ns = static_cast<double>(Profiler::now_ns() - start)});
    };
    const Program& program = *graph_.program;
    std::vector<Array> outputs(program.outputs.size());
    const autograd::Record record;
    timed([&] {
      outputs = graph::replay_by_steps({graph_.program, nullptr, inputs_, outputs}, nullptr);
    });
    std::vector<Array> heads;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (graph_.needs_gradient[program.outputs[i]]) heads.push_back(outputs[i]);
    }
    if (!heads.empty() && !forward_only_)
      timed([&] { autograd::backward(heads, head_gradients_); });
    is_finite_ = std::none_of(outputs.begin(), outputs.end(), [](const Array& output) {
      return output.type().storage == Storage::dense && find_nan(output.tensor());
    });
    return passes;
  }

  PlannedGraph graph_;
  bool forward_only_;
  std::vector<Array> inputs_;
  std::vector<Array> head_gradients_;
  std::unordered_map<const Plan*, int64_t> calls_;
  bool is_finite_ = true;
};

}  // namespace

int serve_graphs() {
  std::optional<Trainer> trainer;
  return worker::serve({.step = [&](const worker::GraphSpec& spec) {
    return (trainer ? *trainer : trainer.emplace(spec)).step();
  }});
}

}  // namespace opperf::bench
