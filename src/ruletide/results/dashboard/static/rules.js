// One snapshot's rules, as columns. A rule is a row number until something shows it.

class Rules {
  constructor(answer) {
    Object.assign(this, answer);
    const { sides, count, antecedent, consequent, n_baskets: n } = answer;
    const column = (measure) => new Float64Array(count).map(measure);
    this.columns = {
      count,
      support: column((both) => both / n),
      confidence: column((both, row) => both / sides.count[antecedent[row]]),
      lift: column(
        (both, row) => (both * n) / (sides.count[antecedent[row]] * sides.count[consequent[row]]),
      ),
    };
    for (const [name, values] of Object.entries(answer.metrics)) {
      this.columns[name] = Float64Array.from(values, (value) => value ?? NaN);
    }
    this.names = this.items.map(nameOf);
    this.all = new Uint32Array(count.length).map((_, row) => row);
  }

  membersOf(side) {
    return this.sides.items.slice(this.sides.offsets[side], this.sides.offsets[side + 1]);
  }

  itemsOf(side) {
    return this.membersOf(side).map((member) => this.items[member]);
  }

  sidesOf(row) {
    return [this.itemsOf(this.antecedent[row]), this.itemsOf(this.consequent[row])];
  }

  /** For each side, how many of its items are `marked`. */
  tally(marked) {
    const { offsets, items, count } = this.sides;
    const tallies = new Uint32Array(count.length);
    for (let side = 0; side < tallies.length; side++) {
      for (let at = offsets[side]; at < offsets[side + 1]; at++) tallies[side] += marked[items[at]];
    }
    return tallies;
  }

  /** For each side, whether all its items are among those. */
  within(items) {
    const { offsets } = this.sides;
    const tallies = this.tally(this.items.map((item) => items.includes(item)));
    return tallies.map((tally, side) => tally === offsets[side + 1] - offsets[side]);
  }

  /** The row of a rule, or undefined. */
  find(sides) {
    const [left, right] = sides.map((items) =>
      this.within(items).findIndex(
        (is, side) => is && this.membersOf(side).length === items.length,
      ),
    );
    return this.all.find((row) => this.antecedent[row] === left && this.consequent[row] === right);
  }

  /** The rows that reach each column's least value. Rounding must not lose 7 of 100 at 7%. */
  reaching(least) {
    return Object.entries(least).reduce((rows, [name, value]) => {
      const [column, bar] = [this.columns[name], value * (1 - 1e-12)];
      return rows.filter((row) => column[row] >= bar);
    }, this.all);
  }

  /** Those rows that have each word in the name of some item. */
  matching(rows, search) {
    const words = withoutAccents(search).split(" ").filter(Boolean);
    const names = words.length ? (this.plainNames ??= this.names.map(withoutAccents)) : [];
    const marks = words.map((word) => names.map((name) => name.includes(word)));
    return marks.reduce((kept, marked) => this.holding(kept, marked), rows);
  }

  /** Those rows that have a `marked` item on either side. */
  holding(rows, marked) {
    const hits = this.tally(marked);
    return rows.filter((row) => hits[this.antecedent[row]] || hits[this.consequent[row]]);
  }

  /** Whether some thresholds ask for rules that this snapshot was not mined for. */
  lacks({ support, confidence }) {
    const count = Math.ceil(support * this.n_baskets * (1 - 1e-12));
    const isAsked = support !== undefined || confidence !== undefined;
    if (this.min_confidence === null) return isAsked;
    return Math.max(count, 1) < this.min_count || confidence < this.min_confidence;
  }

  /** Ties keep the snapshot's order, and undefined values come last. */
  sorted(rows, name, descending) {
    const key = this.columns[name] ?? this.alphabetical(this[name]);
    const sign = descending ? -1 : 1;
    return rows.toSorted(
      (a, b) => sign * (key[a] - key[b]) || Number.isNaN(key[a]) - Number.isNaN(key[b]) || a - b,
    );
  }

  alphabetical(sides) {
    if (!this.ranks) {
      const { compare } = new Intl.Collator("en", { numeric: true });
      const names = this.sides.count.map((_, side) =>
        this.membersOf(side)
          .map((at) => this.names[at])
          .join(),
      );
      this.ranks = new Uint32Array(names.length);
      const order = [...names.keys()].sort((a, b) => compare(names[a], names[b]));
      order.forEach((side, rank) => (this.ranks[side] = rank));
    }
    return sides.map((side) => this.ranks[side]);
  }
}
