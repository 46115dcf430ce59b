// An item's or a rule's share over time, as bars that the pointer or the arrow keys read.

function Bars({ chart: { title, labels, counts, totals, gap } }) {
  const [chosen, choose] = useState(null);
  const shares = counts.map((count, at) =>
    count === null || !totals[at] ? null : count / totals[at],
  );
  const top = Math.max(...shares) || 1;
  const at = Math.min(chosen ?? shares.findLastIndex((share) => share !== null), shares.length - 1);
  const reading =
    shares[at] === null
      ? (gap ?? "no such baskets")
      : `${whole(counts[at])} of ${many(totals[at], "basket")} (${percent(shares[at])})`;
  const bar = (share, step) =>
    html`<span class=${step === at ? "bar chosen" : "bar"} onPointerEnter=${() => choose(step)}
      >${share !== null && html`<i style=${{ height: `${(100 * share) / top}%` }} />`}</span
    >`;
  return html`<figure class="trend">
    <figcaption>${title}</figcaption>
    <div class="plot">
      <div class="scale"><span>${percent(top)}</span><span>0%</span></div>
      <div
        class="bars"
        tabindex="0"
        role="slider"
        aria-label=${title}
        aria-valuemin="0"
        aria-valuemax=${shares.length - 1}
        aria-valuenow=${at}
        aria-valuetext=${`${labels[at]}: ${reading}`}
        onKeyDown=${(event) => choose(stepped(event, at, shares.length) ?? chosen)}
      >
        ${shares.map(bar)}
      </div>
      <div class="ends">
        <span>${labels[0]}</span><span>${labels.length > 1 && labels.at(-1)}</span>
      </div>
    </div>
    ${at >= 0 && html`<p class="reading">${labels[at]}: <b>${reading}</b></p>`}
  </figure>`;
}

/** In the steps of the open window, and in the windows of the history. */
function Trend({ sides: [left, right] }) {
  const now = useAnswer("trend", { left, right });
  const past = useAnswer(source.timing && source.outline.windows.length > 1 && "history", {
    left,
    right,
  });
  const asked = [now, past].filter(Boolean);
  const isBlank = asked.every(({ data }) => data?.charts.length === 0);
  const charts = ({ charts }) => charts.map((chart) => html`<${Bars} chart=${chart} />`);
  return html`
    ${asked.map((request) => html`<${Answer} key=${request.path} request=${request}>${charts}<//>`)}
    ${isBlank && html`<${Empty}>${now.data.note ?? "There are too few sales for a trend."}<//>`}
  `;
}

const Trends = ({ of }) =>
  html`<div class="trends">
    ${of.map((sides) => html`<${Trend} key=${JSON.stringify(sides)} sides=${sides} />`)}
  </div>`;
