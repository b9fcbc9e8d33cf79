// MXNet's JSON form of a symbol.
#pragma once

#include "runtime/graph/symbol.h"

namespace opperf::graph {

/// An error names the node that is at fault.
Symbol symbol_from_json(std::string_view text);
std::string to_json(const Symbol& symbol);

Symbol load_symbol(const std::string& path);
/// An earlier file is replaced only once the new one is whole.
void save_symbol(const Symbol& symbol, const std::string& path);

}  // namespace opperf::graph
