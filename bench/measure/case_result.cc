#include "bench/measure/case_result.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "bench/problem/case_plan.h"
#include "bench/problem/problem.h"
#include "bench/side/worker_process.h"
#include "bench/worker/contention.h"
#include "bench/worker/statistics.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {

using reports::PassResult;
using reports::Status;

constexpr std::array<std::string_view, 3> kCrewNames = {"caller", "openmp", "helpers"};
constexpr std::array<std::string_view, 3> kWarmingNames = {"none", "own_part", "all_parts"};

reports::CaseResult blank_result(const Case& described, const RunOptions& options, const Side& side,
                                 int threads) {
  const Plan& plan = described.plan;
  reports::CaseResult result{.id = described.id,
                             .op = plan.op->name,
                             .category = plan.op->category,
                             .provider = side.name,
                             .side = side.role,
                             .ctx = to_text(options.device),
                             .dtype = to_text(described.dtype),
                             .threads = threads,
                             .cache = kCacheNames.at(static_cast<size_t>(described.cache)),
                             .params = described.params};
  result.count = described.request.count;
  if (result.count) result.backward_count = *result.count - described.request.forward_only;
  result.overhead = described.request.is_overhead;
  if (const Problem* problem = described.problem.get()) {
    result.problem = problem->path;
    result.shrunk_from = problem->shrunk_from;
    result.notes = problem->notes;
    const auto has_strides = [](const GivenInput& input) { return !input.strides.empty(); };
    if (!side.takes_strides && std::ranges::any_of(described.request.inputs, has_strides))
      result.notes.push_back(side.name + " has no strided tensors, so it ran on compact ones");
  }
  const auto info = [&](const std::string& name, const TensorType& type) {
    const DType dtype = described.unsupported ? described.dtype : type.dtype;
    reports::TensorInfo tensor{name, {type.shape.begin(), type.shape.end()}, to_text(dtype)};
    if (type.storage != Storage::dense) tensor.storage = to_text(type.storage);
    return tensor;
  };
  for (size_t i = 0; i < plan.in.size(); ++i) {
    result.inputs.push_back(info(plan.input_name(i), plan.in[i]));
    if (const auto sparsity = sparsity_of(plan, described.request, i))
      result.inputs.back().density = sparsity->density;
    if (Tuple strides = strides_of(plan, described.request, i);
        !strides.empty() && side.takes_strides)
      result.inputs.back().strides = std::move(strides);
    if (described.cache == CacheState::model && is_weight(plan, i))
      result.inputs.back().cold = true;
  }
  if (described.passes == Passes::forward) result.backward.status = Status::not_asked;
  // Whether a problem has a gradient is not looked into unless it is asked for.
  const bool is_unknown = described.problem && described.passes == Passes::forward;
  if (!has_backward(plan) && !is_unknown) result.backward.status = Status::not_differentiable;
  if (described.unsupported) return result;
  for (size_t i = 0; i < plan.out.size(); ++i)
    result.outputs.push_back(info(plan.output_name(i), plan.out[i]));
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    PassResult& pass_result = pass == Pass::forward ? result.forward : result.backward;
    if (pass_result.status != Status::ok || has_sparse_operand(plan)) continue;
    const Cost cost = plan.cost(pass);
    pass_result.bytes = cost.bytes;
    pass_result.flops = cost.flops;
  }
  return result;
}

bool is_disturbed(const worker::Reply& reply) {
  return reply.waiting_share > worker::kDisturbedShare;
}

namespace {

std::optional<reports::GpuTimes> gpu_times_of(const worker::GpuNotes& notes) {
  if (notes.timer.empty()) return std::nullopt;
  const auto if_known = [](double value) {
    return value > 0 ? std::optional(std::round(value)) : std::nullopt;
  };
  return reports::GpuTimes{
      .timer = notes.timer,
      .launch_ns = if_known(notes.launch_ns),
      .discarded_samples = notes.discarded_samples,
      .clock_mhz = if_known(notes.clock_mhz),
      .memory_mhz = if_known(notes.memory_mhz),
      .throttled_by = notes.knows_throttling ? std::optional(notes.throttled_by) : std::nullopt};
}

}  // namespace

