// The served page: it follows the stream, and asks the process for what a snapshot lacks.

const POLL_MS = 1000;
const OPEN_WINDOW_MS = 5000; // the least time between minings that nobody asked for

const board = new Board({ onThresholds: () => load(), onRule: trace });
let boundaries = []; // of the chosen group, the oldest first
let closed = {}; // the boundary's snapshot that was last fetched
let mined = null; // while the open window is shown: when it goes stale
let applied = null;

// A fragment never reaches a server or its logs.
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  sessionStorage.token = decodeURIComponent(token.replace(/%(?![0-7][0-9a-f])/gi, "%25"));
}

async function ask(path, parameters = {}) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, { headers });
  const refused = response.status === 401;
  $("sign-in").hidden = !refused;
  document.querySelector("main").hidden = refused;
  if (refused && sessionStorage.token) $("sign-in-hint").textContent = "That token is wrong.";
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** One call at a time. Calls that come meanwhile make one more, so the last word is the latest. */
function inTurn(work) {
  let [running, again] = [false, false];
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      await work().catch((error) => notify(error.message));
    }
    running = false;
  };
}

const ofGroup = () => ($("group").value ? { group: $("group").value } : {});

async function closedWindow({ sequence, group }) {
  const key = `${sequence} ${group}`;
  if (closed.key !== key) {
    const payload = await ask(`dashboard/rules/${sequence}`, group ? { group } : {});
    closed = { key, rules: new Rules({ ...payload, title: windowName(payload) }) };
  }
  return closed.rules;
}

async function openWindow() {
  const { support, confidence } = board.thresholds.least;
  const started = Date.now();
  try {
    const { groups, snapshot } = await ask("dashboard/rules", {
      ...ofGroup(),
      ...(support === undefined ? {} : { min_support: support, min_count: "" }),
      ...(confidence === undefined ? {} : { min_confidence: confidence }),
    });
    if (!boundaries.length) offerGroups(groups);
    return new Rules({ ...snapshot, title: "The window now" });
  } finally {
    mined = {
      applied,
      staleAt: Date.now() + Math.max(OPEN_WINDOW_MS, 10 * (Date.now() - started)),
    };
  }
}

const load = inTurn(async () => {
  const choice = $("window").value;
  const entry =
    choice !== "now" &&
    (boundaries.find(({ sequence }) => `${sequence}` === choice) ?? boundaries.at(-1));
  const main = document.querySelector("main");
  [main.ariaBusy, mined] = [true, null];
  try {
    const rules = entry && (await closedWindow(entry));
    if (!rules) board.show(await openWindow());
    else if (choice !== "latest" || !board.thresholds.areBelow(rules)) board.show(rules);
    else
      board.show(
        await openWindow(),
        "These thresholds are below the process's own, so this is the window as it stands now, mined again.",
      );
  } finally {
    main.ariaBusy = false;
  }
});

let traced = {};
const loadHistory = inTurn(async () => {
  const { antecedent, consequent } = traced.rule;
  drawHistory(
    await ask("dashboard/history", {
      ...ofGroup(),
      antecedent: `[${antecedent}]`,
      consequent: `[${consequent}]`,
    }),
  );
});

function trace(rule) {
  const key = JSON.stringify([rule.antecedent, rule.consequent, ofGroup(), boundaries.at(-1)]);
  $("history").hidden = !boundaries.length;
  if (key === traced.key || !boundaries.length) return;
  traced = { key, rule };
  loadHistory();
}

async function poll() {
  const [status, kept] = await Promise.all([ask("stats"), ask("snapshots")]);
  showHealth(status);
  applied = status.events.applied;
  if (kept.length) offerGroups(kept.map(({ group }) => group));
  const before = boundaries.at(-1)?.sequence;
  boundaries = kept.filter(isOfGroup);
  const past = boundaries.toReversed().map((entry) => [`${entry.sequence}`, windowName(entry)]);
  offer($("window"), [
    ["latest", "Latest window"],
    ...(past.length ? [["now", "Open window, now"], ...past] : []),
  ]);
  const stale = mined && mined.applied !== applied && Date.now() > mined.staleAt;
  const unseen = !board.rules && !mined;
  if (stale || unseen || before !== boundaries.at(-1)?.sequence) load();
}

async function follow() {
  takeToken();
  if (!document.hidden)
    await poll().catch(() => showPulse($("sign-in").hidden ? "Not answering" : "Locked"));
  setTimeout(follow, POLL_MS);
}

$("window").onchange = load;
$("group").onchange = () => poll().then(load);
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("token").value;
};
follow();
