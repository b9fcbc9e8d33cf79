#include "runtime/packed/tvm.h"

#include "runtime/dlpack.h"
#include "runtime/foreign_error.h"
#include "runtime/packed/bridge.h"
#include "runtime/packed/c_value.h"
#include "runtime/packed/globals.h"
#include "runtime/packed/tvm_runtime.h"

namespace opperf::packed::tvm {
namespace {

constexpr const char* kObjectType = "tvm.object";

const Runtime& runtime() {
  static const Runtime& loaded = Runtime::load();
  return loaded;
}

template <class T>
const T* content_of(const void* object) {
  return reinterpret_cast<const T*>(static_cast<const ObjectHeader*>(object) + 1);
}

std::string text_of(const ByteArray& bytes) { return {bytes.data, bytes.size}; }
ByteArray view_of(std::string_view text) { return {text.data(), text.size()}; }

Any any_of(void* object) {
  Any any{static_cast<ObjectHeader*>(object)->type_index};
  any.v.p = object;
  return any;
}

/// Holds the reference that TVM gave with a value.
class Owned {
 public:
  explicit Owned(const Any& any) : any_(any) {
    if (any.tag >= kFirstObject) object_ = {any.v.p, runtime().release};
  }
  static Owned retaining(const Any& any) {
    if (any.tag >= kFirstObject) runtime().retain(any.v.p);
    return Owned(any);
  }

  const Any& any() const { return any_; }
  const std::shared_ptr<void>& object() const { return object_; }

 private:
  Any any_;
  std::shared_ptr<void> object_;
};

void check(int status) {
  if (status == 0) return;
  void* raised = nullptr;
  runtime().take_error(&raised);
  if (raised == nullptr) fail("TVM failed with status ", status, " and gave no reason");
  const Owned error(any_of(raised));
  const auto* texts = content_of<ByteArray>(raised);  // kind, message, backtrace
  throw ForeignError(text_of(texts[0]), text_of(texts[1]), text_of(texts[2]));
}

Owned to_tvm(const Value& value);
Value from_tvm(const Any& any);

Owned call(const Owned& function, Args args) {
  std::vector<Owned> owned;
  std::vector<Any> anys;
  for (const Value& arg : args) anys.push_back(owned.emplace_back(to_tvm(arg)).any());
  Any result{OPPERF_NONE};
  check(
      runtime().call(function.any().v.p, anys.data(), static_cast<int32_t>(anys.size()), &result));
  return Owned(result);
}

Owned call_global(std::string_view name, const std::vector<Value>& args) {
  const ByteArray text = view_of(name);
  void* function = nullptr;
  check(runtime().get_global(&text, &function));
  if (function == nullptr) fail("TVM has no global function ", name);
  return call(Owned(any_of(function)), args);
}

Value ask(std::string_view name, const std::vector<Value>& args) {
  return from_tvm(call_global(name, args).any());
}

Value opaque(const Any& any) { return Object{kObjectType, Owned::retaining(any).object()}; }

class TvmLibrary : public Library {
 public:
  explicit TvmLibrary(Value module) : module_(std::move(module)) {}

  Function find(const std::string& name) const override {
    const Value found = ask("ffi.ModuleGetFunction", {module_, name, true});
    return found.is_none() ? Function() : found.as<Function>("a module's function");
  }
  const Value& module() const { return module_; }

