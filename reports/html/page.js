// Puts the page together: the summary, the filters, and the sections that follow the filters.

/** One for each pass. `facets` are what the filters choose among, and `words` what they search. */
function rowsOf(run, laneOf) {
  return run.results
    .flatMap((result) =>
      ["forward", "backward"]
        .filter((name) => !["not_differentiable", "not_asked"].includes(result[name].status))
        .map((name) => {
          const pass = result[name];
          const whose = result.side ?? result.provider;
          const rate = (amount) => (pass.median_ns > 0 ? positive(amount / pass.median_ns) : null);
          const { category, dtype, threads, cache } = result;
          const facets = { category, pass: name, provider: whose, dtype, threads, cache };
          facets.outcome = outcomeWord(pass);
          const words = [result.id, category, name, whose, pass.status, pass.impl, pass.bound]
            .join(" ")
            .toLowerCase();
          return {
            result,
            pass,
            pass_name: name,
            whose,
            lane: laneOf(whose, result.cache),
            gbs: rate(pass.bytes),
            gflops: rate(pass.flops),
            facets,
            words,
          };
        }),
    )
    .sort((a, b) => isFault(b.pass.status) - isFault(a.pass.status));
}

/** The worst first. */
function comparisonsOf(run, laneOf) {
  const results = new Map(run.results.map((result) => [result.id, result]));
  const rank = (c) => (run.decision ? standings.indexOf(c.standing) : 0);
  return run.comparisons
    .map((c) => {
      const standing = standingOf(c);
      const facets = {
        category: c.category,
        pass: c.pass,
        dtype: c.id.match(/\/(\w+)$/)?.[1],
        threads: c.threads,
        cache: c.cache,
      };
      Object.assign(
        facets,
        run.decision ? { verdict: standing } : { provider: c.candidate.provider },
      );
      const words = [c.id, c.category, c.pass, standing, implementationsOf(c)]
        .join(" ")
        .toLowerCase();
      const lane = laneOf(c.candidate.provider, c.cache);
      return { ...c, result: results.get(c.id), lane, standing, facets, words };
    })
    .sort((a, b) => rank(a) - rank(b) || (b.ratio ?? 0) - (a.ratio ?? 0));
}

function trendsOf({ run, trends }) {
  const categories = new Map(
    [...run.results, ...run.comparisons].map(({ op, category }) => [op, category]),
  );
  return trends.map((trend) => {
    const [, dtype, pass] = trend.name.match(/(?:\/(\w+))?\/(forward|backward)(\/|$)/) ?? [];
    const category = categories.get(trend.name.split("(")[0]);
    const points = trend.points.sort((a, b) => a[0] - b[0]);
    return {
      ...trend,
      points,
      pass,
      facets: { category, pass, dtype },
      words: `${trend.name} ${category}`.toLowerCase(),
    };
  });
}

/** A search box, and a menu for each facet that varies. */
class Filters {
  constructor(items, onchange) {
    const placeholder = "Filter, such as: conv 56x56 -backward";
    this.input = h("input", {
      type: "search",
      placeholder,
      ariaLabel: "Filter",
      oninput: onchange,
    });
    this.menus = [];
    const names = ["category", "pass", "provider", "dtype", "threads", "cache", "verdict", "outcome"];
    for (const name of names) {
      const values = distinct(items, (item) => item.facets[name])
        .filter(Boolean)
        .map(String);
      if (values.length < 2) continue;
      const options = values.sort(collator.compare).map((value) => h("option", { value }, value));
      this.menus.push(
        h(
          "select",
          { name, ariaLabel: name, onchange },
          h("option", { value: "" }, `any ${name}`),
          options,
        ),
      );
    }
    this.element = h("div.filters", this.input, this.menus);
  }

  /** A menu does not filter items that lack its facet. An item may have a list of values for it. */
  apply(items) {
    const terms = this.input.value
      .toLowerCase()
      .split(/\s+/)
      .filter((term) => term && term !== "-");
    const chosen = this.menus.filter((menu) => menu.value).map(({ name, value }) => [name, value]);
    const has = (facet, value) => [facet].flat().some((own) => String(own) === value);
    return items.filter(
      ({ words, facets }) =>
        terms.every((term) =>
          term[0] === "-" ? !words.includes(term.slice(1)) : words.includes(term),
        ) && chosen.every(([name, value]) => !(name in facets) || has(facets[name], value)),
    );
  }
}

/** The first few cards, and a button for more. */
function gallery(makers, step) {
  if (!makers.length) return null;
  const grid = h("div.gallery");
  const more = h("button.more");
  const extend = (by) => {
    grid.append(
      ...makers.slice(grid.children.length, grid.children.length + by).map((make) => make()),
    );
    more.textContent = `Show more (${count(makers.length - grid.children.length)} left)`;
    more.hidden = grid.children.length === makers.length;
  };
  more.onclick = () => {
    extend(12);
    paintCharts(grid);
  };
  extend(step);
  return [grid, more];
}

function historyOf(history) {
  const machines = distinct(history, machineOf);
  const line = (run, i) => [
    `#${i + 1}`,
    [run.started, run.label, run.commit?.slice(0, 12), machineOf(run)].filter(Boolean).join(" · "),
  ];
  return [
    machines.length > 1 &&
      h(
        "div.notice.warn",
        h("b", "These results are from different machines"),
        h("div", machines.map((name) => name ?? "unknown").join("; ")),
      ),
    h(
      "details",
      h(
        "summary",
        `${history.length} results, oldest first; the rest of the page shows the newest`,
      ),
      facts(history.map(line)),
    ),
  ];
}

