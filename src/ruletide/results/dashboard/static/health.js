// The stream's health.

const duration = (seconds) => (seconds < 1 ? `${brief(1000 * seconds)} ms` : `${brief(seconds)} s`);

function showPulse(text) {
  $("pulse").textContent = text;
  $("pulse").className = text === "Live" ? "well" : "";
}

function showHealth(status) {
  const { events, problems } = status;
  const reasons = Object.entries(events.rejected_by_reason).map(
    ([why, count]) => `${whole(count)} ${why.replace("_", " ")}`,
  );
  const vitals = [
    ["events applied", events.applied, whole],
    ["baskets in the window", status.window_baskets, whole],
    ["duplicates", events.duplicates, whole],
    [reasons.length ? `rejected: ${reasons.join(", ")}` : "rejected", events.rejected, whole],
    ["messages waiting", status.lag_messages, whole],
    ["behind the broker", status.lag_seconds, duration],
    ["windows closed", events.boundaries, whole],
    ["to mine the last", status.mining_seconds, duration],
    ["snapshots unsent", status.unsent_snapshots, whole],
  ];
  $("vitals").replaceChildren(
    ...vitals
      .filter(([, value]) => value !== null)
      .map(([name, value, format]) =>
        element("div", {}, element("dd", {}, format(value)), element("dt", {}, name)),
      ),
  );
  $("problems").replaceChildren(...problems.map((problem) => element("li", {}, problem)));
  $("stream-window").textContent = status.window;
  showPulse(status.paused ? "Paused" : problems.length ? many(problems.length, "problem") : "Live");
}
