// Stories, and the rule changes of each window. Neither depends on which window is chosen.

const WINDOWS_AT_ONCE = 5;
const MARKS = { rose: "▲", fell: "▼", linked: "▲", unlinked: "▼", ended: "●" };

function Story({ story: { kind, when, lead, rest, items, trends }, place }) {
  const key = detailKey(place, [when, kind, ...items.slice(0, 2)]);
  return html`<li>
    <div ...${opening(key)}>
      <span class=${`mark ${kind}`} aria-hidden="true">${MARKS[kind]}</span>
      <p>${when && html`<span class="when">${when}</span>`}<b>${lead}</b>${rest}</p>
      <${Opener} of=${key} label=${lead} />
    </div>
    ${
      state.open === key &&
      html`<${Detail}
        ><p><${Items} items=${items} /></p>
        <${Trends} of=${trends}
      /><//>`
    }
  </li>`;
}

/** With an `item`, only the stories that name it. What the view has `said` is not repeated. */
function Stories({ path, title, step, item, said = [] }) {
  const unsaid = (texts) => texts?.filter((text) => !said.includes(text));
  const name = `n_${path}`;
  const show = (answer) => {
    const stories = answer.stories.filter(({ items }) => !item || items.includes(item));
    const shown = stories.slice(0, shownOf(name, step));
    const empty = answer.stories.length ? "It is in no story." : answer.empty;
    return html`
      <${Coverage} of=${{ ...answer, narrowed: unsaid(answer.narrowed) }} />
      <ul class="list">
        ${shown.map((story) => html`<${Story} key=${story.when + story.lead} story=${story} place=${path} />`)}
      </ul>
      ${stories.length === 0 && html`<${Empty}>${empty}<//>`}
      <${More} name=${name} shown=${shown.length} total=${stories.length} step=${step} />
    `;
  };
  return html`<${Card} id=${path} title=${title}
    ><${Answer} request=${useAnswer(path)}>${show}<//><//
  >`;
}

function Change({ change: { sides, kind, word, text }, place }) {
  const key = detailKey(place, sides);
  return html`<li>
    <div ...${opening(key)}>
      <p>
        <${RuleName} sides=${sides} />
        <span class="hint"><b class=${kind}>${word}</b> · ${text}</span>
      </p>
      <${Opener} of=${key} label=${sides.map(namesOf).join(" → ")} />
    </div>
    ${state.open === key && html`<${Detail}><${Trends} of=${[sides]} /><//>`}
  </li>`;
}

function WindowChanges({ window: { id, name } }) {
  const place = `changes${id}`;
  const show = ({ rows, note }) => {
    const shown = rows.slice(0, shownOf(`n_${place}`, WINDOWS_AT_ONCE));
    return html`
      <ul class="list">
        ${shown.map((change) => html`<${Change} key=${JSON.stringify(change.sides)} change=${change} place=${place} />`)}
      </ul>
      <${More}
        name=${`n_${place}`}
        shown=${shown.length}
        total=${rows.length}
        step=${WINDOWS_AT_ONCE}
      />
      ${note && shown.length === rows.length && html`<p class="hint">${note}</p>`}
    `;
  };
  return html`<section class="window">
    <h3>${name}</h3>
    <${Answer} request=${useAnswer(`changes/${id}`)}>${show}<//>
  </section>`;
}

function Changes() {
  const { windows } = source.outline;
  const shown = windows.slice(0, shownOf("n_windows", WINDOWS_AT_ONCE));
  return html`<${Card} id="changes" title="Rules that changed">
    ${shown.map((window) => html`<${WindowChanges} key=${window.id} window=${window} />`)}
    ${!windows.length && html`<${Empty}>Changes are found when a window closes, by comparing it with the one before.<//>`}
    <${More}
      name="n_windows"
      shown=${shown.length}
      total=${windows.length}
      step=${WINDOWS_AT_ONCE}
    />
  <//>`;
}

const NewsView = () => html`
  <div class="columns">
    <div class="column"><${Stories} path="news" title="What is new" step=${30} /></div>
    ${(source.timing || source.outline.windows.length > 0) && html`<div class="column side"><${Changes} /></div>`}
  </div>
`;
