#include "bench/measure/runner.h"

#include "bench/problem/declarations.h"

namespace opperf::bench {

using reports::Status;

SideWorker* Runner::reference_for(const Case& chosen, const Side& side, const Side* instead) {
  const Side* usual = declaration_of(*chosen.plan.op) != nullptr ? &first_ : &reference_side();
  const Side* reference = instead != nullptr ? instead : usual;
  return reference == &side ? nullptr
                            : &references_.try_emplace(reference, *reference).first->second;
}

reports::CaseResult Runner::run(const Case& chosen, int threads, const Side& side,
                                const Side* instead) {
  SideWorker& worker = tested_.try_emplace(&side, side).first->second;
  reports::CaseResult result = blank_result(chosen, options_, side, threads);
  const auto end_case = [&](Status status, const std::string& reason) {
    end_pass(result.forward, status, reason);
    end_pass(result.backward, status, reason);
  };
  try {
    if (chosen.unsupported) throw Fault(Status::unsupported, *chosen.unsupported);
    if (options_.device.is_gpu() && side.is_this_program() && !chosen.plan.op->on_gpu)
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
  if (!starts_slowly || result.has_fault()) worker.stop();
  return result;
}

}  // namespace opperf::bench
