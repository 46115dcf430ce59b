// Making elements, and wording numbers and times. Names only ever become text nodes.

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const span = (className, ...children) => element("span", { className }, ...children);

// An item is held as its JSON, which keeps 1 and "1" apart.
const nameOf = (item) => (item.startsWith('"') ? JSON.parse(item) : item);
const namesOf = (items) => items.map(nameOf).join(" + ");
const chips = (items) => items.map((item) => span("item", nameOf(item)));
const ruleChips = (rule) => [
  ...chips(rule.antecedent),
  span("arrow", "→"),
  span("then", ...chips(rule.consequent)),
];

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const fixed = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const brief = formatter({ maximumSignificantDigits: 3 });
const decimal = (value) =>
  Number.isNaN(value) ? "–" : Math.abs(value) < 1 ? brief(value) : fixed(value);
const percent = (share) =>
  `${share < 0.001 ? brief(100 * share) : (100 * share).toFixed(share < 0.01 ? 2 : 1)}%`;
const many = (count, thing) => `${whole(count)} ${thing}${count === 1 ? "" : "s"}`;

// Times are shown on the shop's clock, wherever the browser is.
const wallClock = (time) => time.slice(0, 19);

function moment(time) {
  const date = new Date(`${wallClock(time)}Z`);
  const day = date.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
  return `${day} ${time
    .slice(11, 19)
    .replace(/:00$/, "")
    .replace(/^00:00$/, "")}`.trim();
}

const windowName = ({ sequence, end }) => (end ? `Up to ${moment(end)}` : `Window ${sequence}`);

// A select is rebuilt only when it differs, and not while it may be open.
function offer(select, choices) {
  const listed = JSON.stringify(choices);
  select.hidden = choices.length < 2;
  if (select.dataset.listed === listed || document.activeElement === select) return;
  const chosen = select.value;
  select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  select.dataset.listed = listed;
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
}

const offerGroups = (groups) =>
  offer(
    $("group"),
    [...new Set(groups.filter(Boolean))].sort().map((group) => [group, group]),
  );

// A window that is empty, or that failed, has no group, and stands for them all.
const isOfGroup = ({ group }) => !group || group === $("group").value;