void take_figures(const worker::Reply& reply, reports::Timing& timing) {
  std::vector<double> sorted = reply.samples_ns;
  std::sort(sorted.begin(), sorted.end());
  if (sorted.empty() || !(sorted[0] > 0))
    throw Fault(Status::error, "the clock gave no positive time");
  for (double& sample : sorted) sample = std::round(sample * 1000) / 1000;
  const auto tidy = [](double ns) { return std::round(ns * 1000) / 1000; };
  timing.samples = std::ssize(sorted);
  timing.calls_per_sample = reply.calls_per_sample;
  timing.median_ns = tidy(worker::quantile(sorted, 0.5));
  timing.ci_ns = worker::median_interval(sorted);
  timing.mean_ns =
      tidy(std::accumulate(sorted.begin(), sorted.end(), 0.0) / static_cast<double>(sorted.size()));
  timing.min_ns = sorted[0];
  timing.p90_ns = tidy(worker::quantile(sorted, 0.9));
  timing.p99_ns = tidy(worker::quantile(sorted, 0.99));
  if (reply.waiting_share >= 0) timing.disturbed = is_disturbed(reply);
}

reports::Timing timing_of(const worker::Reply& reply, double first_call_ns) {
  reports::Timing timing{
      .first_call_ns = first_call_ns,
      .gpu = gpu_times_of(reply.gpu),
      .operand_sets = reply.pace.sets,
      .renewed_by = std::string(kCrewNames.at(static_cast<size_t>(reply.pace.crew))),
      .warming = std::string(kWarmingNames.at(static_cast<size_t>(reply.pace.warming)))};
  take_figures(reply, timing);
  return timing;
}

worker::Pace pace_of(const reports::Timing& timing) {
  const auto index_in = [](const auto& names, const std::optional<std::string>& name) {
    return static_cast<size_t>(std::ranges::find(names, name.value_or("")) - names.begin()) %
           names.size();
  };
  return {static_cast<int>(timing.operand_sets.value_or(1)),
          static_cast<worker::Crew>(index_in(kCrewNames, timing.renewed_by)),
          static_cast<worker::Warming>(index_in(kWarmingNames, timing.warming))};
}

void add_remarks(const Remarks& remarks, PassResult& result) {
  result.conventions.insert(remarks.conventions.begin(), remarks.conventions.end());
  if (!remarks.error_eps) return;
  result.error_eps =
      std::max(result.error_eps.value_or(0), std::round(*remarks.error_eps * 100) / 100);
  result.less_accurate = result.less_accurate == true || remarks.is_less_accurate;
}

reports::Memory memory_of(const Plan& plan, const Layout& layout, Pass pass, int64_t workspace) {
  const int64_t written = layout.bytes(pass == Pass::forward ? Group::outputs : Group::in_grads);
  const int64_t read =
      pass == Pass::forward ? layout.bytes(Group::inputs) : plan.cost(pass).bytes - written;
  return {read, written, workspace, read + written + workspace};
}

void count_stored(const Plan& plan, const Layout& layout, Pass pass, const worker::Reply& reply,
                  PassResult& result) {
  const auto holdings_in = [&](Group group, const std::vector<TensorType>& types) {
    std::vector<Holding> holdings(types.size());
    for (size_t i = 0; i < layout.slots(group).size(); ++i) {
      const size_t position = layout.slots(group)[i].position;
      const TensorType type =
          group == Group::in_grads ? gradient_type(plan, position) : types[position];
      const int64_t stored = reply.stored_elements.at(static_cast<size_t>(group)).at(i);
      holdings[position] = {type, stored < 0 ? type.size() : stored};
    }
    return holdings;
  };
  const Holdings holdings{holdings_in(Group::inputs, plan.in),
                          holdings_in(Group::outputs, plan.out),
                          holdings_in(Group::in_grads, plan.in)};
  const Cost cost = stored_cost(plan, pass, holdings);
  result.bytes = cost.bytes;
  result.flops = cost.flops;
  if (!result.memory) return;
  const auto total = [](const std::vector<Holding>& members) {
    int64_t bytes = 0;
    for (const Holding& member : members) bytes += member.bytes();
    return bytes;
  };
  reports::Memory& memory = *result.memory;
  if (pass == Pass::forward) {
    memory.input_bytes = total(holdings.in);
    memory.output_bytes = runs_in_place(plan) ? 0 : total(holdings.out);
  } else {
    memory.output_bytes = total(holdings.in_grad);
    memory.input_bytes = cost.bytes - memory.output_bytes;
  }
  memory.peak_bytes = memory.input_bytes + memory.output_bytes + memory.workspace_bytes;
}

void end_pass(PassResult& pass, Status status, const std::string& reason) {
  if (pass.status != Status::ok) return;
  pass.status = status;
  pass.reason = reason;
  pass.timing.reset();
  pass.error_eps.reset();
  pass.less_accurate.reset();
  pass.bound.reset();
  pass.ceiling.reset();
  pass.of_ceiling.reset();
  pass.above_ceiling.reset();
  if (status == Status::wrong) pass.check = "failed";
}

}  // namespace opperf::bench
