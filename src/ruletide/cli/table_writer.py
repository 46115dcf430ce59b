"""Writing the command line's tables, which open with findings unless rules were asked about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from io import TextIOWrapper
from typing import Any

from rich.console import Group
from rich.text import Text

from ruletide.cli.findings import is_for_findings_alone, rules_advice
from ruletide.cli.terminal import show, with_flags
from ruletide.cli.writers import Writer
from ruletide.model.rule import Change
from ruletide.query.without_rules import without_rules
from ruletide.results import display
from ruletide.results.rule_display import changes_table
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_list import StoryList
from ruletide.results.text_table import DEFAULT_ROWS, RowLimit

_ALL_FINDINGS = 2**31 - 1
_OPENING_ROWS, _OPENING_BUNDLES = 10, 25
_MORE_FINDINGS = "--rows 0 shows all"


class TableWriter(Writer):
    """Writes tables for people, of at most `rows` rows each."""

    is_for_people = True

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        super().__init__(out, series, rows)
        self._findings_limit = RowLimit(rows or None, _MORE_FINDINGS)
        self._shows_rules, self._thresholds_are_saved = True, False
        #: Of the snapshots that were shown without rules, the one with the most findings.
        self._richest: Snapshot | None = None

    def query_for(
        self, typed: dict[str, Any], thresholds_are_saved: bool = False
    ) -> dict[str, Any]:
        if not is_for_findings_alone(typed):
            return typed
        self._shows_rules, self._thresholds_are_saved = False, thresholds_are_saved
        rows = typed.get("limit") if self.rows is None else self.rows
        self._findings_limit = RowLimit(rows or None, _MORE_FINDINGS)
        if rows is None and "findings" not in typed:
            rows = _OPENING_BUNDLES
            self._findings_limit = RowLimit(_OPENING_ROWS, _MORE_FINDINGS, {"bundle": rows})
        if rows is not None and not typed.get("findings", "").isdigit():
            # One more than is shown tells whether any are hidden.
            typed = typed | {"findings": rows + 1 if rows else _ALL_FINDINGS}
        return without_rules(typed)

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        prefix = f"Snapshot {snapshot.sequence}: " * self.series
        # The hint about rules, and the reason for a failure, go to stderr.
        notes = {name: getattr(snapshot, name) for name in ("raised", "findings_hint")}
        notes = {name: text and with_flags(snapshot.marked(text)) for name, text in notes.items()}
        snapshot = replace(snapshot, hint=None, error=snapshot.error and "failed", **notes)
        if snapshot.findings is not None:
            show(display.findings_screen(snapshot, self._findings_limit, prefix), self.out)
            show("", self.out)
            if not self._shows_rules:
                self._richest = max(snapshot, self._richest or snapshot, key=_n_findings)
            if snapshot.error or not self._shows_rules:
                return
        rules = replace(snapshot, findings=None, news=None)
        show(display.snapshot_table(rules, self._limit, prefix), self.out)
        several = self.series or snapshot.group is not None
        if several and (snapshot.changes is None or snapshot.changes):
            show("", self.out)

    def changes(self, changes: Sequence[Change]) -> None:
        show(changes_table(changes, self._limit) if changes else "No changes.", self.out)

    def stories(self, stories: StoryList) -> None:
        shown, lines = stories[: self._limit.rows], []
        if n_hidden := len(stories) - len(shown):
            lines.append(Text(f"And {n_hidden:,} more. {self._limit.advice}", "dim"))
        table = StoryList(shown) if stories else "Nothing sets these baskets apart from the rest."
        show(Group(table, *lines), self.out)
        if changes := list(dict.fromkeys(each for story in stories for each in story.changes)):
            show(Text("\nThe rules that differ, from the rest to here", "bold"), self.out)
            self.changes(changes)

    def close(self) -> None:
        if self._richest and self._richest.n_baskets:
            advice = rules_advice(None if self._thresholds_are_saved else self._richest)
            show(Text(with_flags(advice)), self.out)
        super().close()

    @property
    def _limit(self) -> RowLimit:
        rows = DEFAULT_ROWS if self.rows is None else self.rows or None
        return RowLimit(rows, "--rows 0 shows all, as do --format csv and json.")


def _n_findings(snapshot: Snapshot) -> tuple[int, int]:
    return len(snapshot.findings or ()), snapshot.n_baskets
