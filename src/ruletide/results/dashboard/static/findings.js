// What is bought together, and instead of each other. Python words every figure.

// On a phone the news is below the findings, and should not be far.
const FIRST_FINDINGS = matchMedia("(max-width: 640px)").matches ? 5 : 10;
const MOST_OTHERS = 3;

function FindingRow({ row, columns, kind }) {
  const { pair, word, others, cells, sentence, trends } = row;
  const key = detailKey(kind, pair);
  const nHidden = state.open === key ? 0 : Math.max(others.length - MOST_OTHERS, 0);
  const named = html`<${Items} items=${others.slice(0, others.length - nHidden)} />`;
  const family = html`<span class="others"
    >(also ${named}${nHidden ? ` + ${nHidden} more` : ""})</span
  >`;
  return html`
    <tr ...${opening(key)}>
      <td class="names">
        <${Item} item=${pair[0]} />
        <span class="joined"><span class="word">${word}</span><${Item} item=${pair[1]} /></span>
        ${others.length > 0 && family}
      </td>
      ${cells.map((cell, at) => html`<td class="figure" data-name=${columns[at]}>${cell}</td>`)}
      <td class="open"><${Opener} of=${key} label=${namesOf(pair)} /></td>
    </tr>
    ${
      state.open === key &&
      html`<tr class="wide">
        <td colspan=${columns.length + 2}>
          <${Detail}
            ><p class="sentence">${sentence}</p>
            <${Trends} of=${trends}
          /><//>
        </td>
      </tr>`
    }
  `;
}

function FindingsTable({ table: { kind, title, columns, rows, legend } }) {
  const name = `n_${kind}`;
  const shown = rows.slice(0, shownOf(name, FIRST_FINDINGS));
  return html`<${Card} id=${`findings-${kind}`} title=${title}>
    <table>
      <thead>
        <tr>
          <th class="names">items</th>
          ${columns.map((column) => html`<th class="figure">${column}</th>`)}
          <td />
        </tr>
      </thead>
      <tbody>
        ${shown.map((row) => html`<${FindingRow} key=${JSON.stringify(row.pair)} ...${{ row, columns, kind }} />`)}
      </tbody>
    </table>
    <${More} name=${name} shown=${shown.length} total=${rows.length} step=${FIRST_FINDINGS} />
    ${legend.length > 0 && html`<p class="hint legend">${legend.join(" ")}</p>`}
  <//>`;
}

const FindingsTables = ({ tables }) =>
  tables.map((table) => html`<${FindingsTable} key=${table.kind} table=${table} />`);

function Overview() {
  const request = useAnswer(`findings/${state.window ?? "latest"}`);
  const { tables = [], notes, narrowed: said } = request.data ?? {};
  const isBlank = notes?.length === 0 && !tables.length;
  const title = `How ${state.group} differs`;
  return html`
    <${Answer} request=${request}>${(found) => html`<${Coverage} of=${found} />`}<//>
    ${isBlank && html`<${Empty}>There are no findings.<//>`}
    ${request.asked && !tables.length && html`<p><a href=${href(toView("rules"))}>See the rules</a></p>`}
    <div class="columns">
      <div class="column">
        <${FindingsTables} tables=${tables.slice(0, 1)} />
        ${state.group && html`<${Stories} path="differences" title=${title} step=${4} said=${said} />`}
      </div>
      <div class="column side">
        <${Stories} path="news" title="What is new" step=${4} said=${said} />
        <${FindingsTables} tables=${tables.slice(1)} />
      </div>
    </div>
  `;
}
