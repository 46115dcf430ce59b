"""What the demo shows: the week's rules, and the changes found beside those that were planted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.progress_bar import ProgressBar
from rich.rule import Rule
from rich.text import Text

from ruletide import simulate
from ruletide.results.display import (
    KIND_STYLES,
    Fit,
    TextColumn,
    TextTable,
    format_rule,
    results_table,
)
from ruletide.results.snapshot import Snapshot

_RULES_SHOWN = 15
_LINES_OF_HEADINGS = 10


class _Entry(NamedTuple):
    day: int
    rule: str
    planted: str = ""
    found: str = ""


class DemoView:
    """As a renderable it fits the terminal. `report` is the whole story."""

    def __init__(
        self, planted: Sequence[simulate.HabitChange], days: int, window_days: int
    ) -> None:
        self._planted, self._days, self._window_days = planted, days, window_days
        self._snapshot: Snapshot | None = None
        self._log: list[_Entry] = []
        self.dashboard = ""  #: its URL

    def update(self, snapshot: Snapshot) -> None:
        self._snapshot, day = snapshot, snapshot.sequence
        self._log += [
            _Entry(day, format_rule(change.antecedent, change.consequent), planted=change.kind)
            for change in self._planted
            if change.day + 1 == day  # the simulator counts from 0
        ]
        # A change goes on being found until the window has slid past it. Once is enough here.
        told = {entry[1:] for entry in self._log if entry.day > day - self._window_days}
        for change in snapshot.changes or ():
            entry = _Entry(
                day, format_rule(change.antecedent, change.consequent), found=change.kind
            )
            if entry[1:] not in told:
                self._log.append(entry)

    def report(self) -> RenderableType:
        assert self._snapshot is not None
        return Group(
            Text(f"What changed at a simulated café, up to day {self._days}", "bold"),
            _log_table(self._log),
            "",
            Text(self._snapshot.summary, "bold"),
            results_table(self._snapshot, Fit(_RULES_SHOWN, "--where picks out others.")),
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        snapshot = self._snapshot
        if snapshot is None:
            yield Text("The café is opening...", "bold")
            return
        room = max(console.height - _LINES_OF_HEADINGS, 2)
        n_rules = min(room // 2, _RULES_SHOWN)
        yield Text.assemble(
            (f"A simulated café, day {snapshot.sequence} of {self._days}", "bold"),
            f": {len(snapshot.rules):,} rules from {snapshot.n_baskets:,} baskets",
        )
        yield Text.assemble("The dashboard is at ", (self.dashboard, "bold underline"))
        yield ProgressBar(self._days, snapshot.sequence)
        yield ""
        yield _heading(f"Top rules of the last {self._window_days} days")
        rules = results_table(snapshot, Fit(n_rules, ""))
        for line in console.render_lines(rules, options.update_height(n_rules + 1), new_lines=True):
            yield from line
        yield ""
        yield _heading("Changes: planted by the simulator, and found by ruletide")
        yield _log_table(self._log[n_rules - room :])


def _heading(text: str) -> Rule:
    return Rule(Text(text, "bold"), align="left", style="dim")


def _log_table(log: Sequence[_Entry]) -> TextTable:
    return TextTable(
        [
            TextColumn("day", [str(entry.day) for entry in log]),
            TextColumn("rule", [entry.rule for entry in log], left=True, wraps=True),
            TextColumn("planted", [entry.planted for entry in log], left=True, styles=KIND_STYLES),
            TextColumn("found", [entry.found for entry in log], left=True, styles=KIND_STYLES),
        ]
    )
