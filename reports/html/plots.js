// The plots. Each takes the rows that pass the filters, and gives a card, or null if it has no point.
// `page` has `run`, `history`, `isLinedUp`, `groupOf(row)` and `colours` for the legend, and `search(text)`.

const paletteSize = 10;
const paletteColour = (i) => (i < paletteSize ? `c${i}` : "muted");
const timeAxis = { log: true, text: (ns) => duration(ns, plain) };
const bytesAxis = { log: true, binary: true, text: (bytes) => size(bytes, plain) };
const rateAxis = (title) => ({ title, log: true, text: plain });

/** The entries of a map from lanes' titles, in the order of their colours. */
function inLaneOrder(map, colours) {
  const titles = [...colours.keys()];
  return [...map].sort(([a], [b]) => titles.indexOf(a) - titles.indexOf(b));
}

const card = (title, note, ...content) =>
  h("figure.card", h("figcaption", h("b", { title }, title), note && h("span", note)), content);

function legend(entries, points) {
  const key = ([text, colour, hollow]) => {
    const dot = h(hollow ? "i.hollow" : "i");
    dot.style.color = `var(--${colour})`;
    return h("span", dot, text);
  };
  const hollow = points.some((point) => point.hollow) ? [["backward", "muted", true]] : [];
  return h("div.legend", [...entries, ...hollow].map(key));
}

function legendOfRows(page, rows, points) {
  const names = new Map(
    rows.map((row) => [page.colours.get(page.groupOf(row)), page.groupOf(row)]),
  );
  if (names.has("muted")) names.set("muted", "others");
  return legend(
    [...names].sort().map(([colour, name]) => [name, colour]),
    points,
  );
}

function pointOf(page, row, x, y) {
  const { result, pass } = row;
  const tip = () => [
    result.id,
    `${row.pass_name}, ${row.whose}${pass.impl ? `, ${pass.impl}` : ""}`,
    [
      duration(pass.median_ns),
      row.gbs && `${threeDigits(row.gbs)} GB/s`,
      row.gflops && `${threeDigits(row.gflops)} GFLOP/s`,
    ]
      .filter(Boolean)
      .join(" · "),
    pass.of_ceiling != null && `${share(pass.of_ceiling)} of the ceiling (${boundOf(pass)})`,
    pass.disturbed && "disturbed by another process",
  ];
  const hollow = row.pass_name === "backward";
  return {
    x,
    y,
    colour: page.colours.get(page.groupOf(row)),
    hollow,
    label: result.op,
    tip,
    pick: () => page.search(result.id),
  };
}

const boundOf = (pass) => (pass.bound === "memory" ? (pass.ceiling ?? pass.bound) : pass.bound);

/** Ceilings hold for one device and thread count, so only the rows of one go under them. */
function underOneRoof(page, rows) {
  const placeOf = ({ ctx, threads }) => `${ctx}, ${counted(threads, "thread")}`;
  const groups = groupBy(rows, (row) => placeOf(row.result));
  const roofs = page.run.ceilings.filter((roof) => groups.has(placeOf(roof)));
  if (!roofs.length) return { rows, note: "No ceilings are stored for these cases" };
  const roof = roofs.reduce((a, b) => (b.threads > a.threads ? b : a));
  const others = groups.size > 1 ? "; filter for the others" : "";
  return {
    rows: groups.get(placeOf(roof)),
    roof,
    note: `Measured ceilings for ${placeOf(roof)}${others}`,
  };
}

const levelText = (level) => `${level.name} ${threeDigits(level.gb_per_s)} GB/s`;

function rooflinePlot(page, all) {
  const { rows, roof, note } = underOneRoof(
    page,
    all.filter((row) => row.gflops && row.gbs),
  );
  if (!rows.length) return null;
  const points = rows.map((row) => pointOf(page, row, row.pass.flops / row.pass.bytes, row.gflops));
  const dtypes = new Set(rows.flatMap((row) => [row.result.dtype, row.pass.ceiling]));
  const known = Object.entries(roof?.gflop_per_s ?? {});
  const used = known.filter(([dtype]) => dtypes.has(dtype));
  const peaks = used.length ? used : known;
  const top = Math.max(...peaks.map(([, rate]) => rate));
  const levels = peaks.length ? roof.memory : [];
  const guides = ({ x }) => [
    ...peaks.map(([dtype, rate]) => ({
      path: [
        [rate / Math.max(...levels.map((level) => level.gb_per_s), 1), rate],
        [x.high, rate],
      ],
      label: `${dtype} ${threeDigits(rate)} GFLOP/s`,
    })),
    ...levels.map((level, i) => ({
      path: [
        [x.low, x.low * level.gb_per_s],
        [top / level.gb_per_s, top],
      ],
      dashed: i < levels.length - 1,
      under: i === levels.length - 1,
      label: levelText(level),
    })),
  ];
  const ridges = levels.map((level) => top / level.gb_per_s);
  const x = {
    ...rateAxis("FLOP per byte"),
    include: ridges.flatMap((ridge) => [ridge / 6, ridge * 2]),
  };
  const y = { ...rateAxis("GFLOP/s"), include: peaks.map(([, rate]) => 1.3 * rate) };
  return card(
    "Roofline",
    note,
    chart("Roofline", { x, y, points, guides }),
    legendOfRows(page, rows, points),
  );
}

