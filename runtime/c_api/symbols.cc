#include "runtime/c_api/operator_handle.h"
#include "runtime/c_api/symbol_handle.h"
#include "runtime/graph/compose.h"
#include "runtime/graph/symbol_file.h"

using namespace opperf;
using namespace opperf::c_api;
using graph::Symbol;

namespace {

/// The node that all the outputs come from; null for a group.
graph::Node* only_node(const Symbol& symbol) {
  for (const graph::Edge& head : symbol.heads) {
    if (head.node != symbol.heads[0].node) return nullptr;
  }
  return symbol.heads.empty() ? nullptr : symbol.heads[0].node.get();
}

void give_text(const std::string* text, std::string& kept, const char** out, int* success) {
  if (text != nullptr) kept = *text;
  deref(out, "out") = text != nullptr ? kept.c_str() : nullptr;
  deref(success, "success") = text != nullptr ? 1 : 0;
}

std::vector<std::string> input_names(SymbolHandle symbol, Symbol::Inputs which) {
  std::vector<std::string> names;
  for (const graph::NodePtr& node : symbol_at(symbol).inputs(which)) names.push_back(node->name);
  return names;
}

}  // namespace

int MXSymbolCreateVariable(const char* name, SymbolHandle* out) {
  return guarded([&] {
    give_symbol(out, [&] { return Symbol::of(graph::make_variable(text_at(name, "name"))); });
  });
}

int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char** keys,
                               const char** vals, SymbolHandle* out) {
  return guarded([&] {
    SymbolHandle& result = deref(out, "out");
    SymbolSlot slot{{}, &operator_at(creator), pairs_at(keys, vals, num_param)};
    parse_params(*slot.atomic, graph::parameters_among(*slot.atomic, slot.attributes), 1);
    result = SymbolBox::make(std::move(slot));
  });
}

int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args, const char** keys,
                    SymbolHandle* args) {
  return guarded([&] {
    SymbolSlot& slot = SymbolBox::open(sym, "sym");
    graph::Arguments arguments;
    for (SymbolHandle arg : list_at(args, num_args, "args")) {
      if (keys != nullptr)
        arguments.keys.emplace_back(text_at(keys[arguments.values.size()], "a key"));
      arguments.values.push_back(symbol_at(arg, "an argument"));
    }
    if (slot.atomic != nullptr) {
      slot = {
          graph::compose(*slot.atomic, slot.attributes, name != nullptr ? name : "", arguments)};
      return;
    }
    const graph::Node* top = only_node(slot.symbol);
    if (top != nullptr && top->op == nullptr)
      fail<BadArgument>("a variable has no inputs to compose");
    slot.symbol = graph::compose(slot.symbol, arguments);
    if (top != nullptr && name != nullptr && *name != '\0') slot.symbol.heads[0].node->name = name;
  });
}

int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out) {
  return guarded([&] {
    Symbol group;
    for (SymbolHandle member : list_at(symbols, num_symbols, "symbols")) {
      for (const graph::Edge& head : symbol_at(member).heads) group.heads.push_back(head);
    }
    give_symbol(out, [&] { return group; });
  });
}

int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out) {
  return guarded([&] {
    SymbolHandle& result = deref(out, "out");
    const SymbolSlot& slot = SymbolBox::open(symbol, "symbol");
    result = SymbolBox::make({slot.symbol.substituted(), slot.atomic, slot.attributes});
  });
}

int MXSymbolFree(SymbolHandle symbol) {
  return guarded([&] { SymbolBox::free(symbol, "symbol"); });
}

int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out) {
  return guarded(
      [&] { give_symbol(out, [&] { return graph::symbol_from_json(text_at(json, "json")); }); });
}

int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out) {
  return guarded(
      [&] { give_symbol(out, [&] { return graph::load_symbol(text_at(fname, "fname")); }); });
}

int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json) {
  thread_local std::string text;
  return guarded([&] {
    text = graph::to_json(symbol_at(symbol));
    deref(out_json, "out_json") = text.c_str();
  });
}

int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname) {
  return guarded([&] { graph::save_symbol(symbol_at(symbol), text_at(fname, "fname")); });
}

int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success) {
  thread_local std::string kept;
  return guarded([&] {
    const graph::Node* node = only_node(symbol_at(symbol));
    give_text(node != nullptr ? &node->name : nullptr, kept, out, success);
  });
}

int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success) {
  thread_local std::string kept;
  return guarded([&] {
    const std::string_view name = text_at(key, "key");
    const graph::Node* node = only_node(symbol_at(symbol));
    give_text(node != nullptr ? node->attribute(name) : nullptr, kept, out, success);
  });
}

int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value) {
  return guarded([&] {
    graph::Node* node = only_node(symbol_at(symbol));
    if (node == nullptr) fail<BadArgument>("a group has no attributes");
    node->set_note(text_at(key, "key"), text_at(value, "value"));
  });
}

int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  thread_local StringList names;
  return guarded(
      [&] { names.give(input_names(symbol, Symbol::Inputs::arguments), out_size, out_str_array); });
}

int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size,
                                const char*** out_str_array) {
  thread_local StringList names;
  return guarded([&] {
    names.give(input_names(symbol, Symbol::Inputs::auxiliary_states), out_size, out_str_array);
  });
}

int NNSymbolListInputNames(SymbolHandle symbol, int option, uint32_t* out_size,
                           const char*** out_str_array) {
  thread_local StringList names;
  return guarded([&] {
    if (option < 0 || option > 2) fail<BadArgument>("option ", option, " is not 0, 1 or 2");
    names.give(input_names(symbol, static_cast<Symbol::Inputs>(option)), out_size, out_str_array);
  });
}

int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size, const char*** out_str_array) {
  thread_local StringList list;
  return guarded([&] {
    std::vector<std::string> names;
    for (const graph::Edge& head : symbol_at(symbol).heads) names.push_back(head.name());
    list.give(std::move(names), out_size, out_str_array);
  });
}

int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count) {
  return guarded([&] {
    deref(output_count, "output_count") = static_cast<uint32_t>(symbol_at(symbol).heads.size());
  });
}

int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out) {
  return guarded([&] {
    const std::vector<graph::Edge>& heads = symbol_at(symbol).heads;
    if (index >= heads.size())
      fail<BadArgument>("there is no output ", index, " among ", heads.size());
    give_symbol(out, [&] { return Symbol{{heads[index]}}; });
  });
}

int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out) {
  return guarded([&] { give_symbol(out, [&] { return symbol_at(symbol).internals(); }); });
}
