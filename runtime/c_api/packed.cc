#include "runtime/c_api/array_handle.h"
#include "runtime/c_api/symbol_handle.h"
#include "runtime/packed/bridge.h"
#include "runtime/packed/c_value.h"
#include "runtime/packed/globals.h"
#include "runtime/packed/module.h"
#include "runtime/packed/symbol_object.h"

using namespace opperf;
using namespace opperf::c_api;
using namespace opperf::packed;

namespace {

/// Gives out the object that `make` returns, once there is somewhere to put it.
template <class Make>
void give(OpperfObjectHandle* out, const Make& make) {
  OpperfObjectHandle& result = deref(out, "out");
  const Value value = make();
  const auto* function = value.get_if<Function>();
  result = function != nullptr && !*function ? nullptr : new_object(value);
}

std::shared_ptr<void> finalized(void* self, OpperfFinalizer finalizer) {
  return {self, [finalizer](void* pointer) {
            if (finalizer != nullptr) finalizer(pointer);
          }};
}

/// A tensor view would not last as long as the container.
Value item_from(const OpperfValue& item) {
  if (item.tag == OPPERF_TENSOR_VIEW) fail<BadArgument>("a container cannot hold a tensor view");
  return from_c(item);
}

int64_t size_of(const Value& container) {
  const auto* map = container.get_if<Map>();
  return map != nullptr ? 2 * std::ssize(map->items())
                        : std::ssize(container.as<List>("a container that is no map").items());
}

}  // namespace

int OpperfObjectRetain(OpperfObjectHandle object) {
  return guarded([&] { retain(object); });
}

int OpperfObjectRelease(OpperfObjectHandle object) {
  return guarded([&] {
    if (object != nullptr) release(object);
  });
}

int OpperfFunctionCreate(OpperfCallback callback, void* self, OpperfFinalizer finalizer,
                         OpperfObjectHandle* out) {
  return guarded([&] {
    if (callback == nullptr) fail_null("callback");
    give(out, [&] {
      return Function([callback, owner = finalized(self, finalizer)](Args args) {
        return call_c(callback, owner.get(), args, Passing::objects);
      });
    });
  });
}

int OpperfFunctionCall(OpperfObjectHandle function, const OpperfValue* args, int32_t count,
                       OpperfValue* result) {
  return guarded([&] {
    OpperfValue& out = deref(result, "result");
    // A copy, since the call may release the handle.
    const Function callee = value_of(function).as<Function>("what is called");
    out = to_c(call_from_c(callee, list_at(args, count, "args")));
  });
}

int OpperfFunctionGetGlobal(const char* name, OpperfObjectHandle* out) {
  return guarded([&] { give(out, [&] { return find_global(text_at(name, "name")); }); });
}

int OpperfFunctionSetGlobal(const char* name, OpperfObjectHandle function, int replace) {
  return guarded([&] {
    if (function == nullptr && replace == 0) fail_null("function");
    set_global(text_at(name, "name"),
               function != nullptr ? value_of(function).as<Function>("a global") : Function(),
               replace != 0);
  });
}

int OpperfFunctionListGlobalNames(uint32_t* out_size, const char*** out_array) {
  thread_local StringList names;
  return guarded([&] { names.give(global_names(), out_size, out_array); });
}

int OpperfGetCurrentStream(int dev_type, int dev_id, void** out) {
  return guarded([&] { deref(out, "out") = current_stream(device_of(dev_type, dev_id)); });
}

int OpperfObjectCreate(const char* type, void* self, OpperfFinalizer finalizer,
                       OpperfObjectHandle* out) {
  return guarded([&] {
    const std::string name = text_at(type, "type");
    if (name.starts_with("opperf.") || name.starts_with("tvm.")) {
      fail<BadArgument>("types that start with opperf. or tvm. are the library's own");
    }
    give(out, [&] { return Object{name, finalized(self, finalizer)}; });
  });
}

int OpperfObjectGet(OpperfObjectHandle object, const char* type, void** self) {
  return guarded([&] {
    deref(self, "self") = object_in(value_of(object), text_at(type, "type"), "the object").get();
  });
}