/** Copies do no arithmetic, so have no place on the roofline. Here they have. */
function bandwidthPlot(page, all) {
  const { rows, roof, note } = underOneRoof(
    page,
    all.filter((row) => row.gbs),
  );
  if (!rows.length) return null;
  const points = rows.map((row) => pointOf(page, row, row.pass.bytes, row.gbs));
  const levels = roof?.memory ?? [];
  const guides = ({ x }) =>
    levels.flatMap((level, i) => {
      const from = Math.max(x.low, levels[i - 1]?.capacity_bytes ?? 0);
      const to = Math.min(x.high, level.capacity_bytes ?? Infinity);
      if (from >= to) return [];
      const path = [
        [from, levels[i - 1]?.gb_per_s ?? level.gb_per_s],
        [from, level.gb_per_s],
        [to, level.gb_per_s],
      ];
      return { path: from > x.low ? path : path.slice(1), label: levelText(level), leads: true };
    });
  // Each level that is reached gets a step wide enough for its name.
  const reached = levels
    .map((level) => level.capacity_bytes)
    .filter((bytes) => bytes && points.some((p) => p.x > bytes));
  const x = {
    ...bytesAxis,
    title: "bytes that a call reads and writes",
    include: [5 * Math.max(0, ...reached)],
  };
  const y = { ...rateAxis("GB/s"), include: levels.map((level) => 1.4 * level.gb_per_s) };
  return card(
    "Bandwidth",
    note,
    chart("Bandwidth", { x, y, points, guides }),
    legendOfRows(page, rows, points),
  );
}

function ratioPlot(page, comparisons) {
  const rows = comparisons.filter((c) => c.ratio > 0 && c.baseline.median_ns > 0);
  if (!rows.length) return null;
  const keyOf = (c) => {
    if (page.run.decision) return [c.standing, toneOf(c.standing)];
    const name = c.lane ?? c.candidate.provider;
    return [name, page.colours.get(name) ?? "c0"];
  };
  // The worst come first, and are drawn last.
  const points = rows
    .map((c) => ({
      x: c.baseline.median_ns,
      y: c.ratio,
      low: c.ci?.[0],
      high: c.ci?.[1],
      colour: keyOf(c)[1],
      hollow: c.pass === "backward",
      label: ["regressed", "improved"].includes(c.verdict) ? c.op : null,
      tip: () => [
        c.id,
        `${c.pass}: ${keyOf(c)[0]}`,
        `${times(c.ratio)} (${between(c.ci, times) || "no interval"})`,
        implementationsOf(c),
      ],
      pick: () => page.search(c.id),
    }))
    .reverse();
  const limit = varies(rows, (c) => c.threshold_percent) ? null : rows[0].threshold_percent;
  const guides = ({ x }) => {
    const level = (y) => [
      [x.low, y],
      [x.high, y],
    ];
    if (limit == null || !page.run.decision) return [{ path: level(1) }];
    const y = 1 + limit / 100;
    return [
      { path: level(1) },
      { path: level(y), dashed: true, label: `threshold ${plain(limit)}%` },
    ];
  };
  const first = page.run.decision ? "the baseline" : rows[0].baseline.provider;
  const x = { ...timeAxis, title: `the time of ${first}` };
  const y = {
    title: `time over that of ${first}`,
    log: true,
    text: (ratio) => `${plain(ratio)}×`,
    include: [0.9, 1.1],
  };
  const keys = inLaneOrder(new Map(rows.map(keyOf)), page.colours);
  return card(
    "Ratios",
    "With their intervals; higher is slower",
    chart("Ratios", { x, y, points, guides }),
    legend(keys, points),
  );
}

const implementationsOf = ({ baseline, candidate }) =>
  [...new Set([baseline.impl, candidate.impl])].filter(Boolean).join(" → ");

/** Those that moved furthest from their first run come first. */
function trendPlots(page, trends) {
  const moved = ({ points }) => points.at(-1)[1] / points[0][1];
  const distance = (trend) => Math.abs(Math.log(moved(trend)));
  return [...trends]
    .sort((a, b) => distance(b) - distance(a))
    .map((trend) => () => {
      const text = trend.is_ratio ? times : (ns) => duration(ns);
      const points = trend.points.map(([x, y, low, high]) => {
        const { started, label, commit, environment } = page.history[x];
        const tip = () => [
          text(y),
          low && between([low, high], text),
          label,
          started,
          commit,
          environment.gpu ?? environment.cpu,
        ];
        return { x, y, low, high, colour: "c0", tip };
      });
      const x = { whole: true, text: (i) => `#${i + 1}`, include: [0, page.history.length - 1] };
      // At least 10% either way, or noise would look like a cliff.
      const include = [0.9, 1.1].map((factor) => factor * points[0].y);
      const y = trend.is_ratio
        ? { log: true, text: (ratio) => `${plain(ratio)}×`, include }
        : { ...timeAxis, include };
      const lines = [{ path: trend.points, colour: "c0" }];
      const note = `${trend.pass}: ${text(points[0].y)} → ${text(points.at(-1).y)}, ${change(moved(trend))}`;
      return card(
        trend.name.replace(`/${trend.pass}`, ""),
        note,
        chart(`Trend of ${trend.name}`, { x, y, points, lines }),
      );
    });
}
