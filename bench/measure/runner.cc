#include "bench/measure/runner.h"

#include "bench/check/loss.h"
#include "bench/problem/declarations.h"
#include "bench/problem/problem.h"

namespace opperf::bench {

using reports::Status;

SideWorker* Runner::reference_for(const Case& chosen, const Side& side, const Side* instead) {
  if (chosen.problem) return &chosen.problem->source->worker;
  const Side* usual = declaration_of(*chosen.plan.op) != nullptr ? &first_ : &reference_side();
  const Side* reference = instead != nullptr ? instead : usual;
  return reference == &side ? nullptr
                            : &references_.try_emplace(reference, *reference).first->second;
}

SideWorker& Runner::worker_for(const Side& side, int threads) {
  return tested_.try_emplace({&side, threads}, side).first->second;
}

void Runner::rest(bool keeps) {
  std::erase_if(tested_,
                [&](const auto& entry) { return !keeps || !entry.second.side().starts_slowly(); });
}

void Runner::note_degeneracy(const Case& chosen, reports::CaseResult& result) {
  const bool has_run =
      result.forward.impl.has_value() && options_.check.mode != CheckOptions::Mode::off;
  if (!chosen.problem || !has_run) return;
  try {
    if (!degenerate_.contains(chosen.id))
      degenerate_[chosen.id] =
          is_degenerate(chosen, options_.device, derive_seed(options_.seed, chosen.id));
    result.degenerate = degenerate_[chosen.id];
  } catch (const Error&) {
    // It stays unknown. If the problem is at fault, the case's own checks have said so.
  }
}

reports::CaseResult Runner::run(const Case& chosen, int threads, const Side& side,
                                const Side* instead) {
  SideWorker& worker = worker_for(side, threads);
  if (chosen.problem) worker.turn_to(chosen.problem->path);
  reports::CaseResult result = blank_result(chosen, options_, side, threads);
  const auto end_case = [&](Status status, const std::string& reason) {
    end_pass(result.forward, status, reason);
    end_pass(result.backward, status, reason);
  };
  try {
    if (chosen.unsupported)
      throw Fault(chosen.problem ? chosen.problem->refusal : Status::unsupported,
                  *chosen.unsupported);
    const Case* builtin = builtin_call(side, chosen);
    if (options_.device.is_gpu() && side.is_this_program() &&
        !(builtin != nullptr ? *builtin : chosen).plan.op->on_gpu)
      throw Fault(Status::unsupported, "it has no GPU kernel");
    run_trial(chosen, options_, worker, reference_for(chosen, side, instead), result);
  } catch (const Fault& fault) {
    end_case(fault.status(), fault.what());
  } catch (const OutOfMemory& error) {
    end_case(Status::skipped, error.what());
  } catch (const std::exception& error) {
    end_case(Status::error, error.what());
  }
  // A new process for each case leaves nothing for the next one to inherit. Starting CUDA or Python
  // takes too long for that, so such a worker stays as long as it does well.
  const bool starts_slowly = options_.device.is_gpu() || side.starts_slowly();
  if (!starts_slowly || (result.has_fault() && !chosen.unsupported)) worker.stop();
  worker.suspend();
  note_degeneracy(chosen, result);
  return result;
}

}  // namespace opperf::bench
