// The two Plotly charts: all the rules at a glance, and one rule over time.

const MOST_POINTS = 1500;
const TIDE = "#0b7f86";
const LIFT_COLOURS = [
  [0, "#f2c14e"],
  [0.3, "#62bd91"],
  [0.6, TIDE],
  [1, "#1d2260"],
];
const SUPPORT_TICKS = [1e-4, 0.001, 0.01, 0.1, 1, 10, 100].flatMap((ten) => [
  ten,
  2 * ten,
  5 * ten,
]);
const AXIS = { gridcolor: "#edf1f3", zeroline: false, automargin: true };
const LAYOUT = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#5d6f78" },
  margin: { l: 8, r: 8, t: 6, b: 8 },
  hoverlabel: {
    bgcolor: "#0d2f3a",
    bordercolor: "#0d2f3a",
    font: { color: "white" },
    align: "left",
  },
  showlegend: false,
};

// Plotly reads its labels as HTML.
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const plot = (chart, traces, layout) =>
  Plotly.react(chart, traces, { ...structuredClone(LAYOUT), ...layout }, { displayModeBar: false });

// A chart's card changes size with its neighbours, and not only with the window.
const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries)
    if (target.data && target.offsetWidth) Plotly.Plots.resize(target);
});
resizer.observe($("scatter"));
resizer.observe($("history"));

/** Of rules that would be drawn over each other, the one with the highest lift. */
function thinned({ support, confidence, lift }, rows) {
  if (rows.length <= MOST_POINTS) return [...rows];
  const cells = Math.floor(Math.sqrt(MOST_POINTS));
  const [across, up] = [(row) => Math.log(support[row]), (row) => confidence[row]].map((place) => {
    const low = rows.reduce((least, row) => Math.min(least, place(row)), Infinity);
    const high = rows.reduce((most, row) => Math.max(most, place(row)), -Infinity);
    return (row) => Math.round(((place(row) - low) / (high - low || 1)) * (cells - 1));
  });
  const best = new Map();
  for (const row of rows) {
    const cell = across(row) * cells + up(row);
    if (!(lift[best.get(cell)] >= lift[row])) best.set(cell, row);
  }
  return [...best.values()];
}

/** Most rules are rare, so a wide spread of supports is drawn on a log scale. */
function supportScale(supports) {
  if (!(Math.max(...supports) > 5 * Math.min(...supports))) return { type: "linear", nticks: 6 };
  return {
    type: "log",
    tickvals: SUPPORT_TICKS,
    ticktext: SUPPORT_TICKS.map((tick) => `${brief(tick)}%`),
  };
}

function drawScatter(rules, rows, onChoose) {
  const { support, confidence, lift } = rules.columns;
  const points = thinned(rules.columns, rows).sort((a, b) => lift[a] - lift[b]);
  const hover = (row) => {
    const { antecedent, consequent } = rules.rule(row);
    return (
      `<b>${plain(namesOf(antecedent))} → ${plain(namesOf(consequent))}</b><br>` +
      `support ${percent(support[row])}, confidence ${percent(confidence[row])}, lift ${decimal(lift[row])}`
    );
  };
  const trace = {
    mode: "markers",
    x: points.map((row) => 100 * support[row]),
    y: points.map((row) => 100 * confidence[row]),
    hovertext: points.map(hover),
    hoverinfo: "text",
    marker: {
      size: points.length > 300 ? 6 : 10,
      color: points.map((row) => lift[row]),
      colorscale: LIFT_COLOURS,
      line: { color: "white", width: 0.7 },
      colorbar: { title: { text: "Lift" }, thickness: 8, outlinewidth: 0, xpad: 4 },
    },
  };
  const chart = $("scatter");
  plot(chart, [trace], {
    xaxis: {
      ...AXIS,
      title: { text: "Support", standoff: 4 },
      ticksuffix: "%",
      ...supportScale(trace.x),
    },
    yaxis: { ...AXIS, title: { text: "Confidence", standoff: 6 }, ticksuffix: "%" },
    uirevision: supportScale(trace.x).type, // a new window keeps the zoom
  });
  chart.removeAllListeners("plotly_click");
  chart.on("plotly_click", ({ points: [{ pointIndex }] }) =>
    onChoose(rules.rule(points[pointIndex])),
  );
  $("drawn").textContent = points.length < rows.length ? "overlaps are thinned" : "";
}

/** A window in which it was not a rule leaves a gap. */
function drawHistory(points) {
  const timed = points.every((point) => point.end);
  const trace = {
    mode: "lines+markers",
    x: points.map((point) => (timed ? wallClock(point.end) : point.sequence)),
    y: points.map(({ rule }) => rule && 100 * rule.confidence),
    hovertext: points.map(({ rule, ...point }) =>
      rule
        ? `<b>${windowName(point)}</b><br>confidence ${percent(rule.confidence)}, ${many(rule.count, "basket")}, lift ${decimal(rule.lift)}`
        : "",
    ),
    hoverinfo: "text",
    line: { color: TIDE, width: 2 },
    marker: { size: 4 },
    cliponaxis: false,
  };
  const range = points.length > 1 ? [trace.x[0], trace.x.at(-1)] : undefined;
  const across = timed
    ? { type: "date", nticks: 6 }
    : { type: "linear", dtick: Math.ceil(points.length / 4), tickprefix: "window " };
  // With room above and below, a wobble of half a point doesn't look like news.
  const shares = trace.y.filter((share) => share !== null);
  const up = shares.length
    ? [Math.max(Math.min(...shares) - 5, 0), Math.min(Math.max(...shares) + 5, 101)]
    : [0, 100];
  plot($("history"), [trace], {
    xaxis: { ...AXIS, showgrid: false, fixedrange: true, range, ...across },
    yaxis: {
      ...AXIS,
      title: { text: "Confidence", standoff: 6 },
      ticksuffix: "%",
      fixedrange: true,
      nticks: 5,
      range: up,
    },
  });
}
