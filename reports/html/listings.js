// The columns of the two tables, and what a row unfolds to. A column that says nothing is left out.

const spaced = (args) => args.replace(/,(?=\w+=)/g, " ");
const argumentsOf = (id) => spaced(id.slice(id.indexOf("(") + 1, id.lastIndexOf(")")));
const positive = (value) => (value > 0 ? value : null);

/** As from MXNet's native profiler. */
const hasOnlyMean = (pass) =>
  !pass.samples && pass.median_ns != null && pass.median_ns === pass.mean_ns;

function columnsFor(rows) {
  return {
    ifAny: (column) => rows.some((row) => column.value(row) != null) && column,
    ifVaried: (column) => varies(rows, column.value) && column,
  };
}

/** An element whose left edge and width are shares of its parent's width. */
function placed(selector, from, to) {
  const element = h(selector);
  element.style.left = `${100 * from}%`;
  if (to != null) element.style.width = `${100 * (to - from)}%`;
  return element;
}

function ceilingBar(part, { pass }) {
  if (part == null) return null;
  const fill = placed(pass.above_ceiling ? "i.warn" : "i", 0, Math.min(part, 1));
  const title = pass.above_ceiling ? "Above the measured ceiling" : "";
  return [
    h("span.bar", { title }, fill),
    h(pass.above_ceiling ? "span.share.warn" : "span.share", { title }, share(part)),
  ];
}

function spreadOf({ median_ns: median, ci_ns: ci }) {
  return ci && median ? Math.max(median - ci[0], ci[1] - median) / median : null;
}

const caseFacts = (result) => [
  ["id", h("code", result.id)],
  ["problem", result.problem],
  ["shrunk from", result.shrunk_from],
  ["degenerate", result.degenerate && "its output hardly depends on its inputs"],
];

/** Marks for a case of which any of these results has a caveat. */
const caveatColumn = (resultsOf) => ({
  title: "Caveat",
  value: (row) =>
    [
      resultsOf(row).some((result) => result.shrunk_from != null) && "shrunk",
      resultsOf(row).some((result) => result.degenerate) && "degenerate",
    ]
      .filter(Boolean)
      .join(" ") || null,
  show: (words) => words?.split(" ").map((word) => badge(word, "warn")),
});

function nameTitle(results) {
  if (!results.some((result) => result.problem)) return "Operator";
  return results.every((result) => result.problem) ? "Problem" : "Name";
}

/** The median, or the status in its place. */
function outcomeOf(pass) {
  if (pass.median_ns == null) return badge(pass.status);
  const text = duration(pass.median_ns);
  return pass.disturbed
    ? h("span.warn", { title: "Disturbed: threads waited for a CPU" }, `! ${text}`)
    : text;
}

function passDetails({ result, pass, whose }) {
  const tensors = (named) =>
    Object.entries(named)
      .map(([name, { shape, dtype, storage }]) =>
        [name, shape.join("x"), dtype, storage].filter(Boolean).join(" "),
      )
      .join(", ");
  const known = (entries, text) =>
    entries
      .filter(([, value]) => value > 0)
      .map(([name, value]) => `${name} ${text(value)}`)
      .join(", ");
  const memory = pass.memory ?? {};
  return facts([
    ...caseFacts(result),
    [pass.status, pass.reason && h("pre", pass.reason)],
    [
      "ran on",
      [
        whose,
        result.ctx,
        result.threads && counted(result.threads, "thread"),
        `${result.cache} caches`,
      ]
        .filter(Boolean)
        .join(", "),
    ],
    ["inputs", tensors(result.inputs)],
    ["outputs", tensors(result.outputs)],
    [
      "times",
      known(
        [
          ["min", pass.min_ns],
          ["median", hasOnlyMean(pass) ? null : pass.median_ns],
          ["mean", pass.mean_ns],
          ["p90", pass.p90_ns],
          ["p99", pass.p99_ns],
          ["first call", pass.first_call_ns],
          ["compiling", pass.compile_ns],
          ["tuning", pass.gpu?.tuning_ns || null],
          ["launch", pass.gpu?.launch_ns],
        ],
        duration,
      ),
    ],
    ["GPU timer", pass.gpu?.timer],
    ["throttled by", pass.gpu?.throttled_by?.join(", ")],
    ["median within", between(pass.ci_ns, (ns) => duration(ns))],
    [
      "samples",
      pass.samples > 0 &&
        count(pass.samples) +
          (pass.calls_per_sample ? ` of ${counted(pass.calls_per_sample, "call")}` : ""),
    ],
    [
      "work",
      pass.bytes != null &&
        size(pass.bytes) + (pass.flops == null ? "" : `, ${count(pass.flops)} FLOP`),
    ],
    [
      "memory",
      known(
        [
          ["inputs", memory.input_bytes],
          ["outputs", memory.output_bytes],
          ["workspace", memory.workspace_bytes],
        ],
        size,
      ),
    ],
    ["check", [pass.check, pass.check_kind].filter(Boolean).join(", ")],
    ["error", pass.error_eps != null && `${threeDigits(pass.error_eps)} times epsilon`],
    ...Object.entries(pass.conventions ?? {}).map(([on, example]) => [`differs on ${on}`, example]),
    ["implementation", pass.impl],
    ["measures", result.overhead && "the cost of a call: the case is tiny on purpose"],
  ]);
}

