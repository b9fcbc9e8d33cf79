// Elements and figures. Strings only ever become text nodes, so nothing in a result is markup.

/** `h("td.number", {title: "..."}, "text", child)`. Children that are null or false are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  for (const child of children.flat(2)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

function threeDigits(value) {
  if (value == null) return "";
  return Math.abs(value) >= 999.5 ? value.toFixed(0) : value.toPrecision(3);
}

/** Without trailing zeros, for an axis. */
const plain = (value) => String(Number(value.toPrecision(4)));

function scaled(value, step, units, digits) {
  if (value == null) return "";
  let unit = 0;
  for (; value >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
  return `${digits(value)} ${units[unit]}`;
}

const duration = (ns, digits = threeDigits) => scaled(ns, 1000, ["ns", "µs", "ms", "s"], digits);
const size = (bytes, digits = bytes < 1024 ? plain : threeDigits) =>
  scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"], digits);
const share = (part) => (part == null ? "" : `${(100 * part).toFixed(part < 0.0995 ? 1 : 0)}%`);
const wholeNumbers = new Intl.NumberFormat("en-US");
const count = (n) => (n == null ? "?" : n < 1000 ? String(n) : wholeNumbers.format(n));
const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const times = (ratio) => (ratio == null ? "" : `${ratio.toFixed(ratio < 0.1 ? 4 : 3)}×`);
const between = (interval, text) =>
  interval ? interval.map((end) => (end == null ? "∞" : text(end))).join(" to ") : "";

function change(ratio) {
  const percent = Math.abs(100 * (ratio - 1)).toFixed(1);
  return `${percent === "0.0" ? "" : ratio > 1 ? "+" : "−"}${percent}%`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const distinct = (items, valueOf) => [...new Set(items.map(valueOf))];
const varies = (items, valueOf) => items.some((item) => valueOf(item) !== valueOf(items[0]));

/** A list of `[term, value]`, less those whose value is unknown. */
function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "" && value !== false);
  return h(
    "dl",
    known.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

const isFault = (status) => ["wrong", "crashed", "timeout", "error"].includes(status);

/** What the filter `outcome` calls a pass. */
const outcomeWord = (pass) =>
  isFault(pass.status) ? "failed" : pass.disturbed ? "disturbed" : pass.status;

/** The colour of a status or a verdict, by its name in the style sheet. */
function toneOf(word) {
  if (isFault(word) || ["regressed", "missing", "failed"].includes(word)) return "bad";
  if (word === "uncompared") return "warn";
  return { improved: "good", inconclusive: "warn", disturbed: "warn" }[word] ?? "muted";
}

const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, word);
