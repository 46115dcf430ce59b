// Support against confidence: a point for each rule, coloured by lift.

const MOST_POINTS = 1500;
const SCATTER = { height: 260, left: 42, right: 20, top: 10, bottom: 24 };

function extent(column, rows) {
  let [low, high] = [Infinity, -Infinity];
  for (const row of rows) [low, high] = [Math.min(low, column[row]), Math.max(high, column[row])];
  return [low, high];
}

/** The rows to draw from left to right, and the scales, which give places from 0 to 1. */
function scatterOf({ support, confidence, lift }, rows) {
  const [supports, confidences, lifts] = [support, confidence, lift].map((c) => extent(c, rows));
  const logScale = (low, high) => (value) => Math.log(value / low) / (Math.log(high / low) || 1);
  const across = logScale(supports[0] / 1.1, Math.min(supports[1] * 1.1, 1));
  const floor = Math.min(Math.floor(10 * confidences[0] + 1e-9), 9) / 10;
  const ceiling = Math.max(Math.ceil(10 * confidences[1] - 1e-9) / 10, floor + 0.1);
  const up = (share) => (share - floor) / (ceiling - floor);
  // Of rules that would be drawn over each other, only the one with the highest lift is.
  const side = Math.floor(Math.sqrt(MOST_POINTS)) - 1;
  const best = new Map();
  for (const row of rows) {
    const cell =
      rows.length <= MOST_POINTS
        ? row
        : Math.round(side * across(support[row])) * 100 + Math.round(side * up(confidence[row]));
    if (!(lift[best.get(cell)] >= lift[row])) best.set(cell, row);
  }
  const points = [...best.values()].sort((a, b) => support[a] - support[b] || a - b);
  const middle = Math.sqrt(supports[0] * supports[1]);
  const isWide = supports[1] > 1.5 * supports[0];
  const xTicks = isWide ? [supports[0], middle, supports[1]] : [middle];
  const tenths = Array.from({ length: 11 }, (_, tenth) => ceiling - tenth / 10);
  const yTicks = tenths.filter(
    (tick, at) => tick > floor - 1e-9 && (ceiling - floor < 0.55 || at % 2 === 0),
  );
  return { points, across, up, shade: logScale(...lifts), lifts, xTicks, yTicks };
}

function Scatter({ rules, rows }) {
  const [box, width] = useWidth();
  const { support, confidence, lift } = rules.columns;
  const { height, left, right, top, bottom } = SCATTER;
  const scatter = useMemo(() => scatterOf(rules.columns, rows), [rules, rows]);
  const { points, across, up, shade, lifts, xTicks, yTicks } = scatter;
  const x = (share) => left + across(share) * (width - left - right);
  const y = (share) => height - bottom - up(share) * (height - top - bottom);
  const place = (row) => ({ cx: x(support[row]), cy: y(confidence[row]) });
  const drawing = useMemo(() => {
    const dot = (row) =>
      html`<circle
        class="point"
        r=${points.length > 300 ? 3 : 5}
        ...${place(row)}
        style=${`--shade: ${100 * shade(lift[row])}%`}
      />`;
    return html`<g>
      ${yTicks.map(
        (tick) => html`
          <path class="grid" d=${`M${left} ${y(tick)}H${width - right}`} />
          <text x=${left - 8} y=${y(tick) + 4} text-anchor="end">${whole(100 * tick)}%</text>
        `,
      )}
      ${xTicks.map((tick) => html`<text x=${x(tick)} y=${height - 5} text-anchor="middle">${percent(tick)}</text>`)}
      ${points.toSorted((a, b) => lift[a] - lift[b]).map(dot)}
    </g>`;
  }, [scatter, width]);

  const sides = openIn("point");
  const chosen = useMemo(() => sides && rules.find(sides), [rules, state.open]) ?? null;
  const [hovered, hover] = useState(null);
  const choose = (row, options) => go({ open: detailKey("point", rules.sidesOf(row)) }, options);
  const nearest = ({ clientX, clientY, currentTarget }) => {
    const { left, top } = currentTarget.getBoundingClientRect();
    const distance = ({ cx, cy }) => Math.hypot(left + cx - clientX, top + cy - clientY);
    return points.reduce((a, b) => (distance(place(b)) < distance(place(a)) ? b : a));
  };
  const onKeyDown = (event) => {
    const at = stepped(event, points.indexOf(chosen), points.length);
    if (at !== null) choose(points[at], { replace: true });
  };
  const ring = (row) => row !== null && html`<circle class="ring" r="8" ...${place(row)} />`;
  const pointed = points.includes(hovered) ? hovered : null;
  return html`<${Card} id="scatter" title="Support against confidence">
    <div ref=${box}>
      <svg
        width=${width}
        height=${height}
        tabindex="0"
        role="application"
        aria-label="Support against confidence. The arrow keys choose a rule."
        onClick=${(event) => choose(nearest(event))}
        onMouseMove=${(event) => hover(nearest(event))}
        onMouseLeave=${() => hover(null)}
        onKeyDown=${onKeyDown}
      >
        ${pointed !== null && html`<title>${rules.sidesOf(pointed).map(namesOf).join(" → ")}</title>`}
        ${width > 0 && [drawing, ring(points.includes(chosen) ? chosen : null), ring(pointed)]}
      </svg>
    </div>
    <p class="hint">
      ${"Support runs across, and confidence up. "}
      <span class="key">Lift: ${brief(lifts[0])} <span class="shades" /> ${brief(lifts[1])}.</span>
      ${points.length < rows.length && " Where rules overlap, only the highest lift is drawn."}
    </p>
    ${sides && html`<${RuleDetail} rules=${rules} sides=${sides} isNamed />`}
  <//>`;
}
