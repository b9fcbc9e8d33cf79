#include "bench/verdict/tally.h"

#include <algorithm>
#include <map>

namespace opperf::bench {
namespace {

using reports::ProfileRow;

void add_to(std::optional<double>& sum, const std::optional<double>& amount) {
  if (amount) sum = sum.value_or(0) + *amount;
}

/// A row, with what its share of the ceiling is made from.
struct Sum {
  ProfileRow row;
  double least_ns = 0;   ///< at the ceiling
  double placed_ns = 0;  ///< the time of the passes that have one
  std::map<std::string, double> ns_by_bound;

  void add(const Sum& other) {
    row.calls += other.row.calls;
    add_to(row.forward_ns, other.row.forward_ns);
    add_to(row.backward_ns, other.row.backward_ns);
    add_to(row.recorded_ns, other.row.recorded_ns);
    row.peak_bytes = std::max(row.peak_bytes, other.row.peak_bytes);
    least_ns += other.least_ns;
    placed_ns += other.placed_ns;
    for (const auto& [bound, ns] : other.ns_by_bound) ns_by_bound[bound] += ns;
  }

  ProfileRow finished(double total_ns) const {
    ProfileRow done = row;
    if ((row.forward_ns || row.backward_ns) && total_ns > 0) done.share = row.total_ns() / total_ns;
    if (placed_ns <= 0) return done;
    done.of_ceiling = least_ns / placed_ns;
    done.bound =
        std::max_element(ns_by_bound.begin(), ns_by_bound.end(), [](const auto& a, const auto& b) {
          return a.second < b.second;
        })->first;
    return done;
  }
};

Sum sum_of(const ModelCall& call, const reports::CaseResult& result, const PassTimes* in_graph) {
  Sum sum{{.name = call.node, .op = result.op, .id = result.id, .calls = 1}};
  for (const bool backward : {false, true}) {
    if (backward && !call.has_backward) break;
    const reports::PassResult& pass = backward ? result.backward : result.forward;
    if (pass.reason && !sum.row.reason)
      sum.row.reason = cat(reports::name_of(pass.status), ": ", *pass.reason);
    // The time of a kernel that is wrong means nothing.
    if (reports::is_fault(pass.status) || reports::is_fault(result.forward.status)) continue;
    const std::optional<double> alone =
        pass.timing ? std::optional(pass.timing->median_ns) : std::nullopt;
    const std::optional<double> ns = in_graph != nullptr ? in_graph->at(backward ? 1 : 0) : alone;
    if (!ns) continue;
    (backward ? sum.row.backward_ns : sum.row.forward_ns) = ns;
    if (pass.memory)
      sum.row.peak_bytes = std::max(sum.row.peak_bytes.value_or(0), pass.memory->peak_bytes);
    if (!alone || !pass.of_ceiling || !pass.bound || (backward && call.skips_gradients)) continue;
    sum.least_ns += *pass.of_ceiling * *alone;
    sum.placed_ns += *ns;
    sum.ns_by_bound[*pass.bound] += *ns;
  }
  return sum;
}

std::vector<ProfileRow> costliest_first(const std::map<std::string, Sum>& sums, double total_ns) {
  std::vector<ProfileRow> rows;
  rows.reserve(sums.size());
  for (const auto& entry : sums) rows.push_back(entry.second.finished(total_ns));
  std::stable_sort(rows.begin(), rows.end(), [](const ProfileRow& a, const ProfileRow& b) {
    return std::tuple(a.total_ns(), a.recorded_ns, a.calls) >
           std::tuple(b.total_ns(), b.recorded_ns, b.calls);
  });
  return rows;
}

}  // namespace

reports::Profile tally(const Model& model, const std::vector<reports::CaseResult>& results,
                       const std::optional<GraphTimes>& graph) {
  std::map<std::string, const reports::CaseResult*> by_id;
  for (const reports::CaseResult& result : results) by_id[result.id] = &result;
  reports::Profile profile{.format = model.format,
                           .calls = std::ssize(model.calls),
                           .views = model.views,
                           .notes = model.notes};
  std::vector<Sum> nodes;
  std::map<std::string, Sum> unmapped;
  for (size_t i = 0; i < model.calls.size(); ++i) {
    const ModelCall& call = model.calls[i];
    const PassTimes* in_graph = graph ? &graph->calls.at(i) : nullptr;
    add_to(profile.recorded_ns, call.recorded_ns);
    std::optional<std::string> lack;
    for (const Case& chosen : call.cases) {
      nodes.push_back(sum_of(call, *by_id.at(chosen.id), in_graph));
      if (!nodes.back().row.forward_ns && !lack) lack = nodes.back().row.reason;
    }
    if (call.cases.empty()) lack = call.reason;
    if (call.cases.empty() && in_graph != nullptr) {
      nodes.push_back({{.name = call.node,
                        .op = call.source,
                        .calls = 1,
                        .forward_ns = in_graph->at(0),
                        .backward_ns = in_graph->at(1)}});
    }
    if (!lack) {
      ++profile.mapped_calls;
      continue;
    }
    unmapped.try_emplace(call.source, Sum{{.name = call.source, .reason = lack}})
        .first->second.add({{.calls = 1, .recorded_ns = call.recorded_ns}});
  }

  Sum total;
  std::map<std::string, Sum> operators;
  for (const Sum& node : nodes) {
    total.add(node);
    const std::string op = node.row.op.value_or("");
    operators.try_emplace(op, Sum{{.name = op, .op = op}}).first->second.add(node);
  }
  profile.forward_ns = total.row.forward_ns;
  profile.backward_ns = total.row.backward_ns;
  if (graph) {
    profile.whole_forward_ns = graph->whole[0];
    profile.whole_backward_ns = graph->whole[1];
    profile.peak_bytes = graph->peak_bytes;
    add_to(profile.between_ns, graph->between[0]);
    add_to(profile.between_ns, graph->between[1]);
    if (!graph->is_finite)
      profile.notes.emplace_back(
          "the generated weights make an output NaN, on which some kernels take another time");
  }
  for (const Sum& node : nodes) profile.nodes.push_back(node.finished(total.row.total_ns()));
  profile.operators = costliest_first(operators, total.row.total_ns());
  profile.unmapped = costliest_first(unmapped, 0);
  return profile;
}

}  // namespace opperf::bench
