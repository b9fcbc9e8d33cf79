#include "bench/measure/runner.h"

namespace opperf::bench {

using reports::Status;

reports::CaseResult Runner::run(const Case& chosen, int threads) {
  reports::CaseResult result = blank_result(chosen, options_, worker_.side(), threads);
  const auto end_case = [&](Status status, const std::string& reason) {
    end_pass(result.forward, status, reason);
    end_pass(result.backward, status, reason);
  };
  try {
    if (chosen.unsupported) throw Fault(Status::unsupported, *chosen.unsupported);
    if (options_.device.is_gpu() && worker_.side().kind == Side::Kind::native &&
        !chosen.plan.op->on_gpu)
      throw Fault(Status::unsupported, "it has no GPU kernel");
    run_trial(chosen, options_, worker_, reference_, result);
  } catch (const Fault& fault) {
    end_case(fault.status(), fault.what());
  } catch (const OutOfMemory& error) {
    end_case(Status::skipped, error.what());
  } catch (const std::exception& error) {
    end_case(Status::error, error.what());
  }
  // A new process for each case leaves nothing for the next one to inherit. Starting CUDA or Python
  // takes too long for that, so such a worker stays as long as it does well.
  const bool starts_slowly = options_.device.is_gpu() || worker_.side().kind == Side::Kind::python;
  if (!starts_slowly || result.has_fault()) worker_.stop();
  return result;
}

}  // namespace opperf::bench
