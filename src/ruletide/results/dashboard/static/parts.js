// The small pieces that the views share.

const Notice = ({ children }) => html`<p class="notice" role="status">${children}</p>`;
const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

const Card = ({ id, title, children }) =>
  html`<section id=${id} class="card">${title && html`<h2>${title}</h2>`}${children}</section>`;

/** What an answer is about. It comes with the answer, so the two can't disagree. */
const Coverage = ({ of: { coverage, narrowed = [], notes = [] } }) => html`
  ${coverage && html`<p class="coverage">${coverage}</p>`}
  ${narrowed.length > 0 && html`<p class="narrowed">${narrowed.join(" ")}</p>`}
  ${notes.map((note) => html`<${Notice}>${note}<//>`)}
`;

const Item = ({ item }) => html`<a class="item" href=${href(toProduct(item))}>${nameOf(item)}</a>`;
const Items = ({ items }) => items.map((item) => html`<${Item} key=${item} item=${item} />`);

const RuleName = ({ sides: [left, right] }) =>
  html`<${Items} items=${left} /><span class="word">→</span
    ><span class="then"><${Items} items=${right} /></span>`;

/** Opens a row's detail. The row takes a click too, by `opening`. */
const Opener = ({ of: key, label }) =>
  html`<button
    class="opener"
    aria-expanded=${state.open === key}
    aria-label=${`Details of ${label}`}
  />`;

const opening = (key) => ({
  class: state.open === key ? "row chosen" : "row",
  onClick: ({ target }) => target.closest("a") || toggle(key),
});

/** It comes right after what was chosen, and is brought into view. */
function Detail({ children }) {
  const box = useRef();
  useLayoutEffect(() => box.current.scrollIntoView({ block: "nearest" }), [state.open]);
  return html`<div class="detail" ref=${box}>${children}</div>`;
}

/** The focus goes back to the row's button, if it was in the detail. */
function closeOnEscape({ key, target }) {
  if (key !== "Escape" || !state.open || target.matches("input, select")) return;
  if (target.closest(".detail")) document.querySelector(".opener[aria-expanded=true]")?.focus();
  go({ open: "" });
}

/** A text box that shows a choice, and is left alone while that stays the same. */
function Box({ label, value = "", ...attributes }) {
  const box = useRef();
  useLayoutEffect(() => {
    if (box.current.value !== value) box.current.value = value;
  }, [value]);
  return html`<label>${label}<input ref=${box} autocomplete="off" ...${attributes} /></label>`;
}

/** The width of an element in pixels, for a drawing whose text must not be scaled. */
function useWidth() {
  const [box, [width, setWidth]] = [useRef(), useState(0)];
  useLayoutEffect(() => {
    setWidth(box.current.clientWidth);
    const observer = new ResizeObserver(([{ target }]) => setWidth(target.clientWidth));
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return [box, width];
}

/** Where an arrow key, Home or End moves to among `length` places, or null for another key. */
function stepped(event, at, length) {
  const moves = { ArrowRight: at + 1, ArrowDown: at + 1, ArrowLeft: at - 1, ArrowUp: at - 1 };
  const next = { ...moves, Home: 0, End: length - 1 }[event.key];
  if (next === undefined || !length) return null;
  event.preventDefault();
  return Math.min(Math.max(next, 0), length - 1);
}

/** A button that lists more of something. It stays when all are shown, to keep the focus. */
const More = ({ name, shown, total, step }) =>
  total > step &&
  html`<button
    class="more"
    onClick=${() => go({ [name]: shown < total ? shown + 4 * step : "" }, { replace: true })}
  >
    ${shown < total ? `Show more (${whole(shown)} of ${whole(total)})` : "Show fewer"}
  </button>`;

const shownOf = (name, step) => Number(state[name]) || step;
