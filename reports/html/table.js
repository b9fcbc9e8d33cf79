// A sortable table. Only one page of rows is ever in the document, however many there are.
//
// A column is {title, value(row), show(value, row), kind, help}; `value` is what it sorts by.

const collator = new Intl.Collator("en", { numeric: true });

class Table {
  /** `details(row)` gives what a click on the row unfolds. */
  constructor(columns, details, pageSize = 50) {
    this.pageSize = pageSize;
    this.columns = columns.filter(Boolean);
    this.details = details;
    this.body = h("tbody");
    this.pager = h("div.pager");
    this.heads = this.columns.map((column) =>
      h(
        `th.${column.kind ?? "word"}`,
        { title: column.help ?? "" },
        h("button", { onclick: () => this.sortBy(column) }, column.title),
      ),
    );
    const table = h("table", h("thead", h("tr", this.heads)), this.body);
    this.element = h("div.card.listing", h("div.scroller", table), this.pager);
  }

  show(rows) {
    this.rows = rows;
    const { column, sign } = this.order ?? {};
    if (column) {
      // What is unknown comes last, in either direction.
      const compare = (a, b) => {
        if (a == null || b == null) return (a == null) - (b == null);
        return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
      };
      const keyed = rows.map((row) => [column.value(row), row]);
      this.rows = keyed.sort(([a], [b]) => compare(a, b)).map(([, row]) => row);
    }
    this.turnTo(0);
  }

  sortBy(column) {
    const first = column.kind?.includes("number") ? -1 : 1;
    const sign = this.order?.column === column ? -this.order.sign : first;
    this.order = { column, sign };
    this.heads.forEach((head, i) => {
      head.ariaSort = this.columns[i] !== column ? null : sign > 0 ? "ascending" : "descending";
    });
    this.show(this.rows);
  }

  turnTo(first) {
    const total = this.rows.length;
    const end = Math.min(first + this.pageSize, total);
    this.body.replaceChildren(...this.rows.slice(first, end).map((row) => this.line(row)));
    const button = (text, disabled, to) =>
      h("button", { disabled, onclick: () => this.turnTo(to) }, text);
    const span = total > this.pageSize ? `${count(first + 1)} to ${count(end)} of ` : "";
    this.pager.replaceChildren(
      h("span", total ? span + counted(total, "row") : "Nothing matches the filters"),
    );
    if (span) {
      this.pager.append(
        button("Previous", first === 0, first - this.pageSize),
        button("Next", end === total, end),
      );
    }
  }

  line(row) {
    const cells = this.columns.map(({ value, show = (known) => known, kind = "word" }) =>
      h(
        `td.${kind}`,
        { title: kind.includes("long") ? (value(row) ?? "") : "" },
        show(value(row), row),
      ),
    );
    const line = h("tr", { tabIndex: 0 }, cells);
    line.onclick = () => {
      if (!line.classList.toggle("open")) return line.nextSibling.remove();
      line.after(h("tr.details", h("td", { colSpan: cells.length }, this.details(row))));
    };
    line.onkeydown = (event) => event.key === "Enter" && line.click();
    return line;
  }
}