function themeButton() {
  const root = document.documentElement;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const choose = (isDark) => {
    root.classList.toggle("dark", isDark);
    paintCharts();
  };
  choose(dark.matches);
  dark.onchange = () => choose(dark.matches);
  return h(
    "button",
    { id: "theme", onclick: () => choose(!root.classList.contains("dark")) },
    "Light / dark",
  );
}

function main(data) {
  const { run, views, history } = data;
  run.comparisons ??= [];
  const lanes = views.lineup?.lanes ?? [];
  const isLinedUp = lanes.length > 0;
  const laneOf = (provider, cache) =>
    lanes.find((lane) => lane.provider === provider && lane.cache === cache)?.title;
  const [rows, comparisons] = [rowsOf(run, laneOf), comparisonsOf(run, laneOf)];
  const [trends, lineup] = [trendsOf(data), isLinedUp ? lineupRowsOf(run, views.lineup) : []];
  const filters = new Filters([...rows, ...comparisons], refresh);
  const groupOf =
    isLinedUp || varies(rows, (row) => row.whose)
      ? (row) => row.lane ?? row.whose
      : (row) => row.result.category;
  const groups = isLinedUp
    ? lanes.map((lane) => [lane.title])
    : [...groupBy(rows, groupOf)].sort((a, b) => b[1].length - a[1].length);
  const colours = new Map(groups.map(([name], i) => [name, paletteColour(i)]));
  const search = (text) => {
    filters.input.value = text;
    refresh();
  };
  const page = { run, history, isLinedUp, groupOf, colours, search };
  const tables = {
    results: resultsTable(rows),
    comparisons: comparisonsTable(comparisons, Boolean(run.decision)),
    lineup: lineupTable(lineup, lanes),
  };
  const [remarks, measure] = [remarksOf(views), measureSwitch(refresh)];
  const sections = h("main");
  const profile = run.profile && profileOf(run.profile);
  const explanation = run.explanation && explanationOf(run.explanation);
  const bisection = run.bisection && bisectionOf(run.bisection);

  function refresh() {
    const [shown, compared] = [filters.apply(rows), filters.apply(comparisons)];
    tables.results.show(shown);
    tables.comparisons.show(compared);
    tables.lineup.show(filters.apply(lineup));
    const section = (id, title, note, content) =>
      content && h("section", { id }, title && h("h2", title, note && h("span", note)), content);
    const ceilings = [rooflinePlot(page, shown), bandwidthPlot(page, shown)].filter(Boolean);
    const hint = "Click a heading to sort, or a row for its details";
    const plots = gallery(sweepPlots(page, shown, measure.isThroughput), isLinedUp ? 6 : 4);
    const sweeps = section("sweeps", "Against size", measure.element, plots);
    sections.replaceChildren(
      ...[
        section("profile", run.profile?.model, hint, profile),
        section("explanation", "What differs in the timed calls", null, explanation),
        section("bisection", "Commits that were tried", hint, bisection),
        section(
          "lineup",
          "Side by side",
          hint,
          lineup.length > 0 && [tables.lineup.element, lineupLegend(lineup, lanes)],
        ),
        remarks,
        isLinedUp && sweeps,
        section(
          "comparisons",
          isLinedUp ? `Against ${lanes[0].provider}` : "Against the baseline",
          !isLinedUp && hint,
          isLinedUp
            ? ratioPlot(page, compared)
            : comparisons.length > 0 && [ratioPlot(page, compared), tables.comparisons.element],
        ),
        section(
          "trends",
          "Trends",
          "Largest change first. Separate runs often differ by more than their intervals",
          history.length > 1 && [
            historyOf(history),
            gallery(trendPlots(page, filters.apply(trends)), 8) ??
              h("p.muted", "No case here has a figure in two results."),
          ],
        ),
        section("ceilings", null, null, ceilings.length > 0 && h("div.pair", ceilings)),
        !isLinedUp && sweeps,
        section("results", "Results", hint, rows.length > 0 && tables.results.element),
      ].filter(Boolean),
    );
    paintCharts();
  }

  const shared = (valueOf) =>
    run.results.length > 0 && !varies(run.results, valueOf) && valueOf(run.results[0]);
  const where = [
    machineOf(run),
    shared((r) => r.threads > 0 && counted(r.threads, "thread")),
    shared((r) => r.dtype),
    shared((r) => r.provider),
    shared((r) => ({ cold: "cold caches", model: "caches as in a model" })[r.cache]),
    run.started?.replace("T", " ").replace("Z", " UTC"),
    run.commit?.slice(0, 12),
    run.environment.opperf && `opperf ${run.environment.opperf}`,
  ];
  document.body.append(
    h(
      "header",
      h("div.title", h("h1", run.label ?? `opperf ${run.command}`), themeButton()),
      h("p", where.filter(Boolean).join(" · ")),
      environmentOf(run, views),
      sidesOf(views),
      noticesOf(run, views),
      scoresOf(views),
      h("div.tiles", tilesOf(page, rows, comparisons)),
    ),
    filters.element,
    sections,
    tooltip,
  );
  addEventListener("resize", () => paintCharts());
  refresh();
}

try {
  main(JSON.parse(document.getElementById("data").textContent));
} catch (error) {
  document.body.prepend(
    h("div.notice.bad", h("b", "This result cannot be shown"), h("div", String(error))),
  );
  throw error;
}
