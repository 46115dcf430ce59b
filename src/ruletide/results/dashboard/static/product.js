// One product: its trend, what it goes with and what replaces it, its news and its rules.

function ProductView() {
  const item = state.product;
  const request = useAnswer("product", { item });
  const title = useRef();
  useLayoutEffect(() => {
    scrollTo(0, 0);
    title.current.focus();
  }, [item]);
  const { tables, narrowed, is_limited: isLimited, is_unsold: isUnsold } = request.data ?? {};
  const none = isLimited
    ? "It is in none of this page's bundles."
    : "Nothing is bought with it more than chance explains.";
  // A live product that is not sold now may still have a past.
  const hasTrend = source.timing || !isUnsold;
  const hasNoBundle = !isUnsold && tables?.every(({ kind }) => kind !== "bundle");
  const about = (answer) =>
    html`<${Coverage} of=${answer} />${answer.sold && html`<p class="sold">${answer.sold}</p>`}`;
  return html`
    <h2 class="product" tabindex="-1" ref=${title}>${nameOf(item)}</h2>
    <${Answer} request=${request}>${about}<//>
    <div class="columns">
      <div class="column">
        ${hasNoBundle && html`<${Card} title="Bought together"><${Empty}>${none}<//><//>`}
        <${FindingsTables} tables=${tables ?? []} />
      </div>
      <div class="column side">
        ${hasTrend && html`<${Card} id="trend" title="Its trend"><${Trends} of=${[[[item], []]]} /><//>`}
        <${Stories} path="news" title="Its news" step=${4} item=${item} said=${narrowed} />
      </div>
    </div>
    <${RulesView} item=${item} />
  `;
}
