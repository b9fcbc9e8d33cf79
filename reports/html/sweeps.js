// Time or throughput against size, for each operator or problem that ran at two sizes or more.
//
// A size is {of(row), axis, keys}, where `keys` are the parameters that change along with it.

const numberIn = (text) => (/^-?\.?\d/.test(text ?? "") ? Number(text) : NaN);
const parameterNames = (rows) => [
  ...new Set(rows.flatMap((row) => Object.keys(row.result.params))),
];

/** Those of the `{title, of(row)}` that are a number in every row, and not always the same. */
const varyingAmong = (rows, candidates) =>
  candidates.filter(({ of }) => rows.every((row) => Number.isFinite(of(row))) && varies(rows, of));

const numericParameters = (rows) =>
  parameterNames(rows).map((key) => ({
    key,
    title: key,
    of: (row) => numberIn(row.result.params[key]),
  }));

function namedSize(rows, title, of, keys) {
  const values = distinct(rows, of).sort((a, b) => a - b);
  const text = (value) => (Number.isInteger(value) ? count(value) : plain(value));
  return { of, keys, axis: { title, text, log: values[0] > 0, ticks: values } };
}

/** The size with the most values. Another that was swept across it gets plots of its own. */
function problemSize(rows) {
  const swept = varyingAmong(rows, numericParameters(rows));
  const countOf = (valueOf) => distinct(rows, valueOf).length;
  const [most] = swept.sort((a, b) => countOf(b.of) - countOf(a.of));
  if (!most) return null;
  const follows = ({ of }) => countOf((row) => `${most.of(row)} ${of(row)}`) === countOf(most.of);
  const keys = swept.filter(follows).map(({ key }) => key);
  return namedSize(rows, most.title, most.of, keys);
}

/** The one dimension or parameter that varies. Others may grow in proportion, as in `Nx4N`. */
function operatorSize(rows) {
  const shapesOf = (row) => Object.entries(row.result.inputs);
  const ranks = (row) => shapesOf(row).map(([name, { shape }]) => `${name} ${shape.length}`);
  if (varies(rows, (row) => ranks(row).join())) return null;
  const dimensions = shapesOf(rows[0]).flatMap(([name, { shape }]) =>
    shape.map((_, i) => ({
      title: `${name}[${i}]`,
      of: (row) => row.result.inputs[name].shape[i],
    })),
  );
  const parameters = numericParameters(rows).filter(({ key }) => !/^ax[ie]s/.test(key));
  const swept = varyingAmong(rows, [...parameters, ...dimensions]);
  if (!swept.length) return null;
  const least = swept.reduce((a, b) => (b.of(rows[0]) < a.of(rows[0]) ? b : a));
  const equals = ({ of }) => rows.every((row) => of(row) === least.of(row));
  const follows = ({ of }) => !varies(rows, (row) => of(row) / least.of(row));
  if (!swept.every((one) => equals(one) || follows(one))) return null;
  const titles = swept.filter(equals).map(({ title }) => title);
  const keys = swept.map(({ key }) => key);
  return namedSize(rows, least.key ?? titles.slice(0, 4).join(" = "), least.of, keys);
}