 private:
  Value module_;
};

int call_ours(void* self, const Any* args, int32_t count, Any* result) {
  try {
    const Owned owned = to_tvm(
        call_from_c(*static_cast<Function*>(self), {args, static_cast<size_t>(count)}, from_tvm));
    *result = owned.any();
    if (owned.object()) runtime().retain(owned.object().get());
    return 0;
  } catch (...) {
    const ErrorReport report = ErrorReport::of_current_exception();
    const std::array texts = {view_of(report.kind), view_of(report.message),
                              view_of(report.traceback)};
    void* error = nullptr;
    if (runtime().create_error(&texts[0], &texts[1], &texts[2], &error) == 0) {
      runtime().set_error(error);
      runtime().release(error);
    }
    return -1;
  }
}

Owned text_to_tvm(const std::string& text, int (*create)(const ByteArray*, Any*)) {
  const ByteArray view = view_of(text);
  Any any{};
  check(create(&view, &any));
  return Owned(any);
}

Owned to_tvm(const Value& value) {
  if (const std::optional<Any> plain = to_plain(value)) return Owned(*plain);
  if (const auto* text = value.get_if<std::string>())
    return text_to_tvm(*text, runtime().create_string);
  if (const auto* bytes = value.get_if<Bytes>())
    return text_to_tvm(bytes->data, runtime().create_bytes);
  if (const auto* list = value.get_if<List>()) {
    return call_global("ffi.Array", {list->items().begin(), list->items().end()});
  }
  if (const auto* map = value.get_if<Map>()) {
    std::vector<Value> flat;
    for (const auto& [key, item] : map->items()) flat.insert(flat.end(), {key, item});
    return call_global("ffi.Map", flat);
  }
  if (const auto* module = value.get_if<Module>()) {
    const auto* own = dynamic_cast<const TvmLibrary*>(module->get());
    if (own == nullptr)
      fail<Unsupported>("a module that is not TVM's cannot be passed to TVM; pass its functions");
    return to_tvm(own->module());
  }
  void* object = nullptr;
  if (const auto* array = value.get_if<Array>()) {
    // On a GPU the stream orders TVM's work after ours, and waiting would stall it.
    check(runtime().from_dlpack(
        array->device().is_gpu() ? share_tensor(*array) : export_tensor(*array), 0, 0, &object));
  } else if (const auto* function = value.get_if<Function>()) {
    check(runtime().create_function(
        new Function(*function), call_ours, [](void* self) { delete static_cast<Function*>(self); },
        &object));
  } else {
    return Owned::retaining(
        any_of(object_in(value, kObjectType, "an object that is passed to TVM").get()));
  }
  return Owned(any_of(object));
}

Value tensor_from_tvm(void* object) {
  DLManagedTensor* tensor = nullptr;
  check(runtime().to_dlpack(object, &tensor));
  try {
    return import_tensor(tensor);
  } catch (const Error&) {
    tensor->deleter(tensor);
    throw;
  }
}

Value list_from_tvm(const Value& array) {
  std::vector<Value> items(ask("ffi.ArraySize", {array}).as<int64_t>("a size"));
  for (int64_t i = 0; i < std::ssize(items); ++i) items[i] = ask("ffi.ArrayGetItem", {array, i});
  return List(std::move(items));
}

Value map_from_tvm(const Value& map) {
  std::vector<std::pair<Value, Value>> items(ask("ffi.MapSize", {map}).as<int64_t>("a size"));
  // Given 0 it returns the key, given 1 the value, and given 2 it moves on.
  const Function cursor = ask("ffi.MapForwardIterFunctor", {map}).as<Function>("a cursor");
  for (auto& item : items) {
    item = {cursor(int64_t{0}), cursor(int64_t{1})};
    cursor(int64_t{2});
  }
  return Map(std::move(items));
}

Value from_tvm(const Any& any) {
  if (std::optional<Value> plain = from_plain(any)) return std::move(*plain);
  const auto small = [&] { return std::string(reinterpret_cast<const char*>(&any.v), any.zero); };
  switch (any.tag) {
    case kSmallString:
      return small();
    case kSmallBytes:
      return Bytes{small()};
    case kString:
      return text_of(*content_of<ByteArray>(any.v.p));
    case kBytes:
      return Bytes{text_of(*content_of<ByteArray>(any.v.p))};
    case kShape: {
      const ByteArray& sizes = *content_of<ByteArray>(any.v.p);
      return list_of(std::span(reinterpret_cast<const int64_t*>(sizes.data), sizes.size));
    }
    case kFunction:
      return wrap_held(Function([function = Owned::retaining(any)](Args args) {
        return from_tvm(call(function, args).any());
      }));
    case kTensor:
      return tensor_from_tvm(any.v.p);
    case kArray:
      return list_from_tvm(opaque(any));
    case kMap:
      return map_from_tvm(opaque(any));
    case kModule:
      return Module(std::make_shared<TvmLibrary>(opaque(any)));
    default:
      if (any.tag < kFirstObject)
        fail<Unsupported>("TVM gave a value of type ", any.tag, ", which has no counterpart");
      return opaque(any);
  }
}

Value add_folders(Args args) {
  require_count(args, 1, 1, "tvm.add_folders(folders)");
  Runtime::add_folders(members_of<std::string>(args[0], "tvm.add_folders's folders"));
  return {};
}

Value adopt(Args args) {
  require_count(args, 1, 1, "tvm.adopt(handle)");
  void* object = args[0].as<Handle>("tvm.adopt: the argument").pointer;
  if (object == nullptr) fail("tvm.adopt: the handle is null");
  return from_tvm(any_of(object));
}

const bool kAdded =
    add_built_in("tvm.add_folders", add_folders) && add_built_in("tvm.adopt", adopt);

}  // namespace

Module load_module(const std::string& path) {
  return ask("ffi.ModuleLoadFromFile", {path}).as<Module>("what TVM loaded");
}

}  // namespace opperf::packed::tvm
