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
  if (isWindowKnown() || fixedWindow()) return html`<${View} />`;
  const own = source.outline.windows.find(({ id }) => id === state.window);
  if (own) {
    const text = `Window ${own.id} was chosen before the process restarted, and may be another now.`;
    return instead(text, `Show this run's ${own.name}`, toWindow(own.id));
  }
  const text = `Window ${state.window} has left the history, or was of an earlier run.`;
  return instead(text, "Show the latest", toWindow(""));
}

/** Names the tab. If a change of view took the focus away, it goes to the product that was left. */
function usePlace() {
  const { name = nameOf(state.product) } = chosenView();
  const [main, left] = [useRef(), useRef()];
  useLayoutEffect(() => {
    document.title = [name, state.group, "What sells together"].filter(Boolean).join(" · ");
  }, [name, state.group]);
  useLayoutEffect(() => {
    if (left.current && document.activeElement === document.body) {
      const links = [...main.current.querySelectorAll("a.item")];
      const link = links.find((each) => each.textContent === left.current);
      (link ?? main.current).focus({ preventScroll: !link });
    }
    left.current = name;
  }, [name]);
  return main;
}

function Frame({ tools, children }) {
  const main = usePlace();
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
      <div class="tabs">
        <nav onClick=${() => scrollTo(0, 0)}>${tools && Object.entries(VIEWS).map(tab)}</nav>
        ${tools && html`<${WindowNote} />`}
      </div>
    </header>
    <main ref=${main} tabindex="-1">
      ${source.timing && !source.isLocked && html`<${Problems} />`}${children}
    </main>
  `;
}

function Board() {
  const groups = useAnswer(source.outline.by && "groups", { group: undefined });
  const names = groups?.data?.groups ?? [];
  // The largest group is written into the address, so that one which comes later can't replace it.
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
  addEventListener("keydown", closeOnEscape);
  draw();
}
