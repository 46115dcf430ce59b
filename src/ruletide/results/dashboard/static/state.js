// All that the user has chosen is in the URL's fragment, and the page is drawn from that alone.

let state = {};

function readState() {
  state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** The address of this state with some changes. A blank value removes a choice. */
function href(changes) {
  const chosen = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(chosen)}`;
}

/** With `replace`, as for each letter that is typed, Back skips the step. */
function go(changes, { replace = false } = {}) {
  readState(); // a link may have been followed since the last drawing
  history[replace ? "replaceState" : "pushState"](null, "", href(changes));
  draw();
}

/** A choice that is a list of items, or none if the address was mangled. */
function listIn(name) {
  try {
    return JSON.parse(state[name]).map(String);
  } catch {
    return [];
  }
}

const toView = (view) => ({ view, product: "", open: "", page: "" });
const toProduct = (product) => ({ ...toView("product"), product, search: "" });

/** One detail is open at a time. It is known by where it was chosen, and by what it is about. */
const detailKey = (place, subject) => `${place}:${JSON.stringify(subject)}`;
const toggle = (key) => go({ open: state.open === key ? "" : key });

function openIn(place) {
  try {
    const sides =
      state.open.startsWith(`${place}:`) && JSON.parse(state.open.slice(place.length + 1));
    return [0, 1].map((at) => sides[at].map(String));
  } catch {
    return null;
  }
}

function draw() {
  readState();
  preact.render(html`<${App} />`, document.getElementById("page"));
}
