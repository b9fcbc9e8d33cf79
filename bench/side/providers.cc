#include "bench/side/providers.h"

#include <filesystem>

#include "bench/machine/machine.h"
#include "bench/side/plugin/provider.h"
#include "bench/side/worker_support.h"

namespace opperf::bench {
namespace {

worker::Description describe_runtime() {
  const reports::Environment environment = describe_environment(Device::cpu(), 1);
  worker::Description description{.libraries = environment.libraries};
  description.libraries["opperf"] = environment.opperf;
  description.libraries["compiler"] = environment.compiler;
  for (const OpDef* op : Registry::global().operators()) description.operators.push_back(op->name);
  description.files = {std::filesystem::read_symlink("/proc/self/exe")};
  for (const std::string& path : loaded_libraries()) {
    if (path.ends_with("/libopperf.so")) description.files.push_back(path);
  }
  const auto cuda =
      std::filesystem::path(description.files.back()).replace_filename("libopperf_cuda.so");
  if (std::filesystem::exists(cuda)) description.files.push_back(cuda);
  return description;
}

}  // namespace

int run_worker(std::string_view provider) {
  const bool takes_problems = provider.starts_with(kAnswerPrefix);
  if (takes_problems) provider.remove_prefix(kAnswerPrefix.size());
  for (const std::string_view prefix : {kPluginPrefix, kTvmPrefix}) {
    if (provider.starts_with(prefix))
      return serve_library(std::string(provider.substr(prefix.size())), prefix == kTvmPrefix,
                           takes_problems);
  }
  const auto prepare = [provider](const worker::CaseSpec& spec) {
    return translating([&]() -> std::unique_ptr<worker::Workload> {
      if (Registry::global().find(spec.op) == nullptr)
        fail<Unsupported>("this build has no operator named ", in_quotes(spec.op));
      if (provider == kNativeProvider) return native_workload(spec);
      if (provider == kReferenceProvider) return reference_workload(spec);
      fail("no provider named ", in_quotes(provider));
    });
  };
  return worker::serve({describe_runtime, prepare});
}

}  // namespace opperf::bench
