#include "bench/verdict/tally.h"

#include <algorithm>
#include <map>

#include "bench/verdict/name_pattern.h"
#include "reports/findings.h"

namespace opperf::bench {
namespace {

using reports::CaseResult;
using reports::PassResult;
using reports::ProfileRow;

void add_to(std::optional<double>& sum, const std::optional<double>& amount) {
  if (amount) sum = sum.value_or(0) + *amount;
}

std::optional<std::string> key_of_largest(const std::map<std::string, double>& amounts) {
  if (amounts.empty()) return std::nullopt;
  return std::ranges::max_element(amounts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

/// A row, with what its shares are made from.
struct Sum {
  ProfileRow row;
  double least_ns = 0;   ///< at the ceiling
  double placed_ns = 0;  ///< the time of the passes that have one
  std::map<std::string, double> ns_by_bound;
  std::map<std::string, double> saved_ns_by_side;  ///< each case counts for its fastest side

  void add(const Sum& other) {
    row.calls += other.row.calls;
    add_to(row.forward_ns, other.row.forward_ns);
    add_to(row.backward_ns, other.row.backward_ns);
    add_to(row.recorded_ns, other.row.recorded_ns);
    row.peak_bytes = std::max(row.peak_bytes, other.row.peak_bytes);
    least_ns += other.least_ns;
    placed_ns += other.placed_ns;
    for (const auto& [bound, ns] : other.ns_by_bound) ns_by_bound[bound] += ns;
    for (const auto& [side, ns] : other.saved_ns_by_side) saved_ns_by_side[side] += ns;
  }

  ProfileRow finished(double total_ns) const {
    ProfileRow done = row;
    if ((!row.forward_ns && !row.backward_ns) || total_ns <= 0) return done;
    done.share = row.total_ns() / total_ns;
    done.fastest = key_of_largest(saved_ns_by_side);
    for (const auto& entry : saved_ns_by_side) add_to(done.fastest_gain, entry.second / total_ns);
    if (placed_ns <= 0) return done;
    done.of_ceiling = least_ns / placed_ns;
    done.ceiling_gain = std::max(0.0, placed_ns - least_ns) / total_ns;
    done.bound = key_of_largest(ns_by_bound);
    return done;
  }
};

/// The time of the passes that the row has, if the side has them all.
std::optional<double> time_like(const ProfileRow& row, const CaseResult& result) {
  double ns = 0;
  for (const auto& [wanted, pass] :
       {std::pair(row.forward_ns, &result.forward), {row.backward_ns, &result.backward}}) {
    if (wanted && !pass->timing) return std::nullopt;
    if (wanted) ns += pass->timing->median_ns;
  }
  return ns > 0 ? std::optional(ns) : std::nullopt;
}

/// `results` are the case's on each side, of which the first gives the times.
Sum sum_of(const ModelCall& call, const std::vector<const CaseResult*>& results,
           const PassTimes* in_graph) {
  const CaseResult& result = *results[0];
  const auto count = static_cast<double>(call.count);
  Sum sum{{.name = call.node, .op = result.op, .id = result.id, .calls = call.count}};
  for (const bool backward : {false, true}) {
    const PassResult& pass = backward ? result.backward : result.forward;
    if ((backward && !call.has_backward) || pass.status == reports::Status::not_asked) continue;
    if (pass.reason && !sum.row.reason)
      sum.row.reason = cat(reports::name_of(pass.status), ": ", *pass.reason);
    // The time of a kernel that is wrong means nothing.
    if (reports::is_fault(pass.status) || reports::is_fault(result.forward.status)) continue;
    const std::optional<double> alone =
        pass.timing ? std::optional(count * pass.timing->median_ns) : std::nullopt;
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
  const std::optional<double> own_ns = time_like(sum.row, result);
  for (double best_ns = own_ns.value_or(0); const CaseResult* other : results) {
    const std::optional<double> ns = time_like(sum.row, *other);
    if (!own_ns || !ns || *ns >= best_ns) continue;
    best_ns = *ns;
    sum.saved_ns_by_side = {{other->provider, sum.row.total_ns() * (1 - *ns / *own_ns)}};
  }
  return sum;
}

/// Shares the recorded time of a call among its cases, as their own times go.
void share_out(std::optional<double> recorded_ns, std::span<Sum> parts) {
  double total_ns = 0;
  for (const Sum& part : parts) total_ns += part.row.total_ns();
  if (!recorded_ns || total_ns <= 0) return;
  for (Sum& part : parts) part.row.recorded_ns = *recorded_ns * part.row.total_ns() / total_ns;
}

/// One row for the nodes of each case, in the order of their first calls.
std::vector<Sum> by_case(const std::vector<Sum>& nodes) {
  std::vector<Sum> rows;
  std::vector<NamePattern> names;
  std::map<std::optional<std::string>, size_t> positions;
  for (const Sum& node : nodes) {
    const auto [position, is_new] = positions.try_emplace(node.row.id, rows.size());
    if (is_new) {
      rows.push_back(node);
      names.emplace_back();
    } else {
      rows[position->second].add(node);
    }
    names[position->second].add(node.row.name);
  }
  for (size_t i = 0; i < rows.size(); ++i) rows[i].row.name = names[i].text();
  return rows;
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

void add_whole_graph(const GraphTimes& graph, reports::Profile& profile) {
  profile.whole_forward_ns = graph.whole[0];
  profile.whole_backward_ns = graph.whole[1];
  profile.peak_bytes = graph.peak_bytes;
  add_to(profile.between_ns, graph.between[0]);
  add_to(profile.between_ns, graph.between[1]);
  if (!graph.is_finite)
    profile.notes.emplace_back(
        "the generated weights make an output NaN, on which some kernels take another time");
}

}  // namespace

reports::Profile tally(const Model& model, const reports::Run& run,
                       const std::optional<GraphTimes>& graph) {
  std::map<std::string, std::vector<const CaseResult*>> by_id;
  for (const reports::Side& side : run.sides) {
    for (const CaseResult& result : run.results) {
      if (result.provider == side.provider) by_id[result.id].push_back(&result);
    }
  }
  const bool has_forward = !run.settings.contains("pass") || run.settings.at("pass") != "backward";
  reports::Profile profile{.format = model.format,
                           .views = model.views,
                           .provider = run.sides.at(0).provider,
                           .notes = model.notes};
  std::vector<Sum> nodes;
  std::map<std::string, Sum> unmapped;
  for (size_t i = 0; i < model.calls.size(); ++i) {
    const ModelCall& call = model.calls[i];
    const PassTimes* in_graph = graph ? &graph->calls.at(i) : nullptr;
    std::optional<double> recorded_ns = has_forward ? call.recorded_ns : std::nullopt;
    if (call.has_backward) add_to(recorded_ns, call.recorded_backward_ns);
    add_to(profile.recorded_ns, recorded_ns);
    profile.calls += call.count;
    std::optional<std::string> lack;
    for (const Case& chosen : call.cases) {
      const ProfileRow& row = nodes.emplace_back(sum_of(call, by_id.at(chosen.id), in_graph)).row;
      if (row.total_ns() == 0 && !lack) lack = row.reason;
    }
    if (call.cases.empty()) lack = call.reason;
    if (!lack) {
      share_out(recorded_ns, std::span(nodes).last(call.cases.size()));
      profile.mapped_calls += call.count;
      continue;
    }
    if (call.cases.empty() && in_graph != nullptr && in_graph->at(0)) {
      nodes.push_back({{.name = call.node,
                        .op = call.source,
                        .calls = 1,
                        .forward_ns = has_forward ? in_graph->at(0) : std::nullopt,
                        .backward_ns = in_graph->at(1)}});
    }
    unmapped.try_emplace(call.source, Sum{{.name = call.source, .reason = lack}})
        .first->second.add({{.calls = call.count, .recorded_ns = recorded_ns}});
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
  if (graph) add_whole_graph(*graph, profile);
  for (const Sum& node : graph ? nodes : by_case(nodes))
    profile.nodes.push_back(node.finished(total.row.total_ns()));
  profile.operators = costliest_first(operators, total.row.total_ns());
  profile.unmapped = costliest_first(unmapped, 0);
  profile.findings = reports::findings_of(run, profile);
  return profile;
}

}  // namespace opperf::bench
