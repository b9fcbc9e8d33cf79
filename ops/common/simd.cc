#include "ops/common/simd.h"

#include <hwy/highway.h>
#include <hwy/targets.h>
#include <sleef.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "runtime/error.h"
#include "runtime/libraries.h"

namespace opperf::simd {
namespace {

const bool kListed =
    add_library("highway", [] { return cat(HWY_MAJOR, ".", HWY_MINOR, ".", HWY_PATCH); }) &&
    add_library("sleef",
                [] {
                  return cat(SLEEF_VERSION_MAJOR, ".", SLEEF_VERSION_MINOR, ".",
                             SLEEF_VERSION_PATCHLEVEL);
                }) &&
    add_library("simd", [] { return std::string(active_name()); });

#ifdef OPPERF_ONE_SIMD_TARGET
constexpr bool kHasAllTargets = false;
#else
constexpr bool kHasAllTargets = true;
#endif
constexpr const char* kRemedy = "Run tools/package, or give CMake -DOPPERF_SIMD_TARGETS=all";

/// The targets that this CPU runs, among Highway's `bits`, the best last.
std::vector<Target> runnable(int64_t bits, bool with_portable) {
  bits &= hwy::SupportedTargets();
  std::vector<Target> found;
  if (with_portable) found.push_back(Target::portable);
  if ((bits & HWY_SSE4) != 0) found.push_back(Target::sse4);
  if ((bits & HWY_AVX2) != 0) found.push_back(Target::avx2);
  if ((bits & HWY_AVX3) != 0) found.push_back(Target::avx512);
  if ((bits & HWY_NEON) != 0) found.push_back(Target::neon);
  return found;
}

std::vector<Target> find_available() {
  std::vector<Target> found = runnable(HWY_TARGETS, kHasAllTargets);
  // Slower kernels than the machine can run would give misleading times and ceilings.
  const Target best = runnable(~int64_t{0}, true).back();
  if (found != std::vector{best} && !kHasAllTargets) {
    fail("this CPU needs kernels for ", name(best),
         ", but opperf was built for another CPU alone. ", kRemedy);
  }
  return found;
}

Target initial_target() {
  const char* wanted = std::getenv("OPPERF_SIMD");
  if (wanted == nullptr || *wanted == '\0') return available().back();
  std::vector<std::string> names;
  for (const Target target : available()) {
    if (lower(wanted) == name(target)) return target;
    names.emplace_back(name(target));
  }
  fail("OPPERF_SIMD is ", in_quotes(wanted), ", but this machine runs ", join(names, ", "),
       kHasAllTargets ? "" : cat(" in a build for its CPU alone. ", kRemedy));
}

std::atomic<Target>& current() {
  static std::atomic<Target> target{initial_target()};
  return target;
}

}  // namespace

const char* name(Target target) {
  static constexpr std::array kNames = {"portable", "sse4", "avx2", "avx512", "neon"};
  return kNames.at(static_cast<size_t>(target));
}

const std::vector<Target>& available() {
  static const std::vector<Target> targets = find_available();
  return targets;
}

Target active() { return current().load(std::memory_order_relaxed); }

void set_active(Target target) {
  if (std::find(available().begin(), available().end(), target) == available().end()) {
    fail("this machine cannot run ", name(target));
  }
  current() = target;
}

}  // namespace opperf::simd
