#include "bench/problem/known_part.h"

#include <set>

#include "runtime/registry.h"

namespace opperf::bench {
namespace {

size_t source_of(const Json& edge) { return edge.at(0).get<size_t>(); }

/// For each node, why it cannot run, or nothing.
std::vector<std::string> reasons_for(const Json& nodes) {
  std::vector<std::string> reasons(nodes.size());
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> open;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Json& edge : nodes.at(i).at("inputs")) readers.at(source_of(edge)).push_back(i);
    const std::string op = nodes[i].at("op");
    if (op == "Custom") {
      reasons[i] = "its code is not in the file";
    } else if (op != "null" && Registry::global().find(op) == nullptr) {
      reasons[i] = "we have no such operator" + did_you_mean(op, Registry::global().names());
    }
    if (!reasons[i].empty()) open.push_back(i);
  }
  for (size_t next = 0; next < open.size(); ++next) {
    for (const size_t reader : readers[open[next]]) {
      if (!reasons[reader].empty()) continue;
      reasons[reader] = "its shapes follow from an operator that we lack";
      open.push_back(reader);
    }
  }
  return reasons;
}

std::vector<ModelCall> cut(Json& file, ParamStrings& inputs) {
  Json& nodes = file.at("nodes");
  const std::vector<std::string> reasons = reasons_for(nodes);
  std::vector<ModelCall> calls;
  std::set<Json> heads;
  std::set<std::string> unread;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (reasons[i].empty()) continue;
    calls.push_back({.node = nodes[i].at("name"),
                     .source = nodes[i].at("op"),
                     .reason = reasons[i],
                     .has_backward = false,
                     .may_have_backward = false});
    for (const Json& edge : nodes[i]["inputs"]) {
      const Json& source = nodes[source_of(edge)];
      if (source["op"] == "null") unread.insert(source.at("name").get<std::string>());
      if (source["op"] != "null" && reasons[source_of(edge)].empty()) heads.insert(edge);
    }
  }
  if (calls.empty()) return calls;
  for (const Json& edge : file.at("heads")) {
    if (reasons.at(source_of(edge)).empty()) heads.insert(edge);
  }
  if (heads.empty())
    fail("none of its calls could be mapped; ", calls[0].source, ": ", calls[0].reason);
  file["heads"] = heads;
  for (size_t i = 0; i < nodes.size(); ++i) {
    // A variable that no output reaches keeps the numbers of the other nodes.
    if (!reasons[i].empty())
      nodes[i] = {{"op", "null"}, {"name", nodes[i]["name"]}, {"inputs", Json::array()}};
    for (const Json& edge : nodes[i]["inputs"])
      unread.erase(nodes[source_of(edge)].value("name", ""));
  }
  std::erase_if(inputs, [&](const auto& given) { return unread.contains(given.first); });
  return calls;
}

}  // namespace

std::vector<ModelCall> cut_unknown_operators(Json& file, ParamStrings& inputs) {
  Json rest = file;
  try {
    std::vector<ModelCall> calls = cut(rest, inputs);
    file = std::move(rest);
    return calls;
  } catch (const Json::exception&) {
    return {};
  } catch (const std::out_of_range&) {
    return {};
  }
}

}  // namespace opperf::bench
