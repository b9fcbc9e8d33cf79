// The head of the page: where the run was made, and what it comes to.

/** What became of a comparison, the worst first. */
const standings = [
  "failed",
  "missing",
  "regressed",
  "uncompared",
  "inconclusive",
  "waived",
  "improved",
  "new",
  "unchanged",
  "not run",
];

function standingOf(c) {
  if (c.waiver) return "waived";
  if (c.objection || (isFault(c.candidate.status) && c.ratio == null)) return "failed";
  return c.verdict === "missing" && c.baseline.status !== "ok" ? "not run" : c.verdict;
}

const pairsText = (map) =>
  Object.entries(map)
    .map(([key, value]) => `${key} ${value}`)
    .join(", ");
const machineOf = ({ environment }) => environment.gpu ?? environment.cpu;

function environmentOf(run, views) {
  const { environment: e } = run;
  const side = (s) => [
    s.role ?? "provider",
    [s.provider, s.source, s.environment && machineOf(s)]
      .concat(pairsText(s.libraries), pairsText(s.variables))
      .filter(Boolean)
      .join("; "),
  ];
  const shard = (s) => [
    `shard ${s.index}/${s.count}`,
    [s.host, s.environment && machineOf(s), counted(s.cases.length, "case")]
      .filter(Boolean)
      .join("; "),
  ];
  return h(
    "details",
    h("summary", "Environment and settings"),
    facts([
      [
        "CPU",
        [e.cpu, e.cpus && counted(e.cpus, "CPU"), size(e.memory_bytes)].filter(Boolean).join(", "),
      ],
      ["GPU", e.gpu],
      ["system", [e.os, e.compiler].filter(Boolean).join(", ")],
      ["libraries", pairsText(e.libraries)],
      ["variables", pairsText(e.variables)],
      ["settings", pairsText(run.settings)],
      ["commit", run.commit],
      ...(views.sides.length ? [] : run.sides.map(side)),
      ...(run.shard ? [run.shard] : (run.shards ?? [])).map(shard),
    ]),
  );
}

function sidesOf({ sides }) {
  const lines = (side) => side.lines.map((line) => h("div", line));
  return (
    sides.length > 0 &&
    h(
      "details",
      { id: "sides" },
      h("summary", "The sides, and how they differ"),
      facts(sides.map((side) => [side.label, lines(side)])),
    )
  );
}

function scoresOf({ scores }) {
  if (!scores) return null;
  const line = (tag, cells) =>
    h(
      "tr",
      cells.map((cell, i) => h(scores.columns[i].numeric ? `${tag}.number` : tag, cell)),
    );
  const titles = scores.columns.map((column) => column.title);
  const body = scores.rows.map((cells) => line("td", cells));
  return h(
    "div.card",
    { id: "scores" },
    h("table", h("thead", line("th", titles)), h("tbody", body)),
    h("p.muted", scores.legend.join(" ")),
  );
}

/** Notes and reasons. Many are folded away. */
function remarksOf({ remarks }) {
  const lines = remarks.map((line) => h("li", line));
  return (
    lines.length > 0 &&
    h(
      "details",
      { id: "remarks", open: lines.length <= 8 },
      h("summary", counted(lines.length, "remark")),
      h("ul", lines),
    )
  );
}

function noticesOf(run, views) {
  const notice = (tone, title, lines) =>
    h(
      `div.notice.${tone}`,
      title && h("b", title),
      lines.map((line) => h("div", line)),
    );
  const differences = run.differences.map((line) => `The sides differ in ${line}`);
  const { decision, pending } = run;
  const sides = run.sides.map((side) => side.provider).join(" → ");
  // Without verdicts, as across machines, exit 0 is no good news.
  const isOpen = run.comparisons.every(
    (c) => c.verdict !== "unchanged" && c.verdict !== "improved",
  );
  const tone = { 0: isOpen ? "warn" : "good", 4: "warn" }[decision?.exit_code] ?? "bad";
  return [
    decision &&
      notice(tone, `${decision.summary} (exit ${decision.exit_code})`, [
        sides,
        ...differences,
        ...decision.warnings,
      ]),
    !run.complete &&
      notice(
        "warn",
        "The run is not complete",
        pending.length ? [`${counted(pending.length, "case")} still to run`] : [],
      ),
    run.totals?.length > 0 &&
      !run.profile &&
      notice(
        "muted",
        "The model's time",
        run.totals.flatMap((total) => total.summary),
      ),
    views.caveats.length > 0 && notice("warn", null, views.caveats),
  ];
}

function tilesOf({ run, isLinedUp, colours }, rows, comparisons) {
  const tile = (figure, text, tone = "text") =>
    h("div.card.tile", h(`b.${tone}`, figure), h("span", text));
  const tally = (items, test, text, tone, always) => {
    const n = items.filter(test).length;
    return (n > 0 || always) && tile(count(n), text, n > 0 ? tone : "text");
  };
  const ratios = groupBy(
    comparisons.filter((c) => c.ratio > 0),
    (c) => c.lane ?? c.candidate.provider,
  );
  const means = inLaneOrder(ratios, colours).map(([provider, group]) => {
    const mean = Math.exp(group.reduce((sum, c) => sum + Math.log(c.ratio), 0) / group.length);
    return tile(
      times(mean),
      run.decision
        ? "geometric mean ratio"
        : `${provider} over ${group[0].baseline.provider}, geometric mean`,
    );
  });
  if (run.decision) {
    const toneFor = (word) => (toneOf(word) === "muted" ? "text" : toneOf(word));
    return [
      standings.map((word) =>
        tally(comparisons, (c) => c.standing === word, word, toneFor(word), word === "regressed"),
      ),
      means,
    ];
  }
  const shares = rows
    .map((row) => row.pass.of_ceiling)
    .filter((part) => part != null)
    .sort((a, b) => a - b);
  const middle = (shares[(shares.length - 1) >> 1] + shares[shares.length >> 1]) / 2;
  const operators = distinct(run.results, (result) => result.op).length;
  const cases = isLinedUp ? distinct(run.results, (result) => result.id).length : run.results.length;
  const kind = nameTitle(run.results) === "Problem" ? "problem" : "operator";
  return [
    tile(count(cases), `${cases === 1 ? "case" : "cases"} of ${counted(operators, kind)}`),
    tile(
      count(rows.filter((row) => row.pass.check === "passed").length),
      `of ${counted(rows.length, "pass", "passes")} checked and right`,
    ),
    tally(rows, (row) => isFault(row.pass.status), "failed", "bad", true),
    tally(
      rows,
      (row) => ["unsupported", "skipped"].includes(row.pass.status),
      "unsupported or skipped",
    ),
    tally(rows, (row) => row.pass.disturbed, "disturbed by other processes", "warn"),
    !isLinedUp && shares.length > 0 && tile(share(middle), "of the ceiling, at the median"),
    means,
  ];
}
