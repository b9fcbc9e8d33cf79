// What each GPU thread of the elementwise skeletons does. A body gets its arguments, its own number
// and the number of threads, and shares nothing with other threads, so tests can run it on the CPU.
#pragma once

#include "ops/common/broadcast.h"
#include "ops/common/map.h"
#include "runtime/convert.h"

namespace opperf::gpu {

/// Calls `visitor` with a pointer of the type that stores `dtype`. Every thread takes the same
/// branch.
template <class Visitor>
OPPERF_HD void visit_pointer(void* data, DType dtype, const Visitor& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types
  switch (dtype) {
    case DType::float32:
      return visitor(static_cast<float*>(data));
    case DType::float64:
      return visitor(static_cast<double*>(data));
    case DType::float16:
      return visitor(static_cast<Float16*>(data));
    case DType::bfloat16:
      return visitor(static_cast<BFloat16*>(data));
    case DType::int8:
      return visitor(static_cast<int8_t*>(data));
    case DType::uint8:
      return visitor(static_cast<uint8_t*>(data));
    case DType::int32:
      return visitor(static_cast<int32_t*>(data));
    case DType::int64:
      return visitor(static_cast<int64_t*>(data));
    case DType::boolean:
      return visitor(static_cast<bool*>(data));
  }
  // NOLINTEND(bugprone-branch-clone)
}

/// Memory of any dtype.
struct Elements {
  void* data = nullptr;
  DType dtype = DType::float32;

  template <class T>
  OPPERF_HD T get(int64_t index) const {
    T value{};
    visit_pointer(data, dtype, [&](auto* typed) { value = convert_value<T>(typed[index]); });
    return value;
  }

  template <class T>
  OPPERF_HD void set(int64_t index, T value) const {
    visit_pointer(data, dtype, [&](auto* typed) {
      typed[index] = convert_value<std::remove_pointer_t<decltype(typed)>>(value);
    });
  }
};

/// `narrow` says that all offsets fit in 32 bits.
OPPERF_HD int64_t offset_of(const Strides& strides, int64_t position, bool narrow) {
  return narrow ? strides.offset(static_cast<uint32_t>(position)) : strides.offset(position);
}

struct MapArguments {
  struct Source {
    Elements elements;  ///< null for a constant
    double constant = 0;
    Strides strides;
  };
  Source in[kMaxOperands];
  Elements out;
  int64_t count = 0;
  bool narrow = true;
};

/// The map skeleton: contiguous operands that are all stored as `Stored`, moved 16 bytes at a time.
template <class Expression, class Stored>
struct PackedMap {
  using Arguments = MapArguments;
  using T = std::conditional_t<std::is_same_v<Stored, double>, double, float>;
  static constexpr int kWidth = 16 / sizeof(Stored);
  struct alignas(16) Pack {
    Stored lanes[kWidth];
  };

  /// Handles `kCount` elements, which lie in one `Unit`, at that unit's index.
  template <class Unit, int kCount>
  OPPERF_HD static void step(const Arguments& arguments, int64_t index) {
    T in[kMaxOperands][kCount] = {};
    for (int k = 0; k < kMaxOperands; ++k) {
      if (((Expression::kUses >> k) & 1U) == 0) continue;
      const MapArguments::Source& source = arguments.in[k];
      if (source.elements.data == nullptr) {
        for (T& lane : in[k]) lane = static_cast<T>(source.constant);
      } else {
        const Unit unit = static_cast<const Unit*>(source.elements.data)[index];
        for (int i = 0; i < kCount; ++i) in[k][i] = convert_value<T>(unit.lanes[i]);
      }
    }
    Unit result;
    for (int i = 0; i < kCount; ++i) {
      result.lanes[i] = convert_value<Stored>(Expression::apply(in[0][i], in[1][i], in[2][i]));
    }
    static_cast<Unit*>(arguments.out.data)[index] = result;
  }

  OPPERF_HD static void run(const Arguments& arguments, int64_t thread, int64_t threads) {
    struct Single {
      Stored lanes[1];
    };
    const int64_t packs = arguments.count / kWidth;
    for (int64_t i = thread; i < packs; i += threads) step<Pack, kWidth>(arguments, i);
    for (int64_t i = packs * kWidth + thread; i < arguments.count; i += threads)
      step<Single, 1>(arguments, i);
  }
};

/// The broadcast skeleton: operands of any dtypes and strides, computed in `T`.
template <class Expression, class T>
struct StridedMap {
  using Arguments = MapArguments;

  OPPERF_HD static void run(const Arguments& arguments, int64_t thread, int64_t threads) {
    for (int64_t i = thread; i < arguments.count; i += threads) {
      T in[kMaxOperands] = {};
      for (int k = 0; k < kMaxOperands; ++k) {
        if (((Expression::kUses >> k) & 1U) == 0) continue;
        const MapArguments::Source& source = arguments.in[k];
        in[k] = source.elements.data == nullptr
                    ? convert_value<T>(source.constant)
                    : source.elements.get<T>(offset_of(source.strides, i, arguments.narrow));
      }
      arguments.out.set(i, Expression::apply(in[0], in[1], in[2]));
    }
  }
};

/// Adds up each output's terms in `shares` interleaved shares, into an array of shares x outputs.
struct PartialSums {
  struct Arguments {
    Elements from;
    Elements to;
    Strides of_output;
    Strides of_term;
    int64_t outputs = 0;
    int64_t terms = 0;
    int64_t shares = 1;
    bool narrow = true;
  };

  OPPERF_HD static void run(const Arguments& a, int64_t thread, int64_t threads) {
    // Neighbouring threads read neighbouring elements.
    const bool terms_adjoin = a.of_term.stride[0] == 1;
    for (int64_t i = thread; i < a.outputs * a.shares; i += threads) {
      const int64_t output = terms_adjoin ? i / a.shares : i % a.outputs;
      const int64_t share = terms_adjoin ? i % a.shares : i / a.outputs;
      const int64_t first = offset_of(a.of_output, output, a.narrow);
      double sum = 0;
      for (int64_t term = share; term < a.terms; term += a.shares) {
        sum += a.from.get<double>(first + offset_of(a.of_term, term, a.narrow));
      }
      a.to.set(share * a.outputs + output, sum);
    }
  }
};

}  // namespace opperf::gpu
