#include "bench/side/plugin/provider.h"

#include "bench/side/plugin/confinement.h"
#include "bench/side/plugin/workload.h"
#include "bench/side/worker_support.h"

namespace opperf::bench {

int serve_library(const std::string& path, bool is_tvm, bool takes_problems) {
  unpin_main_thread();
  // It loads at the first request, so that the harness hears why if it cannot.
  std::optional<KernelLibrary> library;
  const auto loaded = [&]() -> const KernelLibrary& {
    if (library) return *library;
    bound_memory(0);
    return library.emplace(path, is_tvm, takes_problems);
  };
  return worker::serve({[&] { return loaded().describe(); },
                        [&](const worker::CaseSpec& spec) {
                          return translating([&] { return library_workload(loaded(), spec); });
                        }});
}

}  // namespace opperf::bench
