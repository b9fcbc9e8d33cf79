// Transposes a square of elements in registers. Included once per SIMD target.
#if defined(OPPERF_SQUARE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_SQUARE_INL_H
#undef OPPERF_SQUARE_INL_H
#else
#define OPPERF_SQUARE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <class T, size_t kSide>
struct Square {
  /// AVX2 shuffles cheaply only within each half of a register, so the loads cross the halves.
  static constexpr size_t kParts = kSide * sizeof(T) == 32 ? 2 : 1;
  static constexpr size_t kWidth = kSide / kParts;
  using Line [[gnu::vector_size(kSide * sizeof(T))]] = T;
  using Part [[gnu::vector_size(kWidth * sizeof(T))]] = T;

  template <size_t... kLane>
  static HWY_INLINE Line read(const char* from, int64_t pitch,
                              std::index_sequence<kLane...> /*lanes*/) {
    Part first;
    Part last;
    std::memcpy(&first, from, sizeof(Part));
    std::memcpy(&last, from + (kParts - 1) * kWidth * pitch, sizeof(Part));
    return __builtin_shufflevector(first, last, kLane...);
  }

  template <size_t kFirst, size_t... kLane>
  static HWY_INLINE Line zip(Line a, Line b, std::index_sequence<kLane...> /*lanes*/) {
    return __builtin_shufflevector(
        a, b, (kLane % 2 * kSide + kLane / kWidth * kWidth + kFirst + kLane % kWidth / 2)...);
  }
};

/// The pitches count bytes. Each round of perfect shuffles rotates the bits of (line, lane) by one
/// place.
template <class T, int64_t kSide>
HWY_INLINE void transpose_square(const void* from, int64_t from_pitch, void* to, int64_t to_pitch) {
  using S = Square<T, kSide>;
  constexpr int64_t kWidth = S::kWidth;
  constexpr std::make_index_sequence<kSide> kAll;
#pragma GCC unroll 2
  for (int64_t column = 0; column < kSide; column += kWidth) {
    typename S::Line lines[kWidth];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kWidth; ++i)
      lines[i] = S::read(static_cast<const char*>(from) + i * from_pitch + column * sizeof(T),
                         from_pitch, kAll);
#pragma GCC unroll 4
    for (int64_t done = 1; done < kWidth; done *= 2) {
      typename S::Line next[kWidth];
#pragma GCC unroll 8
      for (int64_t i = 0; i < kWidth / 2; ++i) {
        next[2 * i] = S::template zip<0>(lines[i], lines[i + kWidth / 2], kAll);
        next[2 * i + 1] = S::template zip<kWidth / 2>(lines[i], lines[i + kWidth / 2], kAll);
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i < kWidth; ++i) lines[i] = next[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kWidth; ++i)
      std::memcpy(static_cast<char*>(to) + (column + i) * to_pitch, &lines[i], sizeof(lines[i]));
  }
}

/// Transposes a small matrix with the widest squares that fit; the last ones overlap. The pitches
/// count floats.
template <int64_t kSide = std::max<int64_t>(HWY_LANES(float), 4)>
HWY_INLINE void transpose_floats(int64_t rows, int64_t columns, const float* from,
                                 int64_t from_pitch, float* to, int64_t to_pitch) {
  constexpr int64_t kBytes = sizeof(float);
  if constexpr (kSide < 4) {
    for (int64_t j = 0; j < columns && rows > columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[j * to_pitch + i] = from[i * from_pitch + j];
    }
    for (int64_t i = 0; i < rows && rows <= columns; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[j * to_pitch + i] = from[i * from_pitch + j];
    }
  } else if (std::min(rows, columns) < kSide) {
    transpose_floats<kSide / 2>(rows, columns, from, from_pitch, to, to_pitch);
  } else {
    for (int64_t down = 0; down < rows; down += kSide) {
      const int64_t i = std::min(down, rows - kSide);
      for (int64_t across = 0; across < columns; across += kSide) {
        const int64_t j = std::min(across, columns - kSide);
        transpose_square<float, kSide>(from + i * from_pitch + j, from_pitch * kBytes,
                                       to + j * to_pitch + i, to_pitch * kBytes);
      }
    }
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
