// The frame of the page: its menus, and the view that the state names.

const VIEWS = {
  "": { name: "Overview", View: Overview },
  news: { name: "News", View: NewsView },
  rules: { name: "Rules", View: RulesView },
  cart: { name: "Cart", View: CartView },
  stream: { name: "Stream", View: StreamView, isLive: true },
};

function chosenView() {
  if (state.view === "product" && state.product) return { View: ProductView };
  const view = Object.hasOwn(VIEWS, state.view) && VIEWS[state.view];
  return view && (source.timing || !view.isLive) ? view : VIEWS[""];
}

/** A window's number means another window once a process has started afresh, so it has its run. */
const isChosenWindow = ({ id }) => id === state.window && state.run === source.outline.run;
const isWindowKnown = () =>
  !state.window ||
  (state.window === "now" && source.timing) ||
  source.outline.windows.some(isChosenWindow);

function WindowMenu() {
  const { windows } = source.outline;
  if (!windows.length && !state.window) return null;
  const onChange = ({ target: { value } }) =>
    go({ window: value, run: Number(value) > 0 && source.outline.run, page: "" });
  return html`<select
    id="window"
    aria-label="Window"
    autocomplete="off"
    value=${isWindowKnown() ? (state.window ?? "") : "gone"}
    onChange=${onChange}
  >
    <option value="">${source.timing ? "Latest" : "Last whole window"}</option>
    ${source.timing && html`<option value="now">Open window, now</option>`}
    ${!isWindowKnown() && html`<option value="gone" disabled>Window ${state.window} (gone)</option>`}
    ${windows.map(({ id, name }) => html`<option key=${id} value=${id}>${name}</option>`)}
  </select>`;
}

function GroupMenu({ groups }) {
  const options = useMemo(
    () =>
      [...new Set([...groups, state.group])]
        .sort(new Intl.Collator("en", { numeric: true }).compare)
        .map((group) => html`<option key=${group} value=${group}>${group}</option>`),
    [groups.join("\n"), groups.includes(state.group) || state.group],
  );
  return html`<select
    id="group"
    aria-label=${source.outline.by}
    autocomplete="off"
    value=${state.group}
    onChange=${({ target }) => go({ group: target.value, page: "" })}
  >
    ${options}
  </select>`;
}

/** The view, or why what the address names can't be shown. Nothing else is shown in its place. */
function Content({ groups }) {
  const { View } = chosenView();
  const instead = (text, link, changes) =>
    html`<${Notice}>${text} <a href=${href(changes)}>${link}</a><//>`;
  if (View === StreamView) return html`<${View} />`;
  if (state.group && !groups) {
    return instead(
      `These baskets are not split into groups, so there is no ${state.group}.`,
      "Show all the baskets",
      { group: "" },
    );
  }
  if (groups && !state.group) {
    return html`<${Answer} request=${groups}
      >${() => html`<${Empty}>No group has any baskets yet.<//>`}<//
    >`;
  }
  if (!isWindowKnown() && View !== NewsView) {
    const why = "has left the history, or was of an earlier run";
    return instead(`Window ${state.window} ${why}.`, "Show the latest", { window: "", run: "" });
  }
  return html`<${View} />`;
}

function Frame({ tools, children }) {
  const tab = ([view, each]) =>
    (source.timing || !each.isLive) &&
    html`<a href=${href(toView(view))} aria-current=${each === chosenView() ? "page" : null}
      >${each.name}</a
    >`;
  return html`
    <header>
      <div class="brand">
        <svg viewBox="0 0 32 32" aria-hidden="true">
          <path d="M3 12q6.5-8 13 0t13 0M3 22q6.5-8 13 0t13 0" />
        </svg>
        <h1>What sells together</h1>
        ${source.timing && html`<${Pulse} />`}
      </div>
      <div class="tools">${tools}</div>
      <nav>${tools && Object.entries(VIEWS).map(tab)}</nav>
    </header>
    <main>${source.timing && !source.isLocked && html`<${Problems} />`}${children}</main>
  `;
}

function Board() {
  const groups = useAnswer(source.outline.by && "groups", { group: undefined });
  const names = groups?.data?.groups ?? [];
  // The first group is written into the address, so that one which comes later can't replace it.
  useLayoutEffect(() => {
    if (names.length && !state.group)
      queueMicrotask(() => go({ group: names[0] }, { replace: true }));
  });
  const tools = html`
    <${Picker}
      id="product"
      label="Find a product"
      list="items"
      onPick=${(item) => go(toProduct(item))}
    />
    ${groups && state.group && html`<${GroupMenu} groups=${names} />`}
    <${WindowMenu} />
  `;
  return html`<${Frame} tools=${tools}><${Content} groups=${groups} /><//>`;
}

function App() {
  if (source.isLocked) return html`<${Frame}><${SignIn} /><//>`;
  return source.outline ? html`<${Board} />` : html`<${Frame} />`;
}

function start() {
  addEventListener("hashchange", draw);
  addEventListener("pageshow", draw);
  draw();
}
