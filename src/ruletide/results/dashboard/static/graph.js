// The graph of items: an arrow from each item on a rule's left to each on its right.

const MOST_NODES = 24;
const MOST_LINKS = 34;
const LINE = 12; // of a label, in pixels

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** The links of the shortest and strongest rules. A longer rule that adds no item adds only clutter. */
function network(rules, rows, area) {
  const { offsets } = rules.sides;
  const size = (side) => offsets[side + 1] - offsets[side];
  const { count, lift } = rules.columns;
  const [lengths, surplus] = [new Uint32Array(count.length), new Float64Array(count.length)];
  for (const row of rows) {
    lengths[row] = size(rules.antecedent[row]) + size(rules.consequent[row]);
    surplus[row] = count[row] * (1 - 1 / lift[row]); // baskets beyond what chance gives
  }
  const [nodes, links] = [new Map(), []];
  const predicted = new Set();
  for (const row of rows
    .toSorted((a, b) => lengths[a] - lengths[b] || surplus[b] - surplus[a])
    .subarray(0, 2000)) {
    const [left, right] = [rules.antecedent[row], rules.consequent[row]].map((side) =>
      rules.membersOf(side),
    );
    const added = [...left, ...right].filter((member) => !nodes.has(member));
    const needed = added.reduce((sum, member) => sum + roomFor(rules.names[member]), 0);
    if (needed > area || nodes.size + added.length > MOST_NODES || links.length >= MOST_LINKS)
      continue;
    if (lengths[row] > 2 && right.every((member) => predicted.has(member))) continue;
    area -= needed;
    for (const member of added) nodes.set(member, { item: rules.items[member], baskets: 0 });
    for (const member of [...left, ...right]) {
      nodes.get(member).baskets = Math.max(nodes.get(member).baskets, count[row]);
    }
    for (const to of right) {
      predicted.add(to);
      links.push(...left.map((from) => ({ from: nodes.get(from), to: nodes.get(to), row })));
    }
  }
  return { nodes: [...nodes.values()], links };
}

/** Links pull and neighbours push. Nodes start where they were, so a new window moves them little. */
function settle(nodes, links, before, width, height) {
  const room = 0.8 * Math.sqrt((width * height) / Math.max(nodes.length, 8));
  const stretch = (width / height) ** 0.4; // to fill a wide card
  const isNew = nodes.filter((node) => !before.has(node.item)).length > nodes.length / 3;
  nodes.forEach((node, at) => {
    const angle = (2 * Math.PI * at) / nodes.length;
    const fresh = {
      x: width * (0.5 + 0.3 * Math.cos(angle)),
      y: height * (0.5 + 0.3 * Math.sin(angle)),
    };
    ({ x: node.x, y: node.y } = (!isNew && before.get(node.item)) || fresh);
  });
  const pull = (one, other, force) => {
    const [dx, dy] = [other.x - one.x, other.y - one.y];
    const distance = Math.hypot(dx / stretch, dy * stretch) || 1;
    const share = force(distance) / distance;
    [one.x, one.y] = [one.x + dx * share, one.y + dy * share];
    [other.x, other.y] = [other.x - dx * share, other.y - dy * share];
  };
  for (let step = 0; step < 200; step++) {
    for (const { from, to } of links) pull(from, to, (distance) => 0.08 * (distance - 0.85 * room));
    nodes.forEach((one, at) => {
      for (const other of nodes.slice(at + 1))
        pull(one, other, (distance) => -0.1 * Math.max(1.25 * room - distance, 0));
    });
    for (const node of nodes) {
      node.x = Math.min(Math.max(node.x, 54), width - 54);
      node.y = Math.min(Math.max(node.y, 52), height - 52);
    }
  }
}

/** Up to three short lines, broken at spaces and after `=`, and within a word only if need be. */
function wrapped(name) {
  const lines = name.match(/\S.{0,13}(?:(?=\s|$)|(?<==))|\S{14}/gu) ?? [];
  return lines.length > 3 ? [lines[0], `${lines[1]}…`, lines.at(-1)] : lines;
}

const roomFor = (name) => 4000 + 5000 * wrapped(name).length; // square pixels

class Graph {
  places = new Map();

  constructor(onChoose, onItem) {
    Object.assign(this, { onChoose, onItem });
    new ResizeObserver(() => {
      this.places.clear();
      if (this.rules) this.draw();
    }).observe($("graph"));
  }

  show(rules, rows) {
    Object.assign(this, { rules, rows });
    $("linked").textContent = rows.length
      ? "the simplest strong rules; thicker is more confident"
      : "";
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = $("graph");
    const { nodes, links } = network(this.rules, this.rows, width * height);
    settle(nodes, links, this.places, width, height);
    this.places = new Map(nodes.map((node) => [node.item, node]));
    const most = Math.max(...nodes.map((node) => node.baskets));
    for (const node of nodes) node.radius = 4 + 9 * Math.sqrt(node.baskets / most);
    $("graph").lastElementChild.replaceChildren(
      ...links.map((link) => this.arrow(link)),
      ...nodes.map((node) => this.dot(node, links)),
    );
  }

  arrow({ from, to, row }) {
    const [rule, confidence] = [this.rules.rule(row), this.rules.columns.confidence[row]];
    // It bends, so that the arrow back is seen too.
    const bend = {
      x: (from.x + to.x) / 2 + (to.y - from.y) / 6,
      y: (from.y + to.y) / 2 - (to.x - from.x) / 6,
    };
    const short = (to.radius + 3) / (Math.hypot(to.x - bend.x, to.y - bend.y) || 1);
    const d = `M${from.x} ${from.y}Q${bend.x} ${bend.y} ${to.x + (bend.x - to.x) * short} ${to.y + (bend.y - to.y) * short}`;
    const title = `${namesOf(rule.antecedent)} → ${namesOf(rule.consequent)}, ${percent(confidence)}`;
    const path = shape(
      "path",
      { d, stroke: "#55b3b0", "stroke-width": 0.8 + 2.6 * confidence ** 2 },
      shape("title", {}, title),
    );
    path.onclick = () => this.onChoose(rule);
    return path;
  }

  dot(node, links) {
    const { item, x, y, radius } = node;
    // The label goes on the side that the arrows don't.
    const others = links.flatMap(({ from, to }) =>
      from === node ? [to] : to === node ? [from] : [],
    );
    const above = others.reduce((sum, other) => sum + other.y - y, 0) > 0;
    const name = nameOf(item);
    const lines = wrapped(name);
    const top = above ? -radius - 5 - LINE * (lines.length - 1) : radius + LINE + 1;
    const dot = shape(
      "g",
      { class: "node", transform: `translate(${x} ${y})` },
      shape("title", {}, name),
      shape("circle", { r: radius }),
      ...lines.map((line, at) => shape("text", { y: top + LINE * at }, line)),
    );
    dot.onclick = () => this.onItem(name);
    return dot;
  }
}