int OpperfObjectGetType(OpperfObjectHandle object, const char** type) {
  return guarded(
      [&] { deref(type, "type") = value_of(object).as<Object>("the argument").type.c_str(); });
}

int OpperfBytesCreate(int32_t tag, const char* data, size_t size, OpperfObjectHandle* out) {
  return guarded([&] {
    if (tag != OPPERF_STRING && tag != OPPERF_BYTES)
      fail<BadArgument>("tag ", tag, " is neither a string's nor bytes'");
    const std::span<const char> bytes = list_at(data, static_cast<int64_t>(size), "data");
    const std::string text(bytes.begin(), bytes.end());
    give(out, [&] { return tag == OPPERF_STRING ? Value(text) : Value(Bytes{text}); });
  });
}

int OpperfBytesGet(OpperfObjectHandle object, OpperfBytes* out) {
  return guarded([&] {
    const Value& value = value_of(object);
    const auto* text = value.get_if<std::string>();
    const std::string& bytes =
        text != nullptr ? *text : value.as<Bytes>("an object that is no string").data;
    deref(out, "out") = {bytes.data(), bytes.size()};
  });
}

int OpperfContainerCreate(int32_t tag, const OpperfValue* items, int64_t count,
                          OpperfObjectHandle* out) {
  return guarded([&] {
    std::vector<Value> values;
    for (const OpperfValue& item : list_at(items, count, "items"))
      values.push_back(item_from(item));
    if (tag == OPPERF_LIST) return give(out, [&] { return List(values); });
    if (tag != OPPERF_MAP) fail<BadArgument>("tag ", tag, " is neither a list's nor a map's");
    if (count % 2 != 0)
      fail<BadArgument>("a map needs keys and values in turn, but got ", count, " items");
    std::vector<std::pair<Value, Value>> pairs;
    for (size_t i = 0; i < values.size(); i += 2) pairs.emplace_back(values[i], values[i + 1]);
    give(out, [&] { return Map(pairs); });
  });
}

int OpperfContainerGetSize(OpperfObjectHandle container, int64_t* out) {
  return guarded([&] { deref(out, "out") = size_of(value_of(container)); });
}

int OpperfContainerGetItem(OpperfObjectHandle container, int64_t index, OpperfValue* out) {
  return guarded([&] {
    OpperfValue& result = deref(out, "out");
    const Value& value = value_of(container);
    if (index < 0 || index >= size_of(value))
      fail<BadArgument>("there is no item ", index, " among ", size_of(value));
    if (const auto* map = value.get_if<Map>()) {
      const auto& [key, item] = map->items()[index / 2];
      result = to_c(index % 2 == 0 ? key : item);
    } else {
      result = to_c(value.as<List>("the container").items()[index]);
    }
  });
}

int OpperfObjectFromNDArray(NDArrayHandle array, OpperfObjectHandle* out) {
  return guarded([&] { give(out, [&] { return array_at(array, "array"); }); });
}

int OpperfObjectToNDArray(OpperfObjectHandle object, NDArrayHandle* out) {
  return guarded(
      [&] { give_array(out, [&] { return value_of(object).as<Array>("the object"); }); });
}

int OpperfObjectFromSymbol(SymbolHandle symbol, OpperfObjectHandle* out) {
  return guarded([&] { give(out, [&] { return symbol_object(symbol_at(symbol)); }); });
}

int OpperfObjectToSymbol(OpperfObjectHandle object, SymbolHandle* out) {
  return guarded([&] { give_symbol(out, [&] { return symbol_in(value_of(object)); }); });
}

int OpperfModuleLoad(const char* path, OpperfObjectHandle* out) {
  return guarded([&] { give(out, [&] { return load_module(text_at(path, "path")); }); });
}

int OpperfModuleGetFunction(OpperfObjectHandle module, const char* name, OpperfObjectHandle* out) {
  return guarded([&] {
    give(out,
         [&] { return value_of(module).as<Module>("the object")->find(text_at(name, "name")); });
  });
}
