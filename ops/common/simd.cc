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

Target initial_target() {
  const char* wanted = std::getenv("OPPERF_SIMD");
  if (wanted == nullptr || *wanted == '\0') return available().back();
  std::vector<std::string> names;
  for (const Target target : available()) {
    if (lower(wanted) == name(target)) return target;
    names.emplace_back(name(target));
  }
  fail("OPPERF_SIMD is ", in_quotes(wanted), ", but this machine runs ", join(names, ", "));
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
  static const std::vector<Target> targets = [] {
    const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
    std::vector<Target> found = {Target::portable};
    if ((usable & HWY_SSE4) != 0) found.push_back(Target::sse4);
    if ((usable & HWY_AVX2) != 0) found.push_back(Target::avx2);
    if ((usable & HWY_AVX3) != 0) found.push_back(Target::avx512);
    if ((usable & HWY_NEON) != 0) found.push_back(Target::neon);
    return found;
  }();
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
