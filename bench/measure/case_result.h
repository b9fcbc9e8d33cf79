// Turns plans and workers' replies into the parts of a result.
#pragma once

#include "bench/measure/trial.h"
#include "bench/operands/layout.h"
#include "reports/result.h"

namespace opperf::bench {

/// A result with everything that is known before the case runs.
reports::CaseResult blank_result(const Case& described, const RunOptions& options, const Side& side,
                                 int threads);

bool is_disturbed(const worker::Reply& reply);
/// Throws `Fault` if the samples are not positive.
reports::Timing timing_of(const worker::Reply& reply, double first_call_ns);
/// Replaces what a timing says of its samples.
void take_figures(const worker::Reply& reply, reports::Timing& timing);
/// How a timed pass went through its operands.
worker::Pace pace_of(const reports::Timing& timing);

void add_remarks(const Remarks& remarks, reports::PassResult& result);

reports::Memory memory_of(const Plan& plan, const Layout& layout, Pass pass, int64_t workspace);

/// Takes away any time that the pass had. The first cause stands.
void end_pass(reports::PassResult& pass, reports::Status status, const std::string& reason);

/// Sets the bytes, FLOPs and memory of a pass with sparse operands, from what they store.
void count_stored(const Plan& plan, const Layout& layout, Pass pass, const worker::Reply& reply,
                  reports::PassResult& result);

}  // namespace opperf::bench
