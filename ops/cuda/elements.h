// How kernels read and write tensors. The dtype is either known at run time, which costs a uniform
// branch and keeps the module small, or at compile time, with 16 bytes in each access.
#pragma once

#include <array>
#include <initializer_list>

#include "runtime/convert.h"
#include "runtime/tensor.h"

namespace opperf::gpu {

/// Memory of any dtype, converted as `convert_value` does.
struct Elements {
  void* data = nullptr;
  DType dtype = DType::float32;

  Elements() = default;
  Elements(const Tensor& tensor) : data(tensor.data), dtype(tensor.dtype) {}
  __host__ __device__ Elements(void* memory, DType type) : data(memory), dtype(type) {}

  __host__ __device__ explicit operator bool() const { return data != nullptr; }

  template <class T>
  __device__ __forceinline__ T get(int64_t index) const {
    if (dtype == DType::float32) return convert_value<T>(static_cast<const float*>(data)[index]);
    return get_other<T>(data, dtype, index);
  }

  template <class T>
  __device__ __forceinline__ void set(int64_t index, T value) const {
    if (dtype == DType::float32) {
      static_cast<float*>(data)[index] = convert_value<float>(value);
    } else {
      set_other(data, dtype, index, value);
    }
  }

 private:
  template <class Visitor>
  __device__ __forceinline__ static void visit(void* data, DType dtype, const Visitor& visitor) {
    if (dtype == DType::float16) return visitor(static_cast<Float16*>(data));
    if (dtype == DType::bfloat16) return visitor(static_cast<BFloat16*>(data));
    if (dtype == DType::float64) return visitor(static_cast<double*>(data));
    if (dtype == DType::int32) return visitor(static_cast<int32_t*>(data));
    if (dtype == DType::int64) return visitor(static_cast<int64_t*>(data));
    if (dtype == DType::int8) return visitor(static_cast<int8_t*>(data));
    if (dtype == DType::uint8) return visitor(static_cast<uint8_t*>(data));
    if (dtype == DType::float8_e4m3fn) return visitor(static_cast<Float8E4M3*>(data));
    if (dtype == DType::float8_e5m2) return visitor(static_cast<Float8E5M2*>(data));
    if (dtype == DType::boolean) visitor(static_cast<bool*>(data));
  }

  // Inlined at each access, these would be most of the module and of its time to build.
  template <class T>
  __device__ __noinline__ static T get_other(void* data, DType dtype, int64_t index) {
    T value{};
    visit(data, dtype, [&](auto* typed) { value = convert_value<T>(typed[index]); });
    return value;
  }

  template <class T>
  __device__ __noinline__ static void set_other(void* data, DType dtype, int64_t index, T value) {
    visit(data, dtype, [&](auto* typed) {
      typed[index] = convert_value<std::remove_pointer_t<decltype(typed)>>(value);
    });
  }
};

/// The type that elements stored as `Stored` are computed in.
template <class Stored>
using Computed = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

// An access is one of the next two. `fetch` only loads, so that a kernel can have several loads
// under way before it `unpack`s the first.

/// One element at a time, of any dtype.
template <class Compute>
struct Single {
  using T = Compute;
  static constexpr int kWidth = 1;
  using Values = std::array<T, 1>;
  using Raw = T;

  __device__ static Raw fetch(Elements from, int64_t offset) { return from.get<T>(offset); }
  __device__ static Values unpack(Raw raw) { return {raw}; }
  __device__ static Values load(Elements from, int64_t offset) { return {fetch(from, offset)}; }
  __device__ static void store(Elements to, int64_t offset, const Values& values) {
    to.set(offset, values[0]);
  }
};

/// 16 bytes at a time, at offsets that are multiples of `kWidth`.
template <class Stored>
struct Packed {
  using T = Computed<Stored>;
  static constexpr int kWidth = 16 / sizeof(Stored);
  using Values = std::array<T, kWidth>;
  using Raw = uint4;

  __device__ static Raw fetch(Elements from, int64_t offset) {
    return *reinterpret_cast<const uint4*>(static_cast<const Stored*>(from.data) + offset);
  }

  __device__ static Values unpack(Raw raw) {
    const auto stored = same_bits<std::array<Stored, kWidth>>(raw);
    Values values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = convert_value<T>(stored[i]);
    return values;
  }

  __device__ static Values load(Elements from, int64_t offset) {
    return unpack(fetch(from, offset));
  }

  __device__ static void store(Elements to, int64_t offset, const Values& values) {
    uint4 raw;
    if constexpr (kIsHalf<Stored>) {
      raw = {pair(values[0], values[1]), pair(values[2], values[3]), pair(values[4], values[5]),
             pair(values[6], values[7])};
    } else {
      raw = same_bits<uint4>(values);
    }
    *reinterpret_cast<uint4*>(static_cast<Stored*>(to.data) + offset) = raw;
  }

  /// One element, at any offset.
  __device__ static T get(Elements from, int64_t offset) {
    return convert_value<T>(static_cast<const Stored*>(from.data)[offset]);
  }
  __device__ static void set(Elements to, int64_t offset, T value) {
    static_cast<Stored*>(to.data)[offset] = convert_value<Stored>(value);
  }

 private:
  __device__ static unsigned pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned both;
    if constexpr (std::is_same_v<Stored, Float16>) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    }
    return both;
#else
    return Stored::from(low).bits | unsigned{Stored::from(high).bits} << 16;
#endif
  }
};

/// Whether all of the tensors that are not null have that floating dtype and are aligned, and runs
/// of `run` elements are whole packs.
inline bool can_pack(DType dtype, int64_t run, std::initializer_list<Elements> tensors) {
  bool packs = kFloats.contains(dtype) && run * size_of(dtype) % 16 == 0;
  for (const Elements& tensor : tensors)
    packs =
        packs &&
        (!tensor || (tensor.dtype == dtype && reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0));
  return packs;
}

// nvcc allows no `__device__` lambda inside a generic lambda, so a visitor calls a function
// template or launches a struct.

/// Calls `visitor` with a value of the type to compute in: float for float32 and the 16-bit dtypes,
/// else double.
template <class Visitor>
void with_computed(DType dtype, const Visitor& visitor) {
  dtype == DType::float32 || is_half(dtype) ? visitor(float{}) : visitor(double{});
}

/// Calls `visitor` with a value of the type that stores a floating dtype.
template <class Visitor>
void with_stored(DType dtype, const Visitor& visitor) {
  if (dtype == DType::float64) return visitor(double{});
  if (dtype == DType::float16) return visitor(Float16{});
  if (dtype == DType::bfloat16) return visitor(BFloat16{});
  if (dtype != DType::float32) fail_on_dtype(dtype);
  visitor(float{});
}

/// Calls `visitor` with an access for the dtype. It makes six kernels of one.
template <class Visitor>
void with_access(DType dtype, bool packs, const Visitor& visitor) {
  if (packs) return with_stored(dtype, [&]<class Stored>(Stored) { visitor(Packed<Stored>{}); });
  with_computed(dtype, [&]<class T>(T) { visitor(Single<T>{}); });
}

}  // namespace opperf::gpu
