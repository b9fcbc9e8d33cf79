#include "bench/machine/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "bench/machine/ceilings.h"
#include "bench/machine/control_group.h"
#include "bench/machine/folders.h"
#include "bench/machine/measure.h"
#include "bench/operands/inputs.h"
#include "ops/common/simd.h"
#include "reports/files.h"
#include "reports/json.h"

namespace opperf::bench {
namespace {

namespace fs = std::filesystem;

/// Raise it when a change to the probes changes their figures.
constexpr int kMethodVersion = 2;

#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
constexpr const char* kBuildKind = "optimised";
#else
constexpr const char* kBuildKind = "slow";
#endif

std::string gpu_identity(Device device) {
  const reports::Environment environment = describe_environment(device, 1);
  std::string text = cat(kMethodVersion, environment.opperf, device, environment.gpu.value_or(""));
  for (const auto* settings : {&environment.libraries, &environment.variables}) {
    for (const auto& [name, value] : *settings) text += cat(" ", name, "=", value);
  }
  return text;
}

std::string identity(Device device) {
  if (device.is_gpu()) return gpu_identity(device);
  reports::Environment environment = describe_environment(Device::cpu(), 1);
  std::string text = cat(kMethodVersion, kBuildKind, environment.opperf, environment.compiler,
                         environment.libraries["onednn"], environment.cpu,
                         simd::name(simd::available().back()), cpu_quota().value_or(0));
  // The exact size changes from one boot to the next.
  text += cat(" ", environment.memory_bytes >> 30, " ", cpu_list());
  for (const Cache& cache : data_caches()) text += cat(" ", cache.count, "x", cache.bytes);
  for (const auto& [name, value] : environment.variables) {
    const bool places = name == "OMP_PROC_BIND" || name == "OMP_PLACES" ||
                        name == "OMP_THREAD_LIMIT" || name.ends_with("AFFINITY");
    if (places || name.ends_with("MAX_CPU_ISA")) text += cat(" ", name, "=", value);
  }
  return text;
}

bool makes_sense(const reports::Ceilings& ceilings) {
  int64_t inner = 0;
  int64_t smaller = 0;
  for (const reports::MemoryLevel& level : ceilings.memory) {
    const bool is_last = &level == &ceilings.memory.back();
    if (level.gb_per_s <= 0 || level.capacity_bytes.has_value() == is_last) return false;
    if (!is_last && level.capacity_bytes <= inner) return false;
    inner = level.capacity_bytes.value_or(0);
    for (const reports::SizedRate& rate : level.by_size) {
      if (rate.gb_per_s <= 0 || rate.bytes <= smaller) return false;
      smaller = rate.bytes;
    }
  }
  const auto has_rate = [&](DType dtype) {
    const auto rate = ceilings.gflop_per_s.find(to_text(dtype));
    return rate != ceilings.gflop_per_s.end() && rate->second > 0;
  };
  return !ceilings.memory.empty() && ceilings.call_ns > 0 &&
         std::all_of(kAllDTypes.begin(), kAllDTypes.end(), has_rate);
}

}  // namespace

std::optional<std::string> ceilings_file(Device device, int threads) {
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return std::nullopt;
  return *folder /
         fmt::format("ceilings-{:016x}-{}.json", derive_seed(0, identity(device)), threads);
}

std::optional<reports::Ceilings> cached_ceilings(Device device, int threads) {
  const std::optional<std::string> path = ceilings_file(device, threads);
  try {
    if (!path || !fs::is_regular_file(*path)) return std::nullopt;
    const reports::Ceilings ceilings =
        reports::run_from_json(reports::read_file(*path)).ceilings.at(0);
    if (ceilings.ctx == to_text(device) && ceilings.threads == threads && makes_sense(ceilings))
      return ceilings;
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::optional<std::string> cache_ceilings(const reports::Ceilings& ceilings) {
  const Device device = parse_device(ceilings.ctx);
  const std::optional<std::string> path = ceilings_file(device, ceilings.threads);
  if (!path) return "neither XDG_CACHE_HOME nor HOME is set";
  const reports::Run run{.command = "machine",
                         .complete = true,
                         .started = ceilings.measured,
                         .environment = describe_environment(device, ceilings.threads),
                         .ceilings = {ceilings}};
  try {
    std::error_code reported_by_the_write;
    fs::create_directories(fs::path(*path).parent_path(), reported_by_the_write);
    reports::write_file(*path, reports::to_json(run));
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

std::optional<reports::Ceilings> ceilings_for(Device device, int threads,
                                              const std::function<void(const std::string&)>& tell) {
  if (std::optional<reports::Ceilings> cached = cached_ceilings(device, threads)) return cached;
  try {
    const reports::Ceilings ceilings = measure_ceilings(device, threads, false).ceilings;
    cache_ceilings(ceilings);  // without a cache, each run measures them
    return ceilings;
  } catch (const std::exception& error) {
    if (tell) {
      tell(cat("the results get no share of a ceiling, since the machine could not be measured: ",
               error.what()));
    }
    return std::nullopt;
  }
}

}  // namespace opperf::bench
