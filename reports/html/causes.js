// What `explain` and `bisect` found: tables, and a flame graph of the difference between the sides.

/** Merges stacks such as `outer;inner` into a tree with both sides' times. */
function callTree(stacks) {
  const node = (name) => ({ name, baseline: 0, candidate: 0, children: new Map() });
  const root = node("all timed calls");
  for (const { name, baseline, candidate } of stacks) {
    const path = [root];
    for (const frame of name.split(";")) {
      const { children } = path.at(-1);
      if (!children.has(frame)) children.set(frame, node(frame));
      path.push(children.get(frame));
    }
    for (const step of path) {
      step.baseline += baseline ?? 0;
      step.candidate += candidate ?? 0;
    }
  }
  return root;
}

/** A frame is as wide as both sides' times together, so that what only one side runs shows too. */
function flameGraph(stacks) {
  const root = callTree(stacks);
  const graph = h("div.flames");
  const weight = (node) => node.baseline + node.candidate;
  const draw = (node, whole, top) => {
    const lean = (node.candidate - node.baseline) / weight(node);
    const times = `${duration(node.baseline)} → ${duration(node.candidate)}`;
    const frame = h(
      "button",
      { title: `${node.name}\n${times}`, onclick: () => show(node === top ? root : node) },
      `${node.name}  ${times}`,
    );
    const tone = `var(--${lean > 0 ? "bad" : "c0"}) ${Math.round(60 * Math.sqrt(Math.abs(lean)))}%`;
    frame.style.background = `color-mix(in srgb, ${tone}, var(--grid))`;
    const children = [...node.children.values()]
      .filter((child) => weight(child) > weight(top) / 500)
      .sort((a, b) => weight(b) - weight(a));
    const column = h("div", frame, h("div.callees", children.map((child) => draw(child, node, top))));
    column.style.width = `${(100 * weight(node)) / weight(whole)}%`;
    return column;
  };
  const show = (top) => graph.replaceChildren(draw(top, top, top));
  show(root);
  const help = "Red takes longer in the candidate, and blue in the baseline. Click a frame to enlarge it, and again to go back";
  return h("figure.card.flame", h("figcaption", "Stacks", h("span", help)), graph);
}

function amountTable(amounts, title, spell) {
  const column = (name, value) => ({
    title: name,
    kind: "number",
    value,
    show: (amount, row) => amount != null && `${amount < 0 ? "−" : ""}${spell(Math.abs(amount), row)}`,
  });
  const table = new Table(
    [
      { title, kind: "long.brief", value: (row) => row.name },
      column("Baseline", (row) => row.baseline),
      column("Candidate", (row) => row.candidate),
      column("Change", (row) => (row.baseline == null || row.candidate == null ? null : row.candidate - row.baseline)),
    ],
    (row) => h("code", row.name),
    15,
  );
  table.show(amounts);
  return table.element;
}

function explanationOf({ findings, notes, counts, functions, stacks }) {
  const lines = (kind, texts) => texts.length > 0 && h(kind, texts.map((line) => h("div", line)));
  return [
    lines("div.notice", findings.slice(1)),
    stacks.length > 0 && flameGraph(stacks),
    functions.length > 0 && amountTable(functions, "Time in one call, of all threads together", (ns) => duration(ns)),
    counts.length > 0 && amountTable(counts, "In one call", (n, row) => (row.name.startsWith("bytes") ? size(n) : threeDigits(n))),
    lines("div.notice.muted", notes),
  ];
}

function bisectionOf({ steps }) {
  const table = new Table(
    [
      { title: "Place", kind: "number", value: (step) => step.position },
      { title: "Commit", kind: "code", value: (step) => step.commit.slice(0, 12) },
      { title: "Against", kind: "code", value: (step) => step.against.slice(0, 12) },
      { title: "Ratio", kind: "number", value: (step) => step.ratio, show: (ratio) => times(ratio) || "skipped" },
      { title: "Interval", value: (step) => between(step.ci, times) },
      { title: "Subject", kind: "long.brief", value: (step) => step.subject },
    ],
    (step) => facts([["commit", h("code", step.commit)], ["skipped", step.skipped]]),
  );
  table.show([...steps].sort((a, b) => a.position - b.position));
  return table.element;
}
