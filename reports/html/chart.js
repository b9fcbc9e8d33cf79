// A chart on a canvas, so that twenty thousand points add nothing to the document.
//
// x, y:    {title, text(value), log, binary, whole, include: [values that must be in view], ticks}
// points:  {x, y, low, high, colour, hollow, label, tip(), pick()}
// lines:   {path: [[x, y], ...], colour, dashed}
// guides:  (view) => lines that span the view, each with an optional label, which `leads` or else trails
// Colours are names of the style sheet's variables.

const tooltip = h("div.tooltip", { hidden: true });

function linearTicks(low, high, most, whole) {
  const least = Math.max((high - low) / most, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push(i * step);
  return ticks;
}

function logTicks(low, high, most, binary) {
  const base = binary ? 2 : 10;
  const [first, last] = [low, high].map((end) => Math.log(end) / Math.log(base));
  if (last - first < 0.8) return linearTicks(low, high, most);
  const factors = !binary && 3 * (last - first) <= most ? [1, 2, 5] : [1];
  const stride = Math.ceil((last - first) / most);
  const ticks = [];
  for (let power = Math.floor(first / stride) * stride; power <= last; power += stride) {
    ticks.push(...factors.map((factor) => factor * base ** power));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

/** Those of the ascending values that are far enough apart to be named. */
function spacedTicks(values, scale, spacing) {
  const ticks = [];
  for (const value of values) {
    if (!ticks.length || Math.abs(scale(value) - scale(ticks.at(-1))) >= spacing) ticks.push(value);
  }
  return ticks;
}

/** Maps the values, with a margin, to the pixels from `start` to `end`. */
function scaleFor(axis, values, start, end, spacing) {
  const [forward, back] = axis.log ? [Math.log, Math.exp] : [Number, Number];
  let [low, high] = [Infinity, -Infinity];
  for (const value of values.concat(axis.include ?? [])) {
    if (value == null || !Number.isFinite(forward(value))) continue;
    low = Math.min(low, forward(value));
    high = Math.max(high, forward(value));
  }
  const margin = 0.06 * (high - low) || 0.5;
  [low, high] = [low - margin, high + margin];
  const scale = (value) => start + ((forward(value) - low) / (high - low)) * (end - start);
  [scale.low, scale.high] = [back(low), back(high)];
  const most = Math.max(2, Math.abs(end - start) / spacing);
  if (axis.ticks) scale.ticks = spacedTicks(axis.ticks, scale, 0.6 * spacing);
  else if (axis.log) scale.ticks = logTicks(scale.low, scale.high, most, axis.binary);
  else scale.ticks = linearTicks(scale.low, scale.high, most, axis.whole);
  return scale;
}

class Painter {
  constructor(canvas, spec) {
    const { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const colours = {};
    this.colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    this.pen.font = `11px ${style.fontFamily}`;
    this.spec = spec;
    const [left, bottom] = [spec.y.title ? 62 : 54, height - (spec.x.title ? 38 : 22)];
    this.box = { left, right: width - 8, top: 6, bottom };
    this.x = scaleFor(
      spec.x,
      spec.points.map((p) => p.x),
      left,
      this.box.right,
      72,
    );
    this.y = scaleFor(
      spec.y,
      spec.points.flatMap((p) => [p.y, p.low, p.high]),
      bottom,
      6,
      30,
    );
    this.taken = [];
  }

  paint() {
    const { pen, spec, box } = this;
    this.axes();
    pen.beginPath();
    pen.rect(box.left, box.top, box.right - box.left, box.bottom - box.top);
    pen.clip();
    const guides = spec.guides?.(this) ?? [];
    for (const line of spec.lines ?? []) this.line(line);
    // A crowd would bury the guides, but a caption must not hide a lone point.
    const crowded = spec.points.length > 1500;
    if (crowded) this.crowd();
    for (const line of guides) this.line({ colour: "muted", width: 1, ...line });
    for (const guide of guides) if (guide.label) this.caption(guide);
    if (!crowded) this.points();
    if (spec.points.length > 150) return;
    // The points on top come first. Among many, each name is written once.
    const named = new Set();
    for (const { label, x, y } of [...spec.points].reverse()) {
      if (!label || (named.has(label) && spec.points.length > 40)) continue;
      if (this.label(label, x, y)) named.add(label);
    }
  }

  stroke(path, colour, width, dashed) {
    const { pen } = this;
    pen.strokeStyle = this.colour(colour);
    pen.lineWidth = width;
    pen.setLineDash(dashed ? [4, 3] : []);
    pen.beginPath();
    for (const [x, y] of path) pen.lineTo(x, y);
    pen.stroke();
  }

  line({ path, colour, dashed, width = 1.5 }) {
    this.stroke(
      path.map(([x, y]) => [this.x(x), this.y(y)]),
      colour,
      width,
      dashed,
    );
  }

  axes() {
    const { pen, spec, box } = this;
    pen.fillStyle = this.colour("muted");
    pen.textBaseline = "middle";
    pen.textAlign = "right";
    for (const tick of this.y.ticks) {
      const y = Math.round(this.y(tick)) + 0.5;
      this.stroke(
        [
          [box.left, y],
          [box.right, y],
        ],
        "grid",
        1,
      );
      pen.fillText(spec.y.text(tick), box.left - 6, y);
    }
    pen.textAlign = "center";
    for (const tick of this.x.ticks) {
      const x = Math.round(this.x(tick)) + 0.5;
      const text = spec.x.text(tick);
      this.stroke(
        [
          [x, box.top],
          [x, box.bottom],
        ],
        "grid",
        1,
      );
      pen.fillText(
        text,
        Math.min(x, box.right + 8 - pen.measureText(text).width / 2),
        box.bottom + 12,
      );
    }
    pen.fillText(spec.x.title ?? "", (box.left + box.right) / 2, box.bottom + 30);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(spec.y.title ?? "", -(box.top + box.bottom) / 2, 8);
    pen.restore();
    pen.textAlign = "left";
  }

  points() {
    const { pen, spec } = this;
    const radius = spec.lines ? 2.75 : 3.5;
    for (const point of spec.points) {
      const [x, y] = [this.x(point.x), this.y(point.y)];
      pen.globalAlpha = 0.55;
      if (point.low > 0)
        this.stroke(
          [
            [x, this.y(point.low)],
            [x, this.y(point.high ?? this.y.high)],
          ],
          point.colour,
          1.5,
        );
      pen.globalAlpha = 0.9;
      pen.setLineDash([]);
      pen.lineWidth = 1.3;
      pen.strokeStyle = this.colour(point.colour);
      pen.fillStyle = this.colour(point.hollow ? "card" : point.colour);
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
      if (point.hollow) pen.stroke();
      this.taken.push([x - radius, y - radius, 2 * radius, 2 * radius]);
    }
    pen.globalAlpha = 1;
  }

  /** Squares on whole pixels cost a fraction of what circles do, and hidden ones are not drawn. */
  crowd() {
    const { pen } = this;
    const onTop = new Map();
    for (const point of this.spec.points) {
      onTop.set(Math.round(this.x(point.x) / 2) * 4096 + Math.round(this.y(point.y) / 2), point);
    }
    for (const point of onTop.values()) {
      const [x, y] = [Math.round(this.x(point.x)), Math.round(this.y(point.y))];
      pen.fillStyle = this.colour(point.colour);
      if (point.low > 0) {
        const top = Math.round(this.y(point.high ?? this.y.high));
        pen.globalAlpha = 0.25;
        pen.fillRect(x, top, 1, Math.round(this.y(point.low)) - top);
        pen.globalAlpha = 1;
      }
      pen.fillRect(x - 2, y - 2, 4, 4);
      if (point.hollow) pen.clearRect(x - 1, y - 1, 2, 2);
    }
  }

  /** With a halo, so that it can be read across lines. */
  write(text, x, y, colour) {
    const { pen } = this;
    pen.setLineDash([]);
    pen.lineJoin = "round";
    pen.lineWidth = 3;
    pen.strokeStyle = this.colour("card");
    pen.strokeText(text, x, y);
    pen.fillStyle = this.colour(colour);
    pen.fillText(text, x, y);
  }

  /** Writes along the last stretch of a guide, just above it or under it. */
  caption({ path, label, leads, under }) {
    const { pen } = this;
    const [start, end] = path.slice(-2).map(([x, y]) => [this.x(x), this.y(y)]);
    const angle = Math.atan2(end[1] - start[1], end[0] - start[0]);
    const [[x, y], width] = [leads ? start : end, pen.measureText(label).width];
    const offset = leads ? Math.min(4, this.box.right - x - width) : -width - (angle ? 22 : 4);
    pen.save();
    pen.translate(x, y);
    pen.rotate(angle);
    this.write(label, offset, under ? 8 : -7, "text");
    pen.restore();
    for (let along = offset; along < offset + width; along += 8) {
      this.taken.push([
        x + along * Math.cos(angle) - 3,
        y + along * Math.sin(angle) - (under ? -2 : 14),
        11,
        13,
      ]);
    }
  }

  /** Writes beside a point, if there is room. */
  label(text, atX, atY) {
    const { pen, box } = this;
    const [x, y, width, height] = [this.x(atX), this.y(atY), pen.measureText(text).width, 12];
    const places = [
      [x + 6, y - 6],
      [x - 6 - width, y - 6],
      [x - width / 2, y - 18],
      [x - width / 2, y + 6],
    ];
    const isFree = ([left, top]) =>
      left >= box.left &&
      left + width <= box.right &&
      top >= box.top &&
      top + height <= box.bottom &&
      !this.taken.some(
        ([l, t, w, tall]) => left < l + w && l < left + width && top < t + tall && t < top + height,
      );
    const place = places.find(isFree);
    if (!place) return false;
    this.taken.push([place[0] - 4, place[1], width + 8, height]);
    this.write(text, place[0], place[1] + height / 2, "muted");
    return true;
  }

  nearest({ offsetX, offsetY }) {
    let [best, least] = [null, 14];
    for (const point of this.spec.points) {
      const distance = Math.hypot(this.x(point.x) - offsetX, this.y(point.y) - offsetY);
      if (distance <= least) [best, least] = [point, distance];
    }
    return best;
  }
}

/** The canvas is blank until `paintCharts` finds it in the page, where it has a size. */
function chart(description, spec) {
  const canvas = h("canvas", {
    role: "img",
    ariaLabel: `${description}: ${counted(spec.points.length, "point")}`,
  });
  let painter;
  canvas.repaint = () => {
    if (canvas.clientWidth === 0) return;
    painter = canvas.painter = new Painter(canvas, spec);
    painter.paint();
  };
  canvas.onmousemove = (event) => {
    const point = painter?.nearest(event);
    tooltip.hidden = !point;
    canvas.style.cursor = point?.pick ? "pointer" : "";
    if (!point) return;
    const [title, ...lines] = point.tip().filter(Boolean);
    tooltip.replaceChildren(h("b", title), ...lines.map((line) => h("div", line)));
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
    tooltip.style.top = `${Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
  };
  canvas.onmouseleave = () => (tooltip.hidden = true);
  canvas.onclick = (event) => {
    tooltip.hidden = true;
    painter?.nearest(event)?.pick?.();
  };
  return canvas;
}

function paintCharts(within = document) {
  for (const canvas of within.querySelectorAll("canvas")) canvas.repaint();
}
