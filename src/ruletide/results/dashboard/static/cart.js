// A cart to try. A live page asks the process; a saved one can only read its rules.

const OFFERS = 5;

const isCartByRules = () => !source.timing || state.using === "rules";

/** What `Snapshot.recommend` gives from some rows. `countsAs` has a taxonomy's groups. */
function offersByRules(rules, rows, items, countsAs) {
  const cart = items.flatMap((item) => [item, ...(countsAs.get(item) ?? [])]);
  const [applies, found] = [rules.within(cart), new Map()];
  for (const row of rows) {
    if (found.size >= OFFERS) break;
    if (!applies[rules.antecedent[row]]) continue;
    const [left, right] = rules.sidesOf(row);
    for (const item of right.filter((each) => !cart.includes(each) && !found.has(each))) {
      found.set(
        item,
        `in ${percent(rules.columns.confidence[row])} of the baskets with ${namesOf(left)}`,
      );
    }
  }
  return [...found].slice(0, OFFERS).map(([item, reason]) => ({ item, reason }));
}

const Offers = ({ offers, add, empty }) => html`
  <ul class="list offers">
    ${offers.map(
      ({ item, reason }) =>
        html`<li key=${item} class="row">
          <p>
            <span class="then"><${Item} item=${item} /></span><span class="hint">${reason}</span>
          </p>
          <button aria-label=${`Add ${nameOf(item)}`} onClick=${() => add(item)}>Add</button>
        </li>`,
    )}
  </ul>
  ${offers.length === 0 && html`<${Empty}>${empty}<//>`}
`;

function ServerOffers({ items, add }) {
  const show = (answer) =>
    html`<${Coverage} of=${answer} /><${Offers}
        offers=${answer.offers}
        add=${add}
        empty="There is nothing to offer."
      />`;
  return html`<${Answer} request=${useAnswer("cart", { item: items })}>${show}<//>`;
}

/** What a saved page can still offer with an item when no rule applies. */
function Companions({ item, items, add }) {
  const { data, asked } = useAnswer("product", { item });
  if (!asked) return html`<p class="empty waiting" aria-busy="true">Loading…</p>`;
  const rows = data?.tables.find(({ kind }) => kind === "bundle")?.rows ?? [];
  const offers = rows
    .filter(({ pair }) => pair.includes(item))
    .map(({ pair, sentence }) => ({ item: pair.find((each) => each !== item), reason: sentence }))
    .filter((offer) => !items.includes(offer.item));
  return (
    offers.length > 0 &&
    html`<section class="companions">
      <h3>Bought with ${nameOf(item)}</h3>
      <p class="coverage">${data.coverage}</p>
      <${Offers} offers=${offers.slice(0, OFFERS)} add=${add} />
    </section>`
  );
}

function BestSellers({ ranked, items, add }) {
  const offers = ranked
    .slice(0, OFFERS + items.length)
    .map((item, at) => ({ item, reason: `number ${at + 1} in all the sales, by baskets` }))
    .filter(({ item }) => !items.includes(item));
  return html`<section class="best-sellers">
    <h3>Best sellers</h3>
    <${Offers} offers=${offers.slice(0, OFFERS)} add=${add} empty="They are all in the cart." />
  </section>`;
}

function RuleOffers({ items, add }) {
  const [{ request, reaching, note }, catalogue] = [useRules(), useCatalogue()];
  const empty = items.length
    ? "No rule applies to this cart."
    : "Add items to see what to offer with them.";
  const companions = (item) => html`<${Companions} key=${item} ...${{ item, items, add }} />`;
  const list = ({ countsAs, items: ranked, is_ranked: isRanked }) => {
    const offers = offersByRules(request.data, reaching, items, countsAs);
    const needsOthers = !offers.length && !source.timing && items.length > 0;
    return html`<${Offers} offers=${offers} add=${add} empty=${empty} />
      ${needsOthers && items.map(companions)}
      ${needsOthers && isRanked && html`<${BestSellers} ...${{ ranked, items, add }} />`}`;
  };
  const show = (rules) => html`
    <${Coverage}
      of=${{ ...rules, coverage: `${rules.coverage}, by ${many(reaching.length, "rule")}` }}
    />
    ${note && html`<${Notice}>${note}<//>`}
    <${Answer} request=${catalogue}>${list}<//>
  `;
  return html`<${Answer} request=${request}>${show}<//>`;
}

function CartView() {
  const items = listIn("cart");
  // The button that was pressed is about to go, so the focus moves to the box.
  const fill = (filled) => {
    go({ cart: filled.length ? JSON.stringify([...new Set(filled)]) : "" });
    document.getElementById("cart-item").focus();
  };
  const add = (item) => fill([...items, item]);
  const held = (item) =>
    html`<button
      key=${item}
      class="item held"
      aria-label=${`Remove ${nameOf(item)}`}
      onClick=${() => fill(items.filter((each) => each !== item))}
    >
      ${nameOf(item)}
    </button>`;
  const isByRules = isCartByRules();
  return html`<div class="columns">
    <div class="column side narrow">
      <${Card} id="cart" title="Try a cart">
        <${Picker} id="cart-item" label="Add an item" list="products" onPick=${add} />
        <p>${items.map(held)}</p>
        ${
          source.timing &&
          html`<label class="check">
            <input
              type="checkbox"
              autocomplete="off"
              checked=${isByRules}
              onChange=${() => go({ using: isByRules ? "" : "rules" })}
            />
            Offer only from the rules that meet the thresholds
          </label>`
        }
      <//>
    </div>
    <div class="column">
      <${Card} id="offers" title="What to offer"
        ><${isByRules ? RuleOffers : ServerOffers} items=${items} add=${add}
      /><//>
    </div>
  </div>`;
}
