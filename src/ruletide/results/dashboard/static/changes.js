// What changed since the window before, and under it the news of earlier windows that were seen.

const EARLIER_WINDOWS = 5;
const KINDS = {
  appeared: "▲ New",
  strengthened: "▲ Stronger",
  weakened: "▼ Weaker",
  vanished: "▼ Gone",
};

class Changes {
  seen = [];

  constructor(onChoose) {
    this.onChoose = onChoose;
  }

  show({ changes, sequence, end, group }) {
    const earlier = this.seen.filter((each) => each.group === group && each.sequence < sequence);
    this.seen = changes?.rows.length ? [{ changes, sequence, end, group }, ...earlier] : earlier;
    this.seen = this.seen.slice(0, EARLIER_WINDOWS);
    const quiet = changes
      ? "No change was found since the window before."
      : "Changes are found when a window closes, by comparing it with the one before.";
    $("change-list").replaceChildren(
      ...(changes?.rows.length ? [] : [element("p", { className: "empty" }, quiet)]),
      ...this.seen.flatMap((each) => [
        element(
          "h3",
          { className: "hint" },
          each.sequence === sequence ? "Since the window before" : `Earlier · ${windowName(each)}`,
        ),
        ...each.changes.rows.map((change) => this.entry(change)),
        ...(each.changes.more
          ? [element("p", { className: "empty" }, "There are more, with smaller effects.")]
          : []),
      ]),
    );
  }

  entry(change) {
    const { kind, measure, tested } = change;
    const [before, after] = [change.before, change.after].map((tally) =>
      tally[measure] === null ? "unknown" : percent(tally[measure]),
    );
    const detail = ` · ${measure} ${before} → ${after}${tested ? "" : " · may be chance"}`;
    return element(
      "button",
      { className: "entry", onclick: () => this.onChoose(change) },
      ...ruleChips(change),
      span("hint", span(`kind ${kind}`, KINDS[kind]), detail),
    );
  }
}
