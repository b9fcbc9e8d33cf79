// The values of timed calls. A key stands for one set of operands, so that the harness can make
// again what a worker gave to a call. The key 0 gives the values as they were drawn.
#pragma once

#include <span>
#include <string_view>

#include "bench/worker/crew.h"

namespace opperf::worker {

inline constexpr int64_t kLine = 64;  // the bytes in a cache line

/// Writes the slot's values for `key` to `to`, from those that were drawn into `shared`.
void write_values(const Slot& slot, uint64_t key, const std::byte* shared, std::byte* to,
                  Part part = {});

/// The same for `to.size()` bytes from `begin`, which is a multiple of `kLine`.
void write_range(const Slot& slot, uint64_t key, const std::byte* shared, int64_t begin,
                 std::span<std::byte> to);

/// Whether `change_values` can renew the slot, which then needs no second copy in the caches.
bool changes_in_place(const Slot& slot);

/// Turns the values for `old_key` into those for `key`.
void change_values(const Slot& slot, uint64_t old_key, uint64_t key, std::span<std::byte> values,
                   Part part = {});

/// The bits of a NaN that no arithmetic makes, or 0 for a dtype that has none.
uint64_t poison_bits(std::string_view dtype);

/// Fills a floating tensor with that NaN. Any bits are a valid integer, so those get a pattern that
/// changes with the parity of `key`, which the comparison then finds.
void poison(std::string_view dtype, uint64_t key, std::span<std::byte> values);

/// Poisons a small tensor, or every 32nd cache line of a large one, from a line that `key` chooses.
/// The other lines stay in the caches of the threads that wrote them.
void poison_some(std::string_view dtype, uint64_t key, std::span<std::byte> values);

/// Reads each cache line of the part, after those of the other parts if `reads_all`.
void touch(std::span<const std::byte> values, Part part, bool reads_all);

}  // namespace opperf::worker
