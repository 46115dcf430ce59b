// All the rules: the thresholds and the search, and which snapshot answers them.

const THRESHOLDS = {
  support: {
    label: "Support at least, %",
    unit: 100,
    min: 0.0001,
    max: 100,
    title: "The share of baskets that hold all the rule's items",
  },
  confidence: {
    label: "Confidence at least, %",
    unit: 100,
    min: 0,
    max: 100,
    title: "Of the baskets with the left side, the share that have the right side too",
  },
  lift: {
    label: "Lift at least",
    unit: 1,
    min: 0,
    title: "How many times more often than by chance",
  },
};
const NO_FILTERS = { search: "", support: "", confidence: "", lift: "", page: "" };

/** The thresholds that the user has set, as shares. */
function chosenThresholds() {
  const set = Object.entries(THRESHOLDS).filter(([name]) => Number(state[name] || NaN) >= 0);
  return Object.fromEntries(
    set.map(([name, { unit }]) => [name, Number((state[name] / unit).toPrecision(12))]),
  );
}

/** The chosen window's rules, or the open window's if only mining again can meet the thresholds. */
function useRules() {
  const [window, least] = [state.window ?? "latest", chosenThresholds()];
  const { support, confidence } = least;
  const parse = (answer) => new Rules(answer);
  const own = useAnswer(`rules/${window}`, {}, parse);
  const isSet = support !== undefined || confidence !== undefined;
  const isLacking = own.data ? own.data.lacks(least) : isSet && own.error && !own.isFailing;
  const canMine = source.timing && (window === "latest" || window === "now");
  const lower = { min_support: support, min_count: support && "", min_confidence: confidence };
  const mined = useAnswer(isLacking && canMine && "rules/now", lower, parse);
  const request = mined ?? own;
  const rules = request.data;
  const reaching = useMemo(() => rules?.reaching(least), [rules, JSON.stringify(least)]);
  let note = null;
  if (mined)
    note = "These thresholds are below the process's own, so this is the open window, mined again.";
  else if (isLacking && rules?.min_confidence != null) {
    const floor = `${many(rules.min_count, "basket")} and a confidence of ${percent(rules.min_confidence)}`;
    note = `This snapshot holds only rules with at least ${floor}, so lower thresholds add none.`;
  }
  return { request, rules, reaching, note, own: own.data?.own ?? {} };
}

function Filters({ own, names = Object.keys(THRESHOLDS) }) {
  const box = (name) => {
    const { unit, ...attributes } = THRESHOLDS[name];
    const onChange = ({ target }) =>
      target.reportValidity() && go({ [name]: target.value, page: "" });
    return html`<${Box}
      id=${name}
      type="number"
      step="any"
      value=${state[name]}
      placeholder=${own[name]}
      onChange=${onChange}
      ...${attributes}
    />`;
  };
  const onInput = ({ target }) => go({ search: target.value, page: "" }, { replace: true });
  return html`<div class="filters">
    <${Box}
      id="search"
      type="search"
      label="Words in an item's name"
      value=${state.search}
      onInput=${onInput}
    />
    ${names.map(box)}
    <button id="reset" onClick=${() => go(NO_FILTERS)}>Reset</button>
  </div>`;
}

/** With an `item`, only the rules that have exactly that item, and no charts. */
function RulesView({ item }) {
  const { request, rules, reaching, note, own } = useRules();
  const rows = useMemo(() => {
    if (!rules) return [];
    const held = item
      ? rules.holding(
          reaching,
          rules.items.map((each) => each === item),
        )
      : reaching;
    return rules.matching(held, state.search ?? "");
  }, [rules, reaching, item, state.search]);
  const show = () => {
    let empty = item ? "It is in no rule at these thresholds." : "No rule meets these thresholds.";
    if (reaching.length && state.search?.trim()) empty = "No rule has such an item.";
    if (!rules.all.length) empty = rules.empty;
    return html`
      <${Coverage} of=${rules} />
      ${rows.length ? html`<${RuleTable} rules=${rules} rows=${rows} />` : html`<${Empty}>${empty}<//>`}
    `;
  };
  if (rules?.itemsets) {
    const show = () => html`<${Itemsets} of=${rules} item=${item} />`;
    return html`<${Card} id="rules" title="Itemsets">
      <${Filters} own=${own} names=${source.timing ? ["confidence"] : []} />
      <${Answer} request=${request}>${show}<//>
    <//>`;
  }
  const isCut = rules && rows.length < rules.all.length;
  const count = rules
    ? `${isCut ? `${whole(rows.length)} of ` : ""}${many(rules.all.length, "rule")}`
    : "Rules";
  const table = html`<${Card} id="rules" title=${item && rules ? `In ${count}` : count}>
    <${Filters} own=${own} />
    ${note && html`<${Notice}>${note}<//>`}
    <${Answer} request=${request}>${show}<//>
  <//>`;
  if (item) return table;
  return html`<div class="columns">
    <div class="column">${table}</div>
    ${
      rows.length > 0 &&
      html`<div class="column side narrow">
        <${Scatter} rules=${rules} rows=${rows} /><${Graph} rules=${rules} rows=${rows} />
      </div>`
    }
  </div>`;
}
