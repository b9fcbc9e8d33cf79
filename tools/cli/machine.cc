// `opperf machine`.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/machine/control_group.h"
#include "bench/machine/gpu_probes.h"
#include "bench/machine/measure.h"
#include "bench/machine/store.h"
#include "bench/machine/timers.h"
#include "reports/json.h"
#include "reports/units.h"
#include "tools/cli/console.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

using reports::duration_text;
using reports::three_digits;

struct Findings {
  Device device;
  reports::Run run;
  std::vector<bench::Cache> caches;
  bench::Conditions conditions;
  bench::TimerReport timers;
  /// For each of the run's ceilings: `cached`, `measured` or `disturbed`.
  std::vector<std::string> sources;
};

void add_ceilings(int threads, bool refresh, Findings& findings) {
  if (const auto cached =
          refresh ? std::nullopt : bench::cached_ceilings(findings.device, threads)) {
    findings.run.ceilings.push_back(*cached);
    findings.sources.emplace_back("cached");
    return;
  }
  const bench::Measurement measurement = bench::measure_ceilings(findings.device, threads, true);
  findings.run.ceilings.push_back(measurement.ceilings);
  findings.sources.emplace_back(measurement.disturbed ? "disturbed" : "measured");
  if (measurement.disturbed) {
    say("other processes were using the CPUs, so the ceilings may be too low and are not kept");
  } else if (const auto reason = bench::cache_ceilings(measurement.ceilings)) {
    say("the ceilings are not kept: " + *reason);
  }
}

const char* verdict_of(const bench::TimerReport& timers) {
  if (timers.passed()) return "passed";
  return timers.excused ? "disturbed" : "failed";
}

