// Symbols as packed values.
#pragma once

#include "runtime/graph/symbol.h"
#include "runtime/packed/value.h"

namespace opperf::packed {

inline constexpr const char* kSymbolType = "opperf.Symbol";

inline Value symbol_object(graph::Symbol symbol) {
  return Object{kSymbolType, std::make_shared<graph::Symbol>(std::move(symbol))};
}

inline const graph::Symbol& symbol_in(const Value& value) {
  return *static_cast<const graph::Symbol*>(object_in(value, kSymbolType, "the symbol").get());
}

}  // namespace opperf::packed
