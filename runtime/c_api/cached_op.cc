#include "runtime/graph/cached_op.h"

#include "runtime/arena.h"
#include "runtime/c_api/array_handle.h"
#include "runtime/c_api/symbol_handle.h"

using namespace opperf;
using namespace opperf::c_api;

namespace {

using CachedOpBox = Box<std::unique_ptr<graph::CachedOp>, 0x504f4843>;

graph::CachedOp& cached_op_at(CachedOpHandle handle) {
  return *CachedOpBox::open(handle, "handle");
}

}  // namespace

int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out, bool /*thread_safe*/) {
  return MXCreateCachedOpEx(handle, num_flags, keys, vals, out);
}

int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out) {
  return guarded([&] {
    CachedOpHandle& result = deref(out, "out");
    result = CachedOpBox::make(std::make_unique<graph::CachedOp>(symbol_at(handle, "handle"),
                                                                 pairs_at(keys, vals, num_flags)));
  });
}

int MXCreateCachedOp(SymbolHandle handle, CachedOpHandle* out) {
  return MXCreateCachedOpEx(handle, 0, nullptr, nullptr, out);
}

int MXFreeCachedOp(CachedOpHandle handle) {
  return guarded([&] { CachedOpBox::free(handle, "handle"); });
}

int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, const int** out_stypes) {
  thread_local HandleList list;
  return guarded([&] {
    graph::CachedOp& op = cached_op_at(handle);
    Arena<512> arena;
    const auto arrays = arrays_at(inputs, num_inputs, "inputs", std::pmr::vector<Array>(&arena));
    const Outputs results(num_outputs, outputs, out_stypes, &arena);
    results.deliver(op.invoke(arrays, results.given()), list);
  });
}

int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                     NDArrayHandle** outputs) {
  const int* storages = nullptr;
  return MXInvokeCachedOpEx(handle, num_inputs, inputs, num_outputs, outputs, &storages);
}

int OpperfCachedOpGetOptimizedSymbol(CachedOpHandle handle, SymbolHandle* out) {
  return guarded([&] { give_symbol(out, [&] { return cached_op_at(handle).running_symbol(); }); });
}

int MXCachedOpRegisterOpHook(CachedOpHandle handle, CachedOpMonitorCallback callback,
                             bool monitor_all) {
  return guarded([&] {
    graph::Hook hook;
    if (callback != nullptr) {
      hook = [callback](const std::string& name, const std::string& op, const Array& array) {
        callback(name.c_str(), op.c_str(), new_handle(array));
      };
    }
    cached_op_at(handle).set_hook(std::move(hook), monitor_all);
  });
}