std::string as_json(const Findings& findings) {
  using Json = nlohmann::ordered_json;
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  Json json = Json::parse(reports::to_json(findings.run));
  for (size_t i = 0; i < findings.sources.size(); ++i) {
    json["ceilings"][i]["source"] = findings.sources[i];
    json["ceilings"][i]["file"] =
        or_null(bench::ceilings_file(findings.device, findings.run.ceilings[i].threads));
  }
  json["caches"] = Json::array();
  for (const bench::Cache& cache : findings.caches)
    json["caches"].push_back(
        {{"level", cache.level}, {"bytes", cache.bytes}, {"count", cache.count}});
  const bench::Conditions& conditions = findings.conditions;
  json["conditions"] = {{"cpus", bench::cpu_list()},
                        {"governor", or_null(conditions.governor)},
                        {"turbo", or_null(conditions.turbo)},
                        {"smt", or_null(conditions.smt)},
                        {"hypervisor", or_null(conditions.hypervisor)},
                        {"cpu_quota", or_null(bench::cpu_quota())},
                        {"load", or_null(conditions.load)},
                        {"clock_source", or_null(conditions.clock_source)},
                        {"huge_pages", or_null(conditions.huge_pages)}};
  json["timers"] = {{"verdict", verdict_of(findings.timers)}};
  for (const bench::TimerCheck& check : findings.timers.checks) {
    json["timers"]["checks"][check.name] = {{"measured_ns", check.measured_ns},
                                            {"allowed_ns", {check.least_ns, check.most_ns}},
                                            {"passed", check.passed()}};
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string row(const std::string& name, const std::string& value) {
  return value.empty() ? "" : fmt::format("  {:<13} {}\n", name, value);
}

std::string listed(const reports::TextMap& map, const char* between) {
  std::string text;
  for (const auto& [name, value] : map) text += cat(text.empty() ? "" : ", ", name, between, value);
  return text;
}

std::string size_text(int64_t bytes) { return reports::bytes_text(static_cast<double>(bytes)); }

std::string gpu_text(Device device) {
  if (!device.is_gpu()) return "";
  const GpuFacts facts = gpu_backend().facts(device.index);
  return cat(facts.name, ", ", facts.multiprocessors, " multiprocessors at up to ", facts.rated_mhz,
             " MHz, L2 ", size_text(facts.cache_bytes), ", memory ", size_text(facts.memory_bytes));
}

std::string environment_text(const Findings& findings) {
  const reports::Environment& environment = findings.run.environment;
  std::vector<std::string> caches;
  caches.reserve(findings.caches.size());
  for (const bench::Cache& cache : findings.caches)
    caches.push_back(cat("L", cache.level, " ", cache.count, " x ", size_text(cache.bytes)));
  return "Environment\n" + row("gpu", gpu_text(findings.device)) + row("cpu", environment.cpu) +
         row("cpus", cat(environment.cpus, " (", bench::cpu_list(), ")")) +
         row("caches", caches.empty() ? "unknown" : join(caches, ", ")) +
         row("memory", size_text(environment.memory_bytes)) + row("system", environment.os) +
         row("build", cat("opperf ", environment.opperf, ", ", environment.compiler)) +
         row("libraries", listed(environment.libraries, " ")) +
         row("variables", listed(environment.variables, "="));
}

std::string conditions_text(const bench::Conditions& conditions) {
  const auto either = [](std::optional<bool> value, const char* yes, const char* no) {
    if (!value) return "unknown";
    return *value ? yes : no;
  };
  std::string governor = conditions.governor.value_or("unknown");
  if (conditions.governor && governor != "performance") governor += ": the speed follows the load";
  const std::optional<double> quota = bench::cpu_quota();
  return "\nSources of noise\n" + row("governor", governor) +
         row("turbo", either(conditions.turbo, "on: the speed follows the heat", "off")) +
         row("smt", either(conditions.smt, "on: two CPUs share a core", "off")) +
         row("hypervisor",
             either(conditions.hypervisor, "yes: other guests take caches and time unseen", "no")) +
         row("cpu quota", quota ? fmt::format("{:g} CPUs", *quota) : "none") +
         row("load", conditions.load ? fmt::format("{:.2f}", *conditions.load) : "unknown") +
         row("clock", conditions.clock_source.value_or("unknown")) +
         row("huge pages", conditions.huge_pages.value_or("unknown"));
}

std::string timers_text(const bench::TimerReport& timers) {
  std::string text = cat("\nTimers: ", verdict_of(timers), "\n");
  for (const bench::TimerCheck& check : timers.checks) {
    const std::string least = check.least_ns < 1 ? "up" : duration_text(check.least_ns);
    text += row(check.name,
                fmt::format("{:>8}  {:<6}  {}; allowed {} to {}", duration_text(check.measured_ns),
                            check.passed() ? "ok" : "FAILED", check.description, least,
                            duration_text(check.most_ns)));
  }
  return text;
}

std::string ceilings_text(const reports::Ceilings& ceilings, const std::string& source) {
  const std::string whose =
      ceilings.ctx != "cpu"
          ? "of " + ceilings.ctx
          : cat("with ", ceilings.threads, ceilings.threads == 1 ? " thread" : " threads");
  std::string text = cat("\nCeilings ", whose, ": ", source, " ", ceilings.measured, "\n");
  for (const reports::MemoryLevel& level : ceilings.memory) {
    text += row(level.name,
                fmt::format("{:>5} GB/s", three_digits(level.gb_per_s)) +
                    (level.capacity_bytes ? "     up to " + size_text(*level.capacity_bytes) : ""));
  }
  for (const DType dtype : kAllDTypes) {
    const std::string name = to_text(dtype);
    text += row(name, fmt::format("{:>5} GFLOP/s", three_digits(ceilings.gflop_per_s.at(name))));
  }
  return text + row("empty call", fmt::format("{:>5} ns", three_digits(ceilings.call_ns)));
}

std::string as_text(const Findings& findings) {
  std::string text = environment_text(findings) + conditions_text(findings.conditions) +
                     timers_text(findings.timers);
  for (size_t i = 0; i < findings.sources.size(); ++i)
    text += ceilings_text(findings.run.ceilings[i], findings.sources[i]);
  return text;
}

}  // namespace

int machine_command(const MachineArguments& arguments) {
  const std::vector<int> thread_counts = thread_counts_of(arguments.threads);
  const Device device = parse_device(arguments.ctx);
  require_device(device);
  Findings findings{
      .device = device,
      .run = {.command = "machine",
              .complete = true,
              .started = bench::current_time(),
              .environment = bench::describe_environment(device, thread_counts[0])},
      .caches = bench::data_caches(),
      .conditions = bench::read_conditions(),
      .timers = device.is_gpu() ? bench::check_gpu_timers(device) : bench::check_timers()};
  // Rates from a faulty timer would be wrong too.
  const bool faulty = !findings.timers.passed() && !findings.timers.excused;
  for (const int threads : faulty ? std::vector<int>() : thread_counts)
    add_ceilings(threads, arguments.refresh, findings);
  print(arguments.json ? as_json(findings) : as_text(findings));
  if (faulty) say("the timers failed their check, so times from this machine cannot be trusted");
  if (findings.timers.excused) say("other processes were using the CPUs; check the timers again");
  return faulty ? kExitFault : kExitDone;
}

}  // namespace opperf::tools
