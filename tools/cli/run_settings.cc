#include "tools/cli/run_settings.h"

#include <algorithm>
#include <limits>

#include "bench/machine/machine.h"
#include "runtime/gpu.h"
#include "runtime/parse.h"
#include "tools/cli/console.h"

namespace opperf::tools {
namespace {

using Mode = bench::CheckOptions::Mode;
const std::vector<std::string> kCheckModes = {"auto", "full", "sampled", "off"};

template <class T>
T number(const char* option, const std::string& text, T least, T most) {
  try {
    T value{};
    if constexpr (std::is_integral_v<T>) {
      value = parse_integer(text);
    } else {
      value = parse_real(text);
    }
    if (!(value >= least && value <= most)) fail(value, " is not between ", least, " and ", most);
    return value;
  } catch (const Error& error) {
    fail(option, ": ", error.what());
  }
}

size_t choice(const char* option, const std::string& text,
              const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), lower(text));
  if (found == choices.end())
    fail(option, ": ", in_quotes(text), " is not one of ", join(choices, ", "));
  return found - choices.begin();
}

/// `SUITE:odd` and `SUITE:odd=SEED` move its cases to odd sizes.
bench::Suite named_suite(const std::string& name) {
  const size_t colon = name.rfind(':');
  const std::string ending = colon == std::string::npos ? "" : name.substr(colon + 1);
  if (ending != "odd" && !ending.starts_with("odd=")) return bench::load_suite(name);
  bench::Suite suite = bench::load_suite(name.substr(0, colon));
  try {
    suite.odd_seed = ending == "odd" ? 0 : parse_integer(ending.substr(ending.find('=') + 1));
  } catch (const Error& error) {
    fail("--suite: the seed: ", error.what());
  }
  return suite;
}

}  // namespace

bench::Suite suite_of(const RunArguments& arguments) {
  if (!arguments.problems.empty()) {
    if (arguments.suite != RunArguments().suite || !arguments.selection.categories.empty())
      fail("--suite and --category choose among operators, so they cannot go with --problem");
    // An answer may have to be compiled first.
    return {.timeout_seconds = 300};
  }
  if (!arguments.workloads.empty() || arguments.shrink)
    fail("--workloads and --shrink need --problem");
  if (choice("--int64-tensor", arguments.int64_tensor, {"off", "on"}) == 0)
    return named_suite(arguments.suite);
  if (arguments.suite != "standard" && arguments.suite != "large")
    fail("--int64-tensor on means --suite large, so it cannot go with --suite ", arguments.suite);
  return bench::load_suite("large");
}

bench::CaseQuery query_of(const RunArguments& arguments, const std::vector<bench::Side>& sides) {
  bench::CaseQuery query{.selection = selection_of(arguments.selection),
                         .assignments = arguments.assignments,
                         .odd_sizes = arguments.verify};
  for (const std::string& name : arguments.dtypes) query.dtypes.push_back(parse_dtype(name));
  if (!query.selection.names.empty() || !arguments.problems.empty()) return query;
  for (const bench::Side& side : sides) {
    if (!side.is_library()) continue;
    const std::vector<std::string>& exported = side.description.operators;
    if (exported.empty()) fail(side.name, " does not say which operator it implements; name one");
    query.selection.names.insert(query.selection.names.end(), exported.begin(), exported.end());
    query.is_exported = true;
  }
  return query;
}

bench::RunOptions options_of(const RunArguments& arguments, const bench::Suite& suite) {
  constexpr int64_t kMostRuns = 10'000'000;
  bench::RunOptions options{
      .device = parse_device(arguments.ctx),
      .verify = arguments.verify,
      .whole_call = choice("--profiler", arguments.profiler, {"native", "python", "wall"}) != 0,
      .sampling = suite.sampling,
      .check = {.mode = static_cast<Mode>(choice("--check", arguments.check, kCheckModes))},
      .seed = static_cast<uint64_t>(
          number<int64_t>("--seed", arguments.seed, 0, std::numeric_limits<int64_t>::max())),
      .timeout_seconds = suite.timeout_seconds};
  if (arguments.timeout)
    options.timeout_seconds = number("--timeout", *arguments.timeout, 0.001, 1e7);
  if (arguments.warmup)
    options.sampling.warmup_calls = number<int64_t>("--warmup", *arguments.warmup, 0, kMostRuns);
  if (arguments.runs)
    options.sampling.samples = number<int64_t>("--runs", *arguments.runs, 1, kMostRuns);
  if (arguments.rtol) options.check.rtol = number("--rtol", *arguments.rtol, 0.0, 1e30);
  if (arguments.atol) options.check.atol = number("--atol", *arguments.atol, 0.0, 1e30);
  if (options.verify && options.check.mode == Mode::off)
    fail("verify with --check off would do nothing");
  if (options.device.is_gpu() &&
      std::ranges::count(caches_of(arguments), bench::CacheState::model) > 0)
    fail("--cache model is for the CPU; a GPU takes warm or cold");
  if (options.device.is_gpu()) allows_tf32();  // refuses a bad setting before any case runs
  return options;
}

