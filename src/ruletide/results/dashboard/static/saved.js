// The saved page's source: the answers are inside it, compressed, by path and then by group.

const packed = JSON.parse(document.getElementById("data").text);
const unpacked = new Map();

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

/** The answers about single items are packed together, as a list `each` of subjects and answers. */
async function about(text, subject) {
  if (!unpacked.has(text)) {
    const { each, ...common } = await unpack(text);
    unpacked.set(text, [common, new Map(each.map(([key, own]) => [JSON.stringify(key), own]))]);
  }
  const [common, answers] = unpacked.get(text);
  return [common, answers.get(JSON.stringify(subject))];
}

const source = {
  outline: null,

  async ask(path, { group = "", item, left, right }) {
    path = path.replace(/latest$/, this.outline?.latest);
    const byGroup = new Map(Object.entries(packed[path] ?? {}));
    const text = byGroup.get(group) ?? (path === "groups" ? byGroup.get("") : null);
    if (!text) throw new Refusal(`This window has no baskets${group && ` in the group ${group}`}.`);
    if (path === "product") return Object.assign({}, ...(await about(text, item)));
    if (path !== "trend") return unpack(text);
    const [{ shared, note }, chart] = await about(text, [left, right]);
    if (!chart) return { charts: [], note };
    const totals = chart.totals.length ? chart.totals : shared.totals;
    return { charts: [{ ...chart, labels: shared.labels, totals }] };
  },
};

source.outline = await source.ask("outline", {});
start();
