// The table that a run with several sides opens on: a row for each case and pass, and a column for
// each side and cache mode. `lineup` comes from reports/html_views.cc.

/** Each has `slots`, one for each lane, which may lack a `result`, a `pass` and a `comparison`. */
function lineupRowsOf(run, lineup) {
  return lineup.rows.map(({ brief, pass_name, slots: positions }) => {
    const slots = positions.map(([i, j]) => ({
      result: run.results[i],
      pass: run.results[i]?.[pass_name],
      comparison: run.comparisons[j],
    }));
    const known = slots.filter((slot) => slot.result);
    const results = known.map((slot) => slot.result);
    const { id, category, dtype, threads } = results[0];
    const outcome = known.map(({ pass }) => outcomeWord(pass));
    const words = [id, category, pass_name]
      .concat(known.flatMap(({ result, pass }) => [result.provider, pass.status, pass.impl]))
      .join(" ")
      .toLowerCase();
    const facets = { category, pass: pass_name, dtype, threads, outcome };
    return { result: results[0], results, brief, pass_name, slots, facets, words };
  });
}

const hasWeakCheck = (pass) =>
  pass?.status === "ok" && (pass.check === "off" || pass.check_kind === "sampled");

function ratioCell(c) {
  if (c?.ratio == null) return null;
  const tone = { improved: "good", regressed: "bad" }[c.verdict] ?? "text";
  return [
    h(`b.${tone}`, `${c.disturbed ? "! " : ""}${times(c.ratio)}`),
    c.ci && h("small", between(c.ci, (end) => end.toFixed(3))),
  ];
}

function lineupDetails(row, lanes) {
  const side = ({ pass }) => {
    if (!pass) return "missing";
    const parts = [
      pass.median_ns == null ? pass.status : duration(pass.median_ns),
      pass.impl,
      pass.check && `check ${pass.check}${pass.check_kind === "sampled" ? " on a sample" : ""}`,
      pass.of_ceiling != null && `${share(pass.of_ceiling)} of the ceiling (${boundOf(pass)})`,
      pass.compile_ns > 0 && `compiled in ${duration(pass.compile_ns)}`,
    ];
    return [parts.filter(Boolean).join(", "), pass.reason && h("pre", pass.reason)];
  };
  const notes = new Set(row.results.flatMap((result) => result.notes));
  return facts([
    ...caseFacts(row.result),
    ...[...notes].map((note) => ["note", note]),
    ...lanes.map((lane, i) => [lane.title, side(row.slots[i])]),
  ]);
}

function lineupTable(rows, lanes) {
  const { ifAny, ifVaried } = columnsFor(rows);
  const time = (pass) =>
    pass
      ? [hasWeakCheck(pass) && h("span.warn", "? "), outcomeOf(pass)]
      : badge("missing", "muted");
  const columnsOf = (lane, i) => [
    {
      title: lane.title,
      kind: "number.lane",
      value: (row) => row.slots[i].pass?.median_ns,
      show: (_, row) => time(row.slots[i].pass),
      help: "The median for one call",
    },
    ifAny({
      title: "Ratio",
      kind: "number",
      value: (row) => row.slots[i].comparison?.ratio,
      show: (_, row) => ratioCell(row.slots[i].comparison),
      help: `The time of ${lane.title} over that of ${lanes[0].provider}`,
    }),
  ];
  // A short page keeps the plots within reach.
  const table = new Table(
    [
      {
        title: nameTitle(rows.map((row) => row.result)),
        kind: "name",
        value: (row) => row.result.op,
      },
      ifAny({ title: "Case", kind: "long.code", value: (row) => spaced(row.brief) || null }),
      ifAny(caveatColumn((row) => row.results)),
      ifVaried({ title: "Dtype", value: (row) => row.result.dtype }),
      ifVaried({ title: "Device", value: (row) => row.result.ctx }),
      ifVaried({ title: "Threads", kind: "number", value: (row) => row.result.threads }),
      rows.some((row) => row.pass_name === "backward") && {
        title: "Pass",
        value: (row) => row.pass_name,
      },
      ...lanes.flatMap(columnsOf),
    ],
    (row) => lineupDetails(row, lanes),
    25,
  );
  table.element.classList.toggle("crowded", lanes.length > 4);
  return table;
}

function lineupLegend(rows, lanes) {
  const any = (test) => rows.some((row) => row.slots.some(test));
  const first = lanes[0].provider;
  const sentences = [
    any((slot) => slot.comparison?.ratio) &&
      `A ratio is a side's time over that of ${first}, with its 95% interval: above 1 is slower.`,
    any((slot) => slot.pass?.disturbed || slot.comparison?.disturbed) &&
      "! marks a figure taken while threads waited for a CPU.",
    any((slot) => hasWeakCheck(slot.pass)) && "? marks a pass whose check was off, or only sampled.",
  ];
  return h("p.muted", sentences.filter(Boolean).join(" "));
}
