// The loops that ceilings are measured with, in the widest SIMD that the CPU has.
#pragma once

#include <array>
#include <cstdint>

namespace opperf::bench {

/// Which way of moving bytes is the fastest differs between CPUs, and between their levels.
enum class Pattern : uint8_t { read, read_four, copy, triad, update, library_copy, library_fill };
inline constexpr std::array kPatterns = {
    Pattern::read,   Pattern::read_four,    Pattern::copy,        Pattern::triad,
    Pattern::update, Pattern::library_copy, Pattern::library_fill};

/// Every pattern can cut a multiple of this into its operands.
inline constexpr int64_t kStreamUnit = int64_t{12} << 10;

/// Goes `passes` times over a 64-byte aligned block, which holds all of the pattern's operands.
/// Each pass moves each byte once.
void stream(Pattern pattern, void* block, int64_t bytes, int64_t passes);

/// Makes `kMultiplyAddFlops` operations in registers, a multiply-add counting as two.
void multiply_add(bool float64);
inline constexpr int64_t kMultiplyAddFlops = int64_t{3} << 22;

}  // namespace opperf::bench