function resultsTable(rows) {
  const { ifAny, ifVaried } = columnsFor(rows);
  const number = (title, value, show, help) => ifAny({ title, kind: "number", value, show, help });
  const isTimed = rows.some((row) => row.pass.median_ns != null);
  return new Table(
    [
      {
        title: nameTitle(rows.map((row) => row.result)),
        kind: "name.long",
        value: (row) => row.result.op,
      },
      {
        title: "Case",
        kind: "long.code",
        value: (row) => (row.case ??= argumentsOf(row.result.id)),
      },
      ifAny(caveatColumn((row) => [row.result])),
      { title: "Pass", value: (row) => row.pass_name },
      ifVaried({ title: "Provider", kind: "long.brief", value: (row) => row.whose }),
      ifVaried({ title: "Dtype", value: (row) => row.result.dtype }),
      ifVaried({ title: "Device", value: (row) => row.result.ctx }),
      ifVaried({ title: "Threads", kind: "number", value: (row) => row.result.threads }),
      ifVaried({ title: "Cache", value: (row) => row.result.cache }),
      isTimed
        ? number(
            "Time",
            (row) => row.pass.median_ns,
            (_, row) => outcomeOf(row.pass),
            rows.some((row) => hasOnlyMean(row.pass))
              ? "The mean for one call"
              : "The median for one call",
          )
        : { title: "Status", value: (row) => row.pass.status, show: (status) => badge(status) },
      number("±", (row) => spreadOf(row.pass), share, "The larger side of the median's interval"),
      number("GB/s", (row) => row.gbs, threeDigits),
      number("GFLOP/s", (row) => row.gflops, threeDigits),
      number(
        "Of ceiling",
        (row) => row.pass.of_ceiling,
        ceilingBar,
        "The share of the best rate that this machine reached",
      ),
      ifAny({ title: "Bound by", value: (row) => boundOf(row.pass) }),
      number(
        "Memory",
        (row) => row.pass.memory?.peak_bytes,
        (bytes) => size(bytes),
        "The peak",
      ),
      ifAny({
        title: "Check",
        value: (row) => row.pass.check,
        show: (check) => (check === "failed" ? badge(check) : check),
      }),
      ifAny({
        title: "Implementation",
        kind: "long.brief",
        value: (row) => row.pass.impl ?? row.pass.reason,
      }),
    ],
    passDetails,
  );
}

function comparisonDetails(c) {
  const side = ({ provider, status, median_ns: median, impl, check }) =>
    [provider, median == null ? (status ?? "no such case") : duration(median), impl]
      .concat(check && `check ${check}`)
      .filter(Boolean)
      .join(", ");
  return facts([
    ...caseFacts(c.result ?? c),
    ["reason", c.reason && h("pre", c.reason)],
    ["objection", c.objection],
    ["waived", c.waiver],
    ["baseline", side(c.baseline)],
    ["candidate", side(c.candidate)],
    ["ratio", c.ratio != null && `${times(c.ratio)} (${between(c.ci, times) || "no interval"})`],
    ["threshold", c.threshold_percent != null && `${plain(c.threshold_percent)}%`],
    ["noise could hide", c.detectable_percent != null && `${threeDigits(c.detectable_percent)}%`],
    ["process pairs", c.pairs],
    ["disturbed", c.disturbed && "threads waited for a CPU"],
    ["reproduce", c.reproduce && h("code", c.reproduce)],
    ["explain", c.explain && h("code", c.explain)],
  ]);
}

function comparisonsTable(rows, isJudged) {
  const { ifAny, ifVaried } = columnsFor(rows);
  // One logarithmic scale for all rows, with no change in the middle.
  const reach =
    1.15 * rows.reduce((most, c) => Math.max(most, Math.abs(Math.log(c.ratio || 1))), 0.1);
  const at = (ratio) => Math.min(1, Math.max(0, 0.5 + Math.log(ratio) / (2 * reach)));
  const whisker = (ratio, c) =>
    ratio &&
    h(
      `span.whisker.${toneOf(c.standing)}`,
      c.ci && placed("i", at(c.ci[0]), at(c.ci[1] ?? Infinity)),
      placed("b", at(ratio)),
    );
  const side = (title, key) => ({
    title,
    kind: "number",
    value: (c) => c[key].median_ns,
    show: (median, c) => (median == null ? badge(c[key].status ?? "absent") : duration(median)),
  });
  return new Table(
    [
      { title: "Operator", kind: "name", value: (c) => c.op },
      { title: "Case", kind: "long.code", value: (c) => argumentsOf(c.id) },
      ifAny(caveatColumn((c) => (c.result ? [c.result] : []))),
      { title: "Pass", value: (c) => c.pass },
      ifVaried({ title: "Provider", kind: "long.brief", value: (c) => c.candidate.provider }),
      ifVaried({ title: "Dtype", value: (c) => c.facets.dtype }),
      ifVaried({ title: "Threads", kind: "number", value: (c) => c.threads }),
      ifVaried({ title: "Cache", value: (c) => c.cache }),
      isJudged && { title: "Verdict", value: (c) => c.standing, show: (word) => badge(word) },
      side("Baseline", "baseline"),
      side("Candidate", "candidate"),
      {
        title: "Ratio",
        kind: "number",
        value: (c) => c.ratio,
        show: times,
        help: "The candidate's time over the baseline's",
      },
      { title: "faster · slower", kind: "number.centred", value: (c) => c.ratio, show: whisker },
      ifAny({
        title: "Interval",
        kind: "number",
        value: (c) => c.ci && (c.ci[1] ?? Infinity) / c.ci[0],
        show: (_, c) => between(c.ci, (end) => end.toFixed(3)),
      }),
      ifAny({
        title: "Implementation or reason",
        kind: "long",
        value: (c) => c.waiver ?? c.objection ?? c.reason ?? (implementationsOf(c) || null),
      }),
    ],
    comparisonDetails,
  );
}
