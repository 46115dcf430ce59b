// The table of rules, a page at a time.

const PAGE = 14;
const HEADINGS = {
  antecedent: "Baskets with",
  consequent: "Also have",
  count: "Baskets",
  support: "Support",
  confidence: "Confidence",
  lift: "Lift",
};
const CELLS = {
  count: (value) => [whole(value)],
  support: (value) => [percent(value)],
  confidence: (value) => [element("meter", { value }), element("output", {}, percent(value))],
};

class Table {
  page = 0;
  sortBy = null; // the snapshot's own order
  descending = true;

  constructor(onChoose) {
    this.onChoose = onChoose;
    $("previous").onclick = () => this.turn(-1);
    $("next").onclick = () => this.turn(1);
  }

  show(rules, rows) {
    const names = ["antecedent", "consequent", ...Object.keys(rules.columns)];
    if (!names.includes(this.sortBy)) this.sortBy = null;
    this.rules = rules;
    this.rows = this.sortBy ? rules.sorted(rows, this.sortBy, this.descending) : rows;
    $("rules")
      .querySelector("thead")
      .replaceChildren(element("tr", {}, ...names.map((name) => this.heading(name))));
    this.turn(0);
  }

  mark(row) {
    this.chosen = row;
    this.turn(0);
  }

  turn(pages) {
    const { rows } = this;
    const last = Math.max(Math.ceil(rows.length / PAGE) - 1, 0);
    this.page = Math.min(this.page + pages, last);
    if (pages) $("rules").querySelector(".scroll").scrollTop = 0;
    const first = this.page * PAGE;
    const shown = Array.from(rows.subarray(first, first + PAGE), (row) => this.line(row));
    $("rules")
      .querySelector("tbody")
      .replaceChildren(...shown);
    $("range").textContent = rows.length
      ? `${whole(first + 1)}–${whole(first + shown.length)} of ${many(rows.length, "rule")}`
      : "";
    $("previous").disabled = this.page === 0;
    $("next").disabled = this.page === last;
  }

  heading(name) {
    const onclick = () => {
      this.descending = this.sortBy === name ? !this.descending : name in this.rules.columns;
      this.sortBy = name;
      this.page = 0;
      this.show(this.rules, this.rows);
    };
    const ariaSort = this.sortBy === name ? (this.descending ? "descending" : "ascending") : null;
    return element("th", { ariaSort }, element("button", { onclick }, HEADINGS[name] ?? name));
  }

  line(row) {
    const rule = this.rules.rule(row);
    const numbers = Object.entries(this.rules.columns).map(([name, column]) =>
      element(
        "td",
        { title: HEADINGS[name] ?? name },
        ...(CELLS[name]?.(column[row]) ?? [decimal(column[row])]),
      ),
    );
    const onclick = () => this.onChoose(rule);
    const onkeydown = ({ key }) => key === "Enter" && onclick();
    return element(
      "tr",
      { onclick, onkeydown, tabIndex: 0, className: row === this.chosen ? "chosen" : "" },
      element("td", {}, ...chips(rule.antecedent)),
      element("td", { className: "then" }, ...chips(rule.consequent)),
      ...numbers,
    );
  }
}
