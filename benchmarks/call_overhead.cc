// What a call costs: a one-element add through the C API, ours against MXNet's, and as a CachedOp
// node.
//
//   call_overhead build/lib/libopperf.so ~/.cache/opperf/peers/mxnet/mxnet/libmxnet.so
//
// Both libraries are opened privately and run by the same code, in turns. It fails if a target is
// missed.
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <stdexcept>
#include <vector>

#include "include/opperf/c_api.h"

namespace {

constexpr int kRounds = 41;
constexpr int kCalls = 2000;
constexpr int kNodes = 50;

#define CALL(function, ...) check(find<decltype(function)>(#function)(__VA_ARGS__))

class Library {
 public:
  explicit Library(const char* path) : handle_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
    CALL(NNGetOpHandle, "elemwise_add", &add_);
    const uint32_t size = 1;
    const float one = 1;
    for (NDArrayHandle& array : arrays_) {
      CALL(MXNDArrayCreateEx, &size, 1, 1, 0, 0, 0, &array);
      CALL(MXNDArraySyncCopyFromCPU, array, &one, 1);
    }
    SymbolHandle step = nullptr;
    SymbolHandle sum = nullptr;
    CALL(MXSymbolCreateVariable, "a", &sum);
    CALL(MXSymbolCreateVariable, "b", &step);
    for (int i = 0; i < kNodes; ++i) {
      std::array inputs = {sum, step};
      CALL(MXSymbolCreateAtomicSymbol, add_, 0, nullptr, nullptr, &sum);
      CALL(MXSymbolCompose, sum, fmt::format("add{}", i).c_str(), 2, nullptr, inputs.data());
    }
    std::array keys = {"static_alloc", "static_shape"};
    std::array values = {"True", "True"};
    CALL(MXCreateCachedOpEx, sum, 2, keys.data(), values.data(), &chain_);
  }

  /// Nanoseconds for each add, which writes to a new array or to a given one.
  double imperative(bool allocates) {
    const auto invoke = find<decltype(MXImperativeInvokeEx)>("MXImperativeInvokeEx");
    const auto free = find<decltype(MXNDArrayFree)>("MXNDArrayFree");
    const double elapsed = time(kCalls, [&] {
      int count = allocates ? 0 : 1;
      NDArrayHandle* outputs = allocates ? nullptr : &arrays_[2];
      const int* storages = nullptr;
      check(invoke(add_, 2, arrays_.data(), &count, &outputs, 0, nullptr, nullptr, &storages));
      if (allocates) check(free(outputs[0]));
    });
    if (!allocates) require_result(2);
    return elapsed / kCalls;
  }

  /// Nanoseconds for each node of a chain of adds.
  double cached() {
    const auto invoke = find<decltype(MXInvokeCachedOpEx)>("MXInvokeCachedOpEx");
    const double elapsed = time(kCalls / kNodes, [&] {
      int count = 1;
      NDArrayHandle* outputs = &arrays_[2];
      const int* storages = nullptr;
      check(invoke(chain_, 2, arrays_.data(), &count, &outputs, &storages));
    });
    require_result(kNodes + 1);
    return elapsed / kCalls;
  }

 private:
  template <class Function>
  Function* find(const char* name) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(function);
  }

  void check(int status) const {
    if (status != 0) throw std::runtime_error(find<decltype(MXGetLastError)>("MXGetLastError")());
  }

  /// Until the last result is ready.
  template <class Call>
  double time(int calls, const Call& call) const {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    check(find<decltype(MXNDArrayWaitAll)>("MXNDArrayWaitAll")());
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
        .count();
  }

  void require_result(float expected) {
    float result = 0;
    CALL(MXNDArraySyncCopyToCPU, arrays_[2], &result, 1);
    if (result != expected)
      throw std::runtime_error(fmt::format("got {}, not {}", result, expected));
  }

  void* handle_;
  OpHandle add_ = nullptr;
  CachedOpHandle chain_ = nullptr;
  std::array<NDArrayHandle, 3> arrays_{};
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

bool compare(const char* our_path, const char* their_path) {
  Library ours(our_path);
  Library theirs(their_path);
  struct Row {
    const char* name;
    std::function<double(Library&)> measure;
    std::vector<double> our_ns, their_ns, ratios;
  };
  std::array<Row, 3> rows = {
      {{"add, new output", [](Library& side) { return side.imperative(true); }},
       {"add, given output", [](Library& side) { return side.imperative(false); }},
       {"CachedOp node", [](Library& side) { return side.cached(); }}}};
  for (int round = -2; round < kRounds; ++round) {
    for (Row& row : rows) {
      const double their_ns = row.measure(theirs);
      const double our_ns = row.measure(ours);
      if (round < 0) continue;
      row.our_ns.push_back(our_ns);
      row.their_ns.push_back(their_ns);
      row.ratios.push_back(our_ns / their_ns);
    }
  }
  fmt::print("{:<20}{:>12}{:>12}{:>8}\n", "", "opperf ns", "MXNet ns", "ratio");
  for (const Row& row : rows) {
    fmt::print("{:<20}{:>12.0f}{:>12.0f}{:>8.3f}\n", row.name, median(row.our_ns),
               median(row.their_ns), median(row.ratios));
  }
  const bool met = median(rows[0].ratios) <= 0.2 && median(rows[1].ratios) <= 0.2 &&
                   median(rows[2].our_ns) < median(rows[1].our_ns);
  fmt::print("Target: an add at a fifth of MXNet's cost, and a node cheaper still: {}\n",
             met ? "met" : "missed");
  return met;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("usage: call_overhead LIBOPPERF LIBMXNET");
    return compare(argv[1], argv[2]) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "call_overhead: {}\n", error.what());
    return 2;
  }
}
