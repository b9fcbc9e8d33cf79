// Symbols behind SymbolHandle.
#pragma once

#include "runtime/c_api/boundary.h"
#include "runtime/graph/symbol.h"

namespace opperf::c_api {

/// Holds a symbol or, until it is composed, an operator with its attributes.
struct SymbolSlot {
  graph::Symbol symbol;
  const OpDef* atomic = nullptr;
  ParamStrings attributes;
};

using SymbolBox = Box<SymbolSlot, 0x4d59534e>;

inline const graph::Symbol& symbol_at(SymbolHandle handle, const char* name = "symbol") {
  const SymbolSlot& slot = SymbolBox::open(handle, name);
  if (slot.atomic != nullptr) {
    fail<BadArgument>(name, " is a ", slot.atomic->name,
                      " that MXSymbolCompose has not given inputs");
  }
  return slot.symbol;
}

/// Gives out a handle to the symbol that `make` returns, once there is somewhere to put it.
template <class Make>
void give_symbol(SymbolHandle* out, const Make& make) {
  SymbolHandle& result = deref(out, "out");
  result = SymbolBox::make({make()});
}

}  // namespace opperf::c_api
