// The stream's health, and the token that a process may need.

function Pulse() {
  let word = source.outline?.health.word ?? "Connecting";
  if (word === "Live" && isAnyFailing()) word = "Not up to date";
  if (source.silentSince) word = source.isLocked ? "Locked" : "Not answering";
  return html`<a id="pulse" class=${word === "Live" ? "well" : ""} href=${href(toView("stream"))}
    >${word}</a
  >`;
}

/** It is above every view, since all that they show is in doubt while there is a problem. */
function Problems() {
  const { silentSince: since, outline } = source;
  if (!since) return outline?.health.problems.map((problem) => html`<${Notice}>${problem}<//>`);
  if (source.refusal) return html`<${Notice}>The process refuses this page: ${source.refusal}.<//>`;
  const age = outline ? ` This is how things stood at ${since.toLocaleTimeString()}.` : "";
  return html`<${Notice}>The process is not answering.${age} Trying again.<//>`;
}

function StreamView() {
  const { vitals, window } = source.outline.health;
  const vital = ([value, name]) =>
    html`<div>
      <dt>${name}</dt>
      <dd>${source.silentSince ? "unknown" : value}</dd>
    </div>`;
  return html`<${Card} id="stream" title="The stream">
    <p class="coverage">${window}</p>
    <dl class="vitals">${vitals.map(vital)}</dl>
  <//>`;
}

function SignIn() {
  const onSubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = event.target.elements.token.value;
  };
  return html`<form id="sign-in" class="card" onSubmit=${onSubmit}>
    <h2>This process needs its token</h2>
    <p class="coverage">
      ${source.wrongToken ? "That token is wrong." : "It is kept in this tab only."}
    </p>
    <input
      id="token"
      type="password"
      aria-label="Token"
      autocomplete="off"
      pattern="[!-~]+"
      required
    />
    <button class="primary">Open</button>
  </form>`;
}
