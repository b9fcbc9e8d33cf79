#include "bench/worker/cold_cache.h"

#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>

#include "bench/worker/crew.h"
#include "bench/worker/values.h"

namespace opperf::worker {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kHugePage = 2 * kMiB;

/// Memory whose lines take the place of all others.
class Filler {
 public:
  Filler() {
    // Some systems report no caches, and a hypervisor may report less than there is.
    size_t largest = 32 * kMiB;
    size_t second_level = kMiB;
    for (const auto& cache : benchmark::CPUInfo::Get().caches) {
      largest = std::max<size_t>(largest, cache.size);
      if (cache.level == 2) second_level = std::max<size_t>(second_level, cache.size);
    }
    block_ = whole(3 * second_level, kHugePage);
    bytes_ = whole(2 * largest, block_);
    data_.reset(static_cast<size_t*>(std::aligned_alloc(kHugePage, bytes_)));
    if (!data_) throw std::bad_alloc();
    // Huge pages cover the sets of a cache evenly. Pages that differ cannot be merged into one.
    madvise(data_.get(), bytes_, MADV_HUGEPAGE);
    for (size_t offset = 0; offset < bytes_; offset += kLine) at(offset) = offset;
  }

  /// A last level that resists streaming keeps the lines that it has served, such as a benchmark's
  /// tensors, and drops those that were read once. So each block is read again when it has left the
  /// inner levels, which makes its lines count as used.
  void read(bool inner_only) const {
    size_t total = 0;
    for (size_t start = 0; start < (inner_only ? block_ : bytes_); start += block_) {
      for (int pass = 0; pass < 2; ++pass) {
        for (size_t offset = start; offset < start + block_; offset += kLine) total += at(offset);
        benchmark::DoNotOptimize(total);
        benchmark::ClobberMemory();
      }
    }
  }

 private:
  static size_t whole(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
  size_t& at(size_t offset) const { return data_.get()[offset / sizeof(size_t)]; }

  size_t block_ = 0;
  size_t bytes_ = 0;
  std::unique_ptr<size_t, void (*)(void*)> data_{nullptr, std::free};
};

void read_filler(Crew crew, bool inner_only) {
  static const Filler filler;
  run_on(crew, std::numeric_limits<int>::max(), [=](Part /*part*/) { filler.read(inner_only); });
  // A thread that finished early may have gone to sleep, and the timed call must not pay to wake
  // it.
  if (crew == Crew::openmp) run_on(crew, std::numeric_limits<int>::max(), [](Part /*part*/) {});
}

}  // namespace

void empty_caches(Crew crew) { read_filler(crew, false); }
void empty_inner_caches(Crew crew) { read_filler(crew, true); }

}  // namespace opperf::worker
