// The fields of each record in a result file. Each record lists them once, for an archive `io` that
// either writes or reads them; json.cc has both.
#pragma once

#include <type_traits>

#include "reports/result.h"
#include "reports/scores.h"
#include "reports/totals.h"

namespace opperf::reports {

template <class T, class Plain>
concept Is = std::is_same_v<std::remove_const_t<T>, Plain>;

void fields(auto& io, Is<Memory> auto& memory) {
  const bool has_only_sum = memory.peak_bytes > 0 && (memory.input_bytes | memory.output_bytes |
                                                      memory.workspace_bytes) == 0;
  io.if_known("input_bytes", memory.input_bytes, has_only_sum);
  io.if_known("output_bytes", memory.output_bytes, has_only_sum);
  io.if_known("workspace_bytes", memory.workspace_bytes, has_only_sum);
  io("peak_bytes", memory.peak_bytes);
}

void fields(auto& io, Is<GpuTimes> auto& gpu) {
  io("timer", gpu.timer);
  io("launch_ns", gpu.launch_ns);
  io("tuning_ns", gpu.tuning_ns);
  io("discarded_samples", gpu.discarded_samples);
  io("clock_mhz", gpu.clock_mhz);
  io("memory_mhz", gpu.memory_mhz);
  io("throttled_by", gpu.throttled_by);
}

void fields(auto& io, Is<Timing> auto& timing) {
  io.if_known("samples", timing.samples);
  io.if_known("calls_per_sample", timing.calls_per_sample);
  io.if_known("median_ns", timing.median_ns);
  io("ci_ns", timing.ci_ns);
  io.if_known("mean_ns", timing.mean_ns);
  io.if_known("min_ns", timing.min_ns);
  io.if_known("p90_ns", timing.p90_ns);
  io.if_known("p99_ns", timing.p99_ns);
  io.if_known("first_call_ns", timing.first_call_ns);
  io("compile_ns", timing.compile_ns);
  io("disturbed", timing.disturbed);
  io("gpu", timing.gpu);
  io("operand_sets", timing.operand_sets);
  io("renewed_by", timing.renewed_by);
  io("warming", timing.warming);
}

void fields(auto& io, Is<PassResult> auto& pass) {
  io.essential("status", pass.status);
  io("reason", pass.reason);
  io("check", pass.check);
  io("check_kind", pass.check_kind);
  io("error_eps", pass.error_eps);
  io("less_accurate", pass.less_accurate);
  io("conventions", pass.conventions);
  io("impl", pass.impl);
  io(nullptr, pass.timing);
  io("bytes", pass.bytes);
  io("flops", pass.flops);
  io("memory", pass.memory);
  io("bound", pass.bound);
  io("ceiling", pass.ceiling);
  io("of_ceiling", pass.of_ceiling);
  io("above_ceiling", pass.above_ceiling);
}

void fields(auto& io, Is<CaseResult> auto& result) {
  io.essential("id", result.id);
  io("op", result.op);
  io("category", result.category);
  io("provider", result.provider);
  io("side", result.side);
  io.if_known("ctx", result.ctx);
  io.if_known("dtype", result.dtype);
  io.if_known("threads", result.threads);
  io("cache", result.cache);
  io("inputs", result.inputs);
  io("outputs", result.outputs);
  io("params", result.params);
  io("overhead", result.overhead);
  io("count", result.count);
  io("backward_count", result.backward_count);
  io("problem", result.problem);
  io("shrunk_from", result.shrunk_from);
  io("degenerate", result.degenerate);
  io("notes", result.notes);
  io("memory", result.forward.memory);
  io.essential("forward", result.forward);
  io("backward", result.backward);
}

void fields(auto& io, Is<Environment> auto& environment) {
  io.if_known("opperf", environment.opperf);
  io.if_known("cpu", environment.cpu);
  io.if_known("cpus", environment.cpus);
  io.if_known("threads", environment.threads);
  io.if_known("memory_bytes", environment.memory_bytes);
  io("gpu", environment.gpu);
  io.if_known("os", environment.os);
  io.if_known("compiler", environment.compiler);
  io("libraries", environment.libraries);
  io("variables", environment.variables);
}

void fields(auto& io, Is<SizedRate> auto& rate) {
  io("bytes", rate.bytes);
  io("gb_per_s", rate.gb_per_s);
}

void fields(auto& io, Is<MemoryLevel> auto& level) {
  io("name", level.name);
  io("capacity_bytes", level.capacity_bytes);
  io("gb_per_s", level.gb_per_s);
  io("by_size", level.by_size);
}

void fields(auto& io, Is<Ceilings> auto& ceilings) {
  io("ctx", ceilings.ctx);
  io("threads", ceilings.threads);
  io("measured", ceilings.measured);
  io("memory", ceilings.memory);
  io("gflop_per_s", ceilings.gflop_per_s);
  io("call_ns", ceilings.call_ns);
}

void fields(auto& io, Is<Side> auto& side) {
  io("provider", side.provider);
  io("source", side.source);
  io("role", side.role);
  io("libraries", side.libraries);
  io("variables", side.variables);
  io("call_overhead_ns", side.call_overhead_ns);
  io("content", side.content);
  io("environment", side.environment);
}

void fields(auto& io, Is<Contestant> auto& contestant) {
  io("provider", contestant.provider);
  io("status", contestant.status);
  io("median_ns", contestant.median_ns);
  io("impl", contestant.impl);
  io("check", contestant.check);
  io("error_eps", contestant.error_eps);
}

void fields(auto& io, Is<Comparison> auto& comparison) {
  io.essential("id", comparison.id);
  io.essential("pass", comparison.pass);
  io("ratio", comparison.ratio);
  io("ci", comparison.ci);
  io.essential("verdict", comparison.verdict);
  io("op", comparison.op);
  io("category", comparison.category);
  io.if_known("ctx", comparison.ctx);
  io.if_known("threads", comparison.threads);
  io("cache", comparison.cache);
  io("baseline", comparison.baseline);
  io("candidate", comparison.candidate);
  io("threshold_percent", comparison.threshold_percent);
  io("detectable_percent", comparison.detectable_percent);
  io("pairs", comparison.pairs);
  io("disturbed", comparison.disturbed);
  io("reason", comparison.reason);
  io("waiver", comparison.waiver);
  io("reproduce", comparison.reproduce);
  io("objection", comparison.objection);
  io("explain", comparison.explain);
  io("pair_ratios", comparison.pair_ratios);
}

void fields(auto& io, Is<Bout> auto& bout) {
  io.essential("bout", bout.key);
  io("backward", bout.backward);
  io.essential("log_ratio", bout.log_ratio);
  io("waiting_share", bout.waiting_share);
}

void fields(auto& io, Is<Decision> auto& decision) {
  io.essential("exit_code", decision.exit_code);
  io("summary", decision.summary);
  io("warnings", decision.warnings);
}

void fields(auto& io, Is<ProfileRow> auto& row) {
  io("name", row.name);
  io("op", row.op);
  io("id", row.id);
  io("calls", row.calls);
  io("forward_ns", row.forward_ns);
  io("backward_ns", row.backward_ns);
  io("share", row.share);
  io("of_ceiling", row.of_ceiling);
  io("bound", row.bound);
  io("peak_bytes", row.peak_bytes);
  io("recorded_ns", row.recorded_ns);
  io("reason", row.reason);
  io("ceiling_gain", row.ceiling_gain);
  io("fastest_gain", row.fastest_gain);
  io("fastest", row.fastest);
}

void fields(auto& io, Is<Profile> auto& profile) {
  io("model", profile.model);
  io("format", profile.format);
  io("calls", profile.calls);
  io("mapped_calls", profile.mapped_calls);
  io("views", profile.views);
  io("forward_ns", profile.forward_ns);
  io("backward_ns", profile.backward_ns);
  io("recorded_ns", profile.recorded_ns);
  io("whole_forward_ns", profile.whole_forward_ns);
  io("whole_backward_ns", profile.whole_backward_ns);
  io("between_ns", profile.between_ns);
  io("peak_bytes", profile.peak_bytes);
  io("provider", profile.provider);
  io("findings", profile.findings);
  io("notes", profile.notes);
  io("operators", profile.operators);
  io("unmapped", profile.unmapped);
  io("nodes", profile.nodes);
}

void fields(auto& io, Is<Amount> auto& amount) {
  io("name", amount.name);
  io("baseline", amount.baseline);
  io("candidate", amount.candidate);
}

void fields(auto& io, Is<Explanation> auto& explanation) {
  io("id", explanation.id);
  io("pass", explanation.pass);
  io("findings", explanation.findings);
  io("notes", explanation.notes);
  io("counts", explanation.counts);
  io("functions", explanation.functions);
  io("stacks", explanation.stacks);
}

void fields(auto& io, Is<BisectionStep> auto& step) {
  io("commit", step.commit);
  io("subject", step.subject);
  io("position", step.position);
  io("against", step.against);
  io("ratio", step.ratio);
  io("ci", step.ci);
  io("skipped", step.skipped);
}

void fields(auto& io, Is<Bisection> auto& bisection) {
  io("outcome", bisection.outcome);
  io("suspects", bisection.suspects);
  io("steps", bisection.steps);
}

void fields(auto& io, Is<Total> auto& total) {
  io("provider", total.provider);
  io("side", total.side);
  io("threads", total.threads);
  io("cache", total.cache);
  io("calls", total.calls);
  io("calls_without_time", total.calls_without_time);
  io("forward_ns", total.forward_ns);
  io("backward_ns", total.backward_ns);
  io("ratio", total.ratio);
  io("ci", total.ci);
  io("summary", total.summary);
}

void fields(auto& io, Is<Score> auto& score) {
  io("provider", score.provider);
  io("cache", score.cache);
  io("threads", score.threads);
  io("cases", score.cases);
  io("fast_0", score.fast_0);
  io("fast_1", score.fast_1);
  io("fast_2", score.fast_2);
}

void fields(auto& io, Is<ShardCase> auto& member) {
  io.essential("id", member.id);
  io.essential("position", member.position);
}

void fields(auto& io, Is<Shard> auto& shard) {
  io.essential("index", shard.index);
  io.essential("count", shard.count);
  io.essential("plan", shard.plan);
  io.essential("suite_cases", shard.suite_cases);
  io("host", shard.host);
  io("resumed_on", shard.resumed_on);
  io("policy", shard.policy);
  io("false_alarm_percent", shard.false_alarm_percent);
  io("warnings", shard.warnings);
  io.essential("cases", shard.cases);
}

void fields(auto& io, Is<MergedShard> auto& merged) {
  io("file", merged.file);
  io("complete", merged.complete);
  io("started", merged.started);
  io("environment", merged.environment);
  io("ceilings", merged.ceilings);
  io("sides", merged.sides);
  fields(io, merged.shard);
}

void fields(auto& io, Is<Run> auto& run) {
  io("command", run.command);
  io("complete", run.complete);
  io.if_known("started", run.started);
  io("label", run.label);
  io("commit", run.commit);
  io("environment", run.environment);
  io("settings", run.settings);
  io("pending", run.pending);
  io("ceilings", run.ceilings);
  io("sides", run.sides);
  io("differences", run.differences);
  io("decision", run.decision);
}

template <class T>
concept Record = Is<T, GpuTimes> || Is<T, Memory> || Is<T, PassResult> || Is<T, CaseResult> ||
    Is<T, Environment> || Is<T, SizedRate> || Is<T, MemoryLevel> || Is<T, Ceilings> ||
    Is<T, Side> || Is<T, Contestant> || Is<T, Comparison> || Is<T, Decision> || Is<T, ProfileRow> ||
    Is<T, Profile> || Is<T, Total> || Is<T, Score> || Is<T, ShardCase> || Is<T, Shard> ||
    Is<T, MergedShard> || Is<T, Run> || Is<T, Bout> || Is<T, Amount> || Is<T, Explanation> ||
    Is<T, BisectionStep> || Is<T, Bisection>;

}  // namespace opperf::reports
