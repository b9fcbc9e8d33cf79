#include "runtime/packed/c_value.h"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <utility>

#include "runtime/dlpack.h"
#include "runtime/foreign_error.h"

namespace opperf::packed {
namespace {

static_assert(sizeof(OpperfValue) == 16 && sizeof(DLDevice) == 8 && sizeof(DLDataType) == 4);

struct Counted {
  static constexpr uint32_t kMark = 0x4a424f50;

  explicit Counted(Value value) : value(std::move(value)) {}

  uint32_t mark = kMark;  ///< first, as in the other handles
  std::atomic<int64_t> references = 1;
  Value value;
};

Counted& counted(OpperfObjectHandle object) {
  if (object == nullptr) fail("an object handle is null");
  if (*static_cast<uint32_t*>(object) != Counted::kMark)
    fail("a handle of another kind was given for an object");
  return *static_cast<Counted*>(object);
}

template <class T>
OpperfValue tagged(OpperfTag tag, const T& payload) {
  OpperfValue value{tag};
  std::memcpy(&value.v, &payload, sizeof payload);  // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <class T>
T payload_of(const OpperfValue& value) {
  T payload;
  std::memcpy(&payload, &value.v, sizeof payload);
  return payload;
}

template <class T>
const T& viewed(const OpperfValue& value) {
  if (value.v.p == nullptr) fail("a value with tag ", value.tag, " has a null pointer");
  return *static_cast<const T*>(value.v.p);
}

OpperfTag object_tag(const Value& value) {
  return std::visit(
      Overloaded{[](const std::string&) { return OPPERF_STRING; },
                 [](const Bytes&) { return OPPERF_BYTES; },
                 [](const Function&) { return OPPERF_FUNCTION; },
                 [](const Array&) { return OPPERF_ARRAY; }, [](const List&) { return OPPERF_LIST; },
                 [](const Map&) { return OPPERF_MAP; }, [](const Module&) { return OPPERF_MODULE; },
                 [](const auto&) { return OPPERF_OBJECT; }},
      value.content());
}

/// Values for C, with what they point to.
class Lent {
 public:
  Lent() = default;
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;
  ~Lent() {
    for (const OpperfValue& value : values) {
      if (value.tag >= OPPERF_OBJECT) drop(value.v.p);
    }
  }

  static void drop(OpperfObjectHandle object) noexcept {
    auto* held = static_cast<Counted*>(object);
    if (--held->references == 0) delete held;
  }

  void add(const Value& value, Passing passing) {
    const auto* text = value.get_if<std::string>();
    if (text != nullptr && text->find('\0') == std::string::npos) {
      values.push_back(tagged(OPPERF_STRING_VIEW, text->c_str()));
    } else if (const auto* bytes = value.get_if<Bytes>();
               bytes != nullptr && passing == Passing::views) {
      bytes_.push_back({bytes->data.data(), bytes->data.size()});
      values.push_back(tagged(OPPERF_BYTES_VIEW, &bytes_.back()));
    } else if (const auto* array = value.get_if<Array>();
               array != nullptr && passing == Passing::views) {
      values.push_back(tagged(OPPERF_TENSOR_VIEW, &tensors_.emplace_back(describe_tensor(*array))));
    } else {
      values.push_back(to_c(value));
    }
  }

  std::vector<OpperfValue> values;

 private:
  std::deque<OpperfBytes> bytes_;
  std::deque<DLTensor> tensors_;
};

}  // namespace

OpperfObjectHandle new_object(Value value) { return new Counted(std::move(value)); }
const Value& value_of(OpperfObjectHandle object) { return counted(object).value; }
void retain(OpperfObjectHandle object) { ++counted(object).references; }
void release(OpperfObjectHandle object) { Lent::drop(&counted(object)); }

std::optional<OpperfValue> to_plain(const Value& value) {
  using Result = std::optional<OpperfValue>;
  return std::visit(
      Overloaded{[](std::monostate) -> Result { return OpperfValue{OPPERF_NONE}; },
                 [](bool flag) -> Result { return tagged(OPPERF_BOOL, int64_t{flag}); },
                 [](int64_t number) -> Result { return tagged(OPPERF_INT, number); },
                 [](double number) -> Result { return tagged(OPPERF_FLOAT, number); },
                 [](Handle handle) -> Result { return tagged(OPPERF_HANDLE, handle); },
                 [](DLDataType dtype) -> Result { return tagged(OPPERF_DTYPE, dtype); },
                 [](DLDevice device) -> Result { return tagged(OPPERF_DEVICE, device); },
                 [](const auto&) -> Result { return std::nullopt; }},
      value.content());
}

std::optional<Value> from_plain(const OpperfValue& value) {
  switch (value.tag) {
    case OPPERF_NONE:
      return Value();
    case OPPERF_INT:
      return Value(value.v.i);
    case OPPERF_BOOL:
      return Value(value.v.i != 0);
    case OPPERF_FLOAT:
      return Value(value.v.f);
    case OPPERF_HANDLE:
      return Value(Handle{value.v.p});
    case OPPERF_DTYPE:
      return Value(payload_of<DLDataType>(value));
    case OPPERF_DEVICE:
      return Value(payload_of<DLDevice>(value));
    case OPPERF_TENSOR_VIEW:
      return Value(borrow_tensor(viewed<DLTensor>(value), nullptr));
    case OPPERF_STRING_VIEW:
      return Value(std::string(&viewed<char>(value)));
    case OPPERF_BYTES_VIEW: {
      const auto& bytes = viewed<OpperfBytes>(value);
      if (bytes.data == nullptr && bytes.size > 0)
        fail("a view of ", bytes.size, " bytes has a null pointer");
      return Value(Bytes{std::string(std::string_view(bytes.data, bytes.size))});
    }
    default:
      return std::nullopt;
  }
}

OpperfValue to_c(const Value& value) {
  if (const std::optional<OpperfValue> plain = to_plain(value)) return *plain;
  return tagged(object_tag(value), new_object(value));
}

Value from_c(const OpperfValue& value) {
  if (std::optional<Value> plain = from_plain(value)) return std::move(*plain);
  if (value.tag < OPPERF_OBJECT || value.tag > OPPERF_MODULE)
    fail("a value has the unknown tag ", value.tag);
  const Value& held = value_of(value.v.p);
  if (value.tag != OPPERF_OBJECT && value.tag != object_tag(held)) {
    fail("a value has tag ", value.tag, ", but its object is ", held.type_name());
  }
  return held;
}

Value call_from_c(const Function& function, std::span<const OpperfValue> args,
                  const std::function<Value(const OpperfValue&)>& convert) {
  std::vector<Value> values;
  std::vector<Array> views;
  for (const OpperfValue& arg : args) {
    values.push_back(convert(arg));
    if (arg.tag == OPPERF_TENSOR_VIEW) views.push_back(values.back().as<Array>("a tensor view"));
  }
  std::exception_ptr failure;
  Value result;
  try {
    result = function.call(values);
  } catch (...) {
    failure = std::current_exception();
  }
  for (const Array& view : views) {
    try {
      if (const auto* array = result.get_if<Array>(); array != nullptr && array->overlaps(view)) {
        result = array->copy_to(array->device());
      }
      view.wait_to_write();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
  return result;
}

Value call_c(OpperfCallback callback, void* self, Args args, Passing passing) {
  Lent lent;
  lent.values.reserve(args.size() + 1);
  for (const Value& arg : args) lent.add(arg, passing);
  OpperfValue result{OPPERF_NONE};
  ErrorReport earlier = std::exchange(last_error(), {});
  int status = 0;
  try {
    status = callback(self, lent.values.data(), static_cast<int32_t>(args.size()), &result);
  } catch (const abi::__forced_unwind&) {
    // An interpreter that is ending ends each thread that calls it. Unwinding on would abort the
    // process.
    while (true) pause();
  }
  const ErrorReport reported = std::exchange(last_error(), std::move(earlier));
  if (status != 0 && reported.kind.empty())
    fail("a callback returned ", status, " and gave no reason");
  if (status != 0) reported.raise();
  if (result.tag == OPPERF_TENSOR_VIEW)
    fail("a callback returned a tensor view, which cannot outlive it");
  Value value = from_c(result);
  lent.values.push_back(result);
  return value;
}

}  // namespace opperf::packed
