// The menus of the group and the window, and what the window's menu does not choose.

/** After a restart, a window's number may mean another window, unless its fingerprint is the same. */
const isChosenWindow = ({ id, fingerprint }) =>
  id === state.window &&
  (state.run === source.outline.run || (fingerprint && fingerprint === state.fingerprint));

/** The choices for "now", for a window's number, or with a blank for the latest. */
function toWindow(window) {
  const closed = source.outline.windows.find(({ id }) => id === window);
  return { window, run: closed && source.outline.run, fingerprint: closed?.fingerprint, page: "" };
}

const isWindowKnown = () =>
  !state.window ||
  (state.window === "now" && source.timing) ||
  source.outline.windows.some(isChosenWindow);

/** What a view is of, if it is the same whichever window is chosen. */
function fixedWindow() {
  const { View } = chosenView();
  if (View === NewsView) return source.timing ? "All recent windows" : "All the windows";
  return View === StreamView || (View === CartView && !isCartByRules()) ? "Now" : null;
}

/** For a view of which only a part follows the menu, says which part. */
function WindowNote() {
  const isOneWindow = source.timing ? state.window : source.outline.windows.length > 0;
  if (!isOneWindow || !isWindowKnown()) return null;
  const { View } = chosenView();
  const [chosen, others] =
    View === ProductView
      ? ["the rules at the foot of this page", "The product's share, companions and news are"]
      : ["the findings", state.group ? `The news, and how ${state.group} differs, are` : "The news is"];
  const rest = source.timing ? "the latest" : "of all the sales";
  return (
    (View === ProductView || View === Overview) &&
    html`<p id="window-note">The window applies only to ${chosen}. ${others} ${rest}.</p>`
  );
}

function WindowMenu() {
  const [{ windows }, fixed] = [source.outline, fixedWindow()];
  if (!windows.length && !state.window) return null;
  if (fixed) {
    return html`<select key="fixed" id="window" aria-label="Window" disabled>
      <option>${fixed}</option>
    </select>`;
  }
  const onChange = ({ target }) => go(toWindow(target.value));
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