/** The forward pass's bytes, or its FLOPs where those tell far more: a batch beside a large weight. */
function workSize(all) {
  const rows = all.filter((row) => row.result.forward.bytes);
  if (!rows.length) return null;
  const span = (key) => {
    const logs = rows.map((row) => Math.log(row.result.forward[key]));
    return logs.reduce((a, b) => Math.max(a, b)) - logs.reduce((a, b) => Math.min(a, b));
  };
  // A numeric parameter with many values, such as num_hidden or shape, is itself a size.
  const keys = parameterNames(rows).filter((key) => {
    const values = distinct(rows, (row) => row.result.params[key]);
    return (
      !/^ax[ie]s/.test(key) &&
      values.length > 2 &&
      values.every((value) => /^\(?\d/.test(value ?? "0"))
    );
  });
  const by = (key, axis) => ({ of: (row) => positive(row.result.forward[key]), keys, axis });
  if (!(Number.isFinite(span("flops")) && span("flops") > 2 * span("bytes")))
    return by("bytes", { ...bytesAxis, title: "bytes of the forward pass" });
  return by("flops", {
    title: "FLOPs of the forward pass",
    log: true,
    text: (flops) => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"], plain),
  });
}

/** Groups the rows by those of the traits that vary among them, which also name the groups. */
function groupByTraits(rows, traits) {
  const varying = traits.filter((trait) => varies(rows, trait));
  return groupBy(rows, (row) =>
    varying
      .map((trait) => trait(row))
      .filter(Boolean)
      .join(", "),
  );
}

/**
 * The plots of one operator or problem, as `{note, size, lines}`. The cases of a line differ in
 * nothing but size. A run that is lined up has a line for each lane, and a plot for each of the rest.
 */
function sweepsOf(page, all) {
  const size = (all[0].result.problem ? problemSize(all) : operatorSize(all)) ?? workSize(all);
  if (!size) return [];
  const rows = all.filter((row) => size.of(row) != null);
  const lanes = [(row) => row.whose, ({ result }) => result.cache];
  const others = [
    ({ result }) => result.dtype,
    ({ result }) => result.ctx,
    ({ result }) => counted(result.threads, "thread"),
    ...parameterNames(rows)
      .filter((key) => !size.keys.includes(key))
      .map(
        (key) =>
          ({ result }) =>
            key in result.params ? `${key}=${result.params[key]}` : "",
      ),
  ];
  const isSwept = (group) => varies(group, size.of);
  if (page.isLinedUp) {
    return [...groupByTraits(rows, others)]
      .filter(([, group]) => isSwept(group))
      .map(([note, group]) => {
        const byLane = groupBy(group, (row) => row.lane);
        return { note, size, lines: new Map(inLaneOrder(byLane, page.colours)) };
      });
  }
  const traits = [...lanes, ...others];
  const swept = [...groupByTraits(rows, traits).values()].filter(isSwept).flat();
  return swept.length ? [{ size, lines: groupByTraits(swept, traits) }] : [];
}

/** What goes up the plot. Throughput is in the best unit that all of the rows have. */
function measureFor(rows, isThroughput) {
  if (!isThroughput) return { axis: timeAxis, at: (_, ns) => ns };
  const rate = (title, workOf) => ({ axis: rateAxis(title), at: (row, ns) => workOf(row) / ns });
  const hasBytes = rows.every((row) => row.gbs);
  const computes = !hasBytes || rows.some(({ pass }) => pass.flops > 4 * pass.bytes);
  if (computes && rows.every((row) => row.gflops)) return rate("GFLOP/s", (row) => row.pass.flops);
  return hasBytes ? rate("GB/s", (row) => row.pass.bytes) : rate("calls/s", () => 1e9);
}

function sweepPlot(page, op, { note, size, lines: named }, isThroughput) {
  const [points, lines, keys] = [[], [], []];
  const measure = measureFor([...named.values()].flat(), isThroughput);
  for (const [name, members] of named) {
    const colour = page.isLinedUp ? page.colours.get(name) : paletteColour(keys.length);
    keys.push([name || members[0].pass_name, colour]);
    for (const [passName, line] of groupBy(members, (row) => row.pass_name)) {
      line.sort((a, b) => size.of(a) - size.of(b));
      const path = line.map((row) => [size.of(row), measure.at(row, row.pass.median_ns)]);
      lines.push({ path, colour, dashed: passName === "backward" });
      line.forEach((row, i) => {
        const ends = (row.pass.ci_ns ?? []).map((ns) => measure.at(row, ns));
        const [low, high] = ends.sort((a, b) => a - b);
        points.push({ ...pointOf(page, row, ...path[i]), colour, low, high, label: null });
      });
    }
  }
  const spec = { x: size.axis, y: measure.axis, points, lines };
  return card(
    op,
    note,
    chart(`${isThroughput ? "Throughput" : "Time"} against size for ${op}`, spec),
    legend(keys.slice(0, paletteSize), points),
  );
}

/** Cards come as functions here, since only the first few are shown. */
function sweepPlots(page, rows, isThroughput) {
  const timed = rows.filter((row) => row.pass.median_ns > 0);
  return [...groupBy(timed, (row) => row.result.op)].flatMap(([op, members]) =>
    sweepsOf(page, members).map((sweep) => () => sweepPlot(page, op, sweep, isThroughput)),
  );
}

function measureSwitch(onchange) {
  const state = { isThroughput: false };
  const buttons = ["Time", "Throughput"].map((text, i) => {
    const onclick = () => {
      state.isThroughput = i === 1;
      buttons.forEach((button, j) => (button.ariaPressed = String(i === j)));
      onchange();
    };
    return h("button", { onclick, ariaPressed: String(i === 0) }, text);
  });
  return Object.assign(state, { element: h("span.switch", buttons) });
}
