// Values and functions as C sees them: OpperfValue, counted objects and OpperfCallback.
#pragma once

#include <optional>

#include "include/opperf/c_api.h"
#include "runtime/packed/value.h"

namespace opperf::packed {

/// With one reference.
OpperfObjectHandle new_object(Value value);
/// Throws for a null handle, or one of another kind.
const Value& value_of(OpperfObjectHandle object);
void retain(OpperfObjectHandle object);
void release(OpperfObjectHandle object);

/// For the values that are not objects or views, whose layout TVM shares.
std::optional<OpperfValue> to_plain(const Value& value);
/// Also copies a view of a string or bytes, and borrows a tensor view. Null for an object.
std::optional<Value> from_plain(const OpperfValue& value);

/// An object's reference passes to the receiver.
OpperfValue to_c(const Value& value);
/// Takes no reference.
Value from_c(const OpperfValue& value);

/// Calls a function with arguments from C. A tensor view is valid only until this returns, so work
/// that the function queued on it is waited for.
Value call_from_c(const Function& function, std::span<const OpperfValue> args,
                  const std::function<Value(const OpperfValue&)>& convert = from_c);

enum class Passing : uint8_t {
  objects,
  views,  ///< for arrays, strings and bytes, which code that links nothing of ours can read
};
/// Throws what the callback reported.
Value call_c(OpperfCallback callback, void* self, Args args, Passing passing);

}  // namespace opperf::packed