std::optional<bench::Passes> passes_of(const RunArguments& arguments) {
  if (!arguments.pass) return std::nullopt;
  return static_cast<bench::Passes>(
      choice("--pass", *arguments.pass, {"forward", "backward", "both"}));
}

std::vector<bench::CacheState> caches_of(const RunArguments& arguments) {
  std::vector<bench::CacheState> caches;
  for (const std::string& text : arguments.caches) {
    const auto cache = static_cast<bench::CacheState>(choice("--cache", text, bench::kCacheNames));
    if (std::ranges::count(caches, cache) == 0) caches.push_back(cache);
  }
  return caches.empty() ? std::vector{bench::CacheState::warm} : caches;
}

double shrink_of(const RunArguments& arguments) {
  return arguments.shrink ? 0x1p20 * number("--shrink", *arguments.shrink, 0.001, 1e9) : 0;
}

std::vector<bench::SideRequest> providers_of(const RunArguments& arguments) {
  std::vector<bench::SideRequest> requests;
  for (const std::string& text : arguments.providers) {
    if (std::ranges::count(requests, text, &bench::SideRequest::text) == 0)
      requests.push_back({text});
  }
  return requests;
}

std::vector<bench::Side> open_providers(const RunArguments& arguments,
                                        std::vector<bench::SideRequest> requests,
                                        const std::optional<bench::ProblemSetting>& problems) {
  if (requests.empty()) requests.push_back({"native"});
  return bench::open_sides(requests, thread_counts_of(arguments.threads)[0], problems);
}

std::vector<int> thread_counts_of(const std::vector<std::string>& texts) {
  std::vector<int> counts;
  for (const std::string& text : texts) {
    const auto count = static_cast<int>(number<int64_t>("--threads", text, 1, CPU_SETSIZE));
    if (count > bench::most_threads()) {
      fail("--threads is ", count, ", but OMP_THREAD_LIMIT or OMP_MAX_ACTIVE_LEVELS allows only ",
           bench::most_threads());
    }
    if (std::find(counts.begin(), counts.end(), count) == counts.end()) counts.push_back(count);
  }
  if (counts.empty()) counts.push_back(bench::default_threads());
  return counts;
}

bench::Policy policy_of(const PolicyArguments& arguments) {
  bench::Policy policy = bench::load_policy(arguments.policy);
  if (arguments.threshold) {
    std::string text(trim(*arguments.threshold));
    if (text.ends_with('%')) text.pop_back();
    policy.threshold_percent =
        number("--threshold", text, bench::kLeastThresholdPercent, bench::kMostThresholdPercent);
  }
  if (arguments.on_inconclusive)
    policy.fails_if_noisy =
        choice("--on-inconclusive", *arguments.on_inconclusive, {"fail", "warn"}) == 0;
  return policy;
}

reports::TextMap settings_of(const bench::RunOptions& options) {
  reports::TextMap settings = {{"seed", to_text(options.seed)},
                               {"check", kCheckModes.at(static_cast<size_t>(options.check.mode))}};
  if (options.check.rtol) settings["rtol"] = to_text(*options.check.rtol);
  if (options.check.atol) settings["atol"] = to_text(*options.check.atol);
  if (options.verify) return settings;
  const worker::Sampling& sampling = options.sampling;
  settings["method"] = "fresh values";
  settings["profiler"] = options.whole_call ? "wall" : "native";
  settings["warmup"] = cat(sampling.warmup_calls, " calls and ", sampling.warmup_seconds, " s");
  settings["runs"] = sampling.samples > 0
                         ? to_text(sampling.samples)
                         : cat("adaptive: ", sampling.least_seconds, " to ", sampling.most_seconds,
                               " s, precision ", sampling.precision);
  return settings;
}

}  // namespace opperf::tools
