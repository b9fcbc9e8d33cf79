// Where a model's time goes: its totals, and a table each for operators, nodes and what is not mapped.

function profileTable(rows, title, whole) {
  const { ifAny } = columnsFor(rows);
  const number = (name, value, show, help) => ifAny({ title: name, kind: "number", value, show, help });
  const bar = (part) => part != null && [h("span.bar", placed("i", 0, Math.min(part, 1))), h("span.share", share(part))];
  const table = new Table([
    { title, kind: "long.brief", value: (row) => row.name },
    ifAny({ title: "Case", kind: "long.code", value: (row) => row.id }),
    rows.some((row) => row.calls > 1) && number("Calls", (row) => row.calls, (calls) => count(calls)),
    number("Share", (row) => row.share, bar, "Of all nodes' time, forward and backward"),
    number("Of recorded time", (row) => (row.recorded_ns == null ? null : row.recorded_ns / whole.recorded_ns), bar),
    number("Forward", (row) => row.forward_ns, (ns) => ns != null && duration(ns)),
    number("Backward", (row) => row.backward_ns, (ns) => ns != null && duration(ns)),
    number("Recorded", (row) => row.recorded_ns, (ns) => ns != null && duration(ns), "The time in the trace"),
    number("Of ceiling", (row) => row.of_ceiling, bar, "The share of the best rate that this machine reached"),
    ifAny({ title: "Bound by", value: (row) => row.bound }),
    number("Gain at ceiling", (row) => row.ceiling_gain, bar, "The share of all nodes' time that would go"),
    ifAny({ title: "Fastest", value: (row) => row.fastest }),
    number("Gain on it", (row) => row.fastest_gain, bar, "The share of all nodes' time that would go"),
    number("Memory", (row) => row.peak_bytes, (bytes) => bytes != null && size(bytes), "The peak of one call"),
    ifAny({ title: "Reason", kind: "long.brief", value: (row) => row.reason }),
  ], (row) => facts([["name", row.name], ["id", row.id && h("code", row.id)], ["reason", row.reason]]));
  table.show(rows);
  return table.element;
}

function profileOf(profile) {
  const tile = (value, show, text) => value != null && h("div.card.tile", h("b", show(value)), h("span", text));
  const costliestFirst = [...profile.nodes].sort((a, b) => (b.share ?? 0) - (a.share ?? 0));
  return [
    profile.findings?.length > 0 && h("div.notice", profile.findings.map((line) => h("div", line))),
    profile.notes.length > 0 && h("div.notice.muted", profile.notes.map((line) => h("div", line))),
    h("div.tiles",
      tile(profile.mapped_calls / profile.calls, share, `of ${counted(profile.calls, "call")} mapped`),
      tile(profile.forward_ns, duration, "forward, over the nodes"),
      tile(profile.backward_ns, duration, "backward, over the nodes"),
      tile(profile.recorded_ns, duration, "recorded in the trace"),
      tile(profile.whole_forward_ns && profile.whole_forward_ns + (profile.whole_backward_ns ?? 0), duration, "for the whole graph"),
      tile(profile.peak_bytes, size, "at the peak")),
    profileTable(profile.operators, "Operator", profile),
    profile.unmapped.length > 0 && profileTable(profile.unmapped, "Not mapped", profile),
    profileTable(costliestFirst, "Node", profile),
  ];
}
