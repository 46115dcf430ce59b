// How items connect, as an arc diagram: each item has a line of its own, so no names overlap.

const MOST_NODES = 24;
const MOST_LINKS = 34;
const GRAPH = { line: 27, gutter: 64 };

/** The links of the shortest and strongest rules. A longer rule that adds no item adds only clutter. */
function linksOf(rules, rows) {
  const { offsets } = rules.sides;
  const size = (side) => offsets[side + 1] - offsets[side];
  const { count, lift } = rules.columns;
  const byLength = [];
  for (const row of rows)
    (byLength[size(rules.antecedent[row]) + size(rules.consequent[row])] ??= []).push(row);
  const surplus = (row) => count[row] * (1 - 1 / lift[row]); // baskets beyond what chance gives
  const candidates = [];
  for (const same of byLength.filter(Boolean)) {
    if (candidates.length < 2000)
      candidates.push(...same.sort((a, b) => surplus(b) - surplus(a)).slice(0, 2000));
  }
  const [nodes, predicted, links] = [new Set(), new Set(), []];
  for (const row of candidates) {
    const [left, right] = rules.sidesOf(row);
    const nAdded = [...left, ...right].filter((item) => !nodes.has(item)).length;
    if (nodes.size + nAdded > MOST_NODES || links.length >= MOST_LINKS) continue;
    if (left.length + right.length > 2 && right.every((item) => predicted.has(item))) continue;
    for (const item of [...left, ...right]) nodes.add(item);
    for (const to of right) {
      predicted.add(to);
      links.push(...left.map((from) => ({ from, to, row })));
    }
  }
  return links;
}

/** The items in an order that keeps those that are linked together. */
function inLinkedOrder(links) {
  const order = new Set();
  const visit = (item) => {
    if (order.has(item)) return;
    order.add(item);
    for (const { from, to } of links) if (from === item || to === item) [from, to].forEach(visit);
  };
  for (const { from } of links) visit(from);
  return [...order];
}

function Graph({ rules, rows }) {
  const links = useMemo(() => linksOf(rules, rows), [rules, rows]);
  const items = inLinkedOrder(links);
  const { line, gutter } = GRAPH;
  const arc = ({ from, to, row }) => {
    const sides = rules.sidesOf(row);
    const key = detailKey("arc", sides);
    // An arrow leaves a name a little below where one arrives, so that the arrow back is seen too.
    const [start, end] = [(items.indexOf(from) + 0.68) * line, (items.indexOf(to) + 0.36) * line];
    const bend = gutter - Math.min(14 + 0.55 * Math.abs(end - start), 1.3 * gutter);
    const d = `M${gutter} ${start}C${bend} ${start} ${bend} ${end} ${gutter - 2} ${end}`;
    const name = `${sides.map(namesOf).join(" → ")}, ${percent(rules.columns.confidence[row])}`;
    return html`<a
      key=${key + from + to}
      href=${href({ open: key })}
      aria-label=${name}
      class=${state.open === key ? "arc chosen" : "arc"}
    >
      <title>${name}</title>
      <path class="target" d=${d} />
      <path d=${d} stroke-width=${1 + 2 * rules.columns.confidence[row] ** 2} />
      <path class="head" d=${`M${gutter} ${end}l-8 -4v8z`} />
    </a>`;
  };
  const sides = openIn("arc");
  return html`<${Card} id="graph" title="How items connect">
    <div class="arcs" style=${`--line-height: ${line}px`}>
      <svg width=${gutter + 2} height=${items.length * line}>${links.map(arc)}</svg>
      <ul>
        ${items.map((item) => html`<li key=${item} title=${nameOf(item)}><${Item} item=${item} /></li>`)}
      </ul>
    </div>
    <p class="hint">The shortest rules that most exceed chance. Thicker is more confident.</p>
    ${sides && html`<${RuleDetail} rules=${rules} sides=${sides} isNamed />`}
  <//>`;
}
