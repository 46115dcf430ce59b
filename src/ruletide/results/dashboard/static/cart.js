// A cart to try. It suggests as `Snapshot.recommend` does, from the rules that meet the thresholds.

const SUGGESTIONS = 5;

function recommend(rules, rows, cart) {
  const applies = rules.within(cart);
  const found = new Map();
  for (const row of rows) {
    if (found.size >= SUGGESTIONS) break;
    if (!applies[rules.antecedent[row]]) continue;
    for (const item of rules.itemsOf(rules.consequent[row])) {
      if (!cart.includes(item) && !found.has(item)) found.set(item, row);
    }
  }
  return [...found].slice(0, SUGGESTIONS);
}

class Cart {
  items = [];

  constructor() {
    const box = $("cart-item");
    box.oninput = () => {
      box.setCustomValidity("");
      this.offerNames();
    };
    $("cart-form").onsubmit = (event) => {
      event.preventDefault();
      const [name] = this.namesLike(box.value);
      if (name === undefined) {
        box.setCustomValidity("No rule has this item.");
        box.reportValidity();
      } else if (box.value) {
        box.value = "";
        this.add(this.rules.items[this.rules.names.indexOf(name)]);
      }
    };
  }

  show(rules, rows) {
    Object.assign(this, { rules, rows });
    if (document.activeElement !== $("cart-item")) this.offerNames();
    this.fill(this.items);
  }

  /** The very name first, and then the shortest that hold the text. */
  namesLike(text) {
    const names = this.rules.names.filter((name) =>
      name.toLowerCase().includes(text.toLowerCase()),
    );
    return text ? names.sort((a, b) => (b === text) - (a === text) || a.length - b.length) : names;
  }

  offerNames() {
    const names = this.namesLike($("cart-item").value).slice(0, 100);
    $("cart-choices").replaceChildren(...names.map((name) => new Option(name)));
  }

  add(item) {
    this.fill([...new Set([...this.items, item])]);
  }

  fill(items) {
    this.items = items;
    const button = (item, onclick) =>
      element("button", { className: "item", onclick }, nameOf(item));
    $("cart-items").replaceChildren(
      ...items.map((item) =>
        button(item, () => this.fill(items.filter((other) => other !== item))),
      ),
    );
    const entries = recommend(this.rules, this.rows, items).map(([item, row]) =>
      this.entry(item, row),
    );
    const hint = items.length
      ? "No rule applies to this cart."
      : "Add items to see what to offer with them.";
    const starters = items.length
      ? []
      : this.starters().map((item) => button(item, () => this.add(item)));
    $("suggestions").replaceChildren(
      ...(entries.length
        ? [element("h3", { className: "hint" }, "Offer"), ...entries]
        : [element("p", { className: "empty" }, hint), ...starters]),
    );
  }

  /** A few items that set off a rule on their own. */
  starters() {
    const sides = new Set(
      Array.from(this.rows.subarray(0, 500), (row) => this.rules.antecedent[row]),
    );
    return [...sides]
      .map((side) => this.rules.itemsOf(side))
      .filter((items) => items.length === 1)
      .flat()
      .slice(0, 10);
  }

  entry(item, row) {
    const { confidence, lift } = this.rules.columns;
    return element(
      "button",
      { className: "entry then", title: "Add to the cart", onclick: () => this.add(item) },
      span("chance", percent(confidence[row])),
      ...chips([item]),
      span(
        "hint",
        `goes with ${namesOf(this.rules.rule(row).antecedent)} · lift ${decimal(lift[row])}`,
      ),
    );
  }
}
