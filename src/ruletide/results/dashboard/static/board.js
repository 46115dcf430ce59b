// The panels together: one snapshot, the filters over it, and the rule that is chosen.

function notify(message) {
  $("notice").textContent = message;
  $("notice").hidden = !message;
}

class Board {
  /** The user's own choice. Until there is one, the latest news or the table's first rule is shown. */
  chosen = null;

  constructor({ onThresholds, onRule }) {
    const choose = (rule) => {
      this.chosen = rule;
      this.describe();
    };
    const search = (text) => {
      $("search").value = text;
      this.table.page = 0;
      if (this.rules) this.filter();
    };
    Object.assign(this, { choose, onRule });
    this.thresholds = new Thresholds(onThresholds);
    this.table = new Table(choose);
    this.graph = new Graph(choose, search);
    this.changes = new Changes(choose);
    this.cart = new Cart();
    $("search").oninput = () => search($("search").value);
    $("reset").onclick = () => {
      [this.thresholds.least, this.table.page, this.chosen, $("search").value] = [{}, 0, null, ""];
      onThresholds();
    };
  }

  show(rules, note = "") {
    this.rules = rules;
    const { start, end, group, partial } = rules;
    const period =
      start && end ? `${moment(start)} to ${moment(end)}` : end ? windowName(rules) : rules.title;
    $("period").textContent = [group, period, partial && "partial"].filter(Boolean).join(" · ");
    $("n-baskets").textContent = whole(rules.n_baskets);
    $("n-rules").textContent = [rules.all.length, rules.total ?? []].flat().map(whole).join(" of ");
    $("n-items").textContent = whole(rules.items.length);
    const mined = `${many(rules.min_count, "basket")} and a confidence of ${percent(rules.min_confidence)}`;
    const floor = `This snapshot holds only rules with at least ${mined}, so lower thresholds add none.`;
    const notes = [note || (this.thresholds.areBelow(rules) && floor), rules.raised];
    notify(rules.error ?? notes.filter(Boolean).join(" "));
    this.thresholds.show(rules);
    this.changes.show(rules);
    this.reaching = rules.reaching(this.thresholds.least);
    this.cart.show(rules, this.reaching);
    this.filter();
  }

  filter() {
    const { rules } = this;
    const rows = rules.matching(this.reaching, $("search").value);
    this.table.show(rules, rows);
    $("no-rules").hidden = rows.length > 0;
    $("no-rules").textContent = this.reaching.length
      ? "No rule has such an item."
      : rules.n_baskets
        ? (rules.hint ?? "No rule meets these thresholds.")
        : "This window has no baskets.";
    this.describe();
    // The charts are the slow part, so they wait for a pause in typing.
    clearTimeout(this.drawing);
    this.drawing = setTimeout(() => {
      drawScatter(rules, rows, this.choose);
      this.graph.show(rules, rows);
    }, 120);
  }

  /** The chosen rule, in words. */
  describe() {
    const { rules, table } = this;
    const news = $("search").value ? null : this.changes.seen[0]?.changes.rows[0];
    const rule = this.chosen ?? news ?? (table.rows.length ? rules.rule(table.rows[0]) : null);
    $("detail").hidden = !rule;
    if (!rule) return;
    const row = rules.find(rule);
    table.mark(row);
    $("rule-name").replaceChildren(...ruleChips(rule));
    $("rule-story").replaceChildren(
      ...(row === undefined ? ["It is not a rule in this window."] : story(rules, row)),
    );
    this.onRule?.(rule);
  }
}

function story(rules, row) {
  const { antecedent, consequent } = rules.rule(row);
  const [left, right] = [rules.antecedent, rules.consequent].map(
    (sides) => rules.sides.count[sides[row]],
  );
  const strong = (text) => element("b", {}, text);
  return [
    `Of ${many(left, "basket")} with ${namesOf(antecedent)}, `,
    strong(percent(rules.columns.confidence[row])),
    ` also have ${namesOf(consequent)}, against `,
    strong(percent(right / rules.n_baskets)),
    " of all baskets.",
  ];
}
