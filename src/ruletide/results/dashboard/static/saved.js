// The saved page: its snapshots are inside it, and there is no stream to ask.

const saved = [...document.querySelectorAll("script[type='application/json']")].map(({ text }) =>
  JSON.parse(text),
);
const isSeries = saved.some(({ sequence }) => sequence !== saved[0].sequence);
const board = new Board({ onThresholds: () => board.show(board.rules) });

function showChosen() {
  const snapshots = saved.filter(isOfGroup).reverse();
  offer(
    $("window"),
    snapshots.map((snapshot) => [`${snapshot.sequence}`, windowName(snapshot)]),
  );
  const snapshot = snapshots.find(({ sequence }) => `${sequence}` === $("window").value);
  $("changes").hidden = !snapshot.changes;
  board.show(
    new Rules({ ...snapshot, title: isSeries ? windowName(snapshot) : "Association rules" }),
  );
}

for (const part of document.querySelectorAll("[data-live]")) part.remove();
offerGroups(saved.map(({ group }) => group));
$("window").onchange = $("group").onchange = showChosen;
if (saved.length) showChosen();
else notify("There are no snapshots.");
