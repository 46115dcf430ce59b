// The itemsets of a snapshot that was mined with no rules.

const ITEMSETS_AT_ONCE = 15;

/** With an `item`, only those that hold it. */
function Itemsets({ of: answer, item }) {
  const words = withoutAccents(state.search ?? "").split(" ");
  const found = answer.itemsets.filter(([items]) => {
    const names = withoutAccents(namesOf(items));
    return (!item || items.includes(item)) && words.every((word) => names.includes(word));
  });
  const shown = found.slice(0, shownOf("n_itemsets", ITEMSETS_AT_ONCE));
  const row = ([items, count]) =>
    html`<li key=${JSON.stringify(items)} class="row">
      <p><${Items} items=${items} /></p>
      ${`${many(count, "basket")} (${percent(count / answer.n_baskets)})`}
    </li>`;
  return html`
    <${Coverage} of=${answer} />
    <${Empty}>${answer.empty}${found.length === 0 && " There is no such itemset."}<//>
    <ul class="list">
      ${shown.map(row)}
    </ul>
    <${More} name="n_itemsets" shown=${shown.length} total=${found.length} step=${ITEMSETS_AT_ONCE} />
  `;
}
