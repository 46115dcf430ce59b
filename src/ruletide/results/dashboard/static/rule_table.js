// The table of rules, a page at a time, and one rule in words.

const PAGE = 15;
const HEADINGS = {
  antecedent: "Baskets with",
  consequent: "Also have",
  count: "Baskets",
  support: "Support",
  confidence: "Confidence",
  lift: "Lift",
};

/** All of a column's values get the same decimals, which Python chose. */
function columnFormat(rules, name) {
  const decimals = name === "count" ? 0 : rules.decimals[name];
  const format = formatter({
    style: name === "support" || name === "confidence" ? "percent" : "decimal",
    notation: decimals === null ? "scientific" : "standard",
    minimumFractionDigits: decimals ?? 2,
    maximumFractionDigits: decimals ?? 2,
  });
  return (value) => (Number.isNaN(value) ? "–" : format(value));
}

function RuleDetail({ rules, sides, isNamed }) {
  const row = useMemo(() => rules.find(sides), [rules, JSON.stringify(sides)]);
  const [left, right] = [rules.antecedent, rules.consequent].map(
    (of) => rules.sides.count[of[row]],
  );
  const all = rules.narrowed.length || state.group ? `these ${whole(rules.n_baskets)}` : "all";
  const sentence = () => [
    `Of ${many(left, "basket")} with ${namesOf(sides[0])}, `,
    html`<b>${percent(rules.columns.confidence[row])}</b>`,
    ` also have ${namesOf(sides[1])}, against `,
    html`<b>${percent(right / rules.n_baskets)}</b>`,
    ` of ${all} baskets.`,
  ];
  return html`<${Detail}>
    ${isNamed && html`<p><${RuleName} sides=${sides} /></p>`}
    <p class="sentence">${row === undefined ? "It is not a rule in this window." : sentence()}</p>
    <${Trends} of=${[sides]} />
  <//>`;
}

function RuleRow({ rules, row, formats }) {
  const sides = rules.sidesOf(row);
  const key = detailKey("rule", sides);
  const figure = ([name, format]) =>
    html`<td class="figure" data-name=${HEADINGS[name] ?? name}>
      ${format(rules.columns[name][row])}
    </td>`;
  return html`
    <tr ...${opening(key)}>
      <td class="names"><${Items} items=${sides[0]} /></td>
      <td class="names then"><${Items} items=${sides[1]} /></td>
      ${formats.map(figure)}
      <td class="open"><${Opener} of=${key} label=${sides.map(namesOf).join(" → ")} /></td>
    </tr>
    ${
      state.open === key &&
      html`<tr class="wide">
        <td colspan=${formats.length + 3}><${RuleDetail} rules=${rules} sides=${sides} /></td>
      </tr>`
    }
  `;
}

function RuleTable({ rules, rows }) {
  const names = ["antecedent", "consequent", ...Object.keys(rules.columns)];
  const sortBy = names.find((name) => name === state.sort);
  const isDescending = state.order !== "up";
  const sorted = useMemo(
    () => (sortBy ? rules.sorted(rows, sortBy, isDescending) : rows),
    [rules, rows, sortBy, isDescending],
  );
  const formats = useMemo(
    () => names.slice(2).map((name) => [name, columnFormat(rules, name)]),
    [rules],
  );
  const last = Math.ceil(rows.length / PAGE);
  const page = Math.min(Math.max(parseInt(state.page) || 1, 1), last);
  const first = (page - 1) * PAGE;
  const shown = [...sorted.subarray(first, first + PAGE)];

  const heading = (name) => {
    const isFigure = name in rules.columns;
    const order = (name === sortBy ? isDescending : !isFigure) ? "up" : "";
    const sort = name === sortBy ? (isDescending ? "descending" : "ascending") : null;
    return html`<th key=${name} class=${isFigure ? "figure" : "names"} aria-sort=${sort}>
      <button onClick=${() => go({ sort: name, order, page: "" })}>
        ${HEADINGS[name] ?? name}
      </button>
    </th>`;
  };
  // A button that is `disabled` would drop the keyboard's focus.
  const turner = (to, label, mark) => {
    const isOff = to < 1 || to > last;
    return html`<button
      aria-label=${label}
      aria-disabled=${isOff}
      onClick=${() => isOff || go({ page: to })}
    >
      ${mark}
    </button>`;
  };
  return html`
    <div class="scroll">
      <table>
        <thead>
          <tr>
            ${names.map(heading)}
            <td />
          </tr>
        </thead>
        <tbody>
          ${shown.map((row) => html`<${RuleRow} key=${JSON.stringify(rules.sidesOf(row))} ...${{ rules, row, formats }} />`)}
        </tbody>
      </table>
    </div>
    <footer>
      <span class="hint range"
        >${whole(first + 1)}–${whole(first + shown.length)} of ${whole(rows.length)}</span
      >
      ${turner(page - 1, "Previous page", "‹")}${turner(page + 1, "Next page", "›")}
    </footer>
  `;
}
