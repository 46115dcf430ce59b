"""What the demo shows: the week's rules, and the changes found beside those that were planted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.progress_bar import ProgressBar
from rich.rule import Rule
from rich.text import Text

from ruletide.results import display
from ruletide.results.snapshot import Snapshot
from ruletide.simulate import HabitChange

_MAX_RULES = 15
_HEADING_LINES = 10


class _LogEntry(NamedTuple):
    """A change to a rule. Its kind is in `planted` if the simulator made it, or else in `found`."""

    day: int
    rule: str
    planted: str = ""
    found: str = ""


class DemoView:
    """The demo's live screen: a rich renderable that fits the terminal."""

    def __init__(self, planted: Sequence[HabitChange], days: int, window_days: int) -> None:
        self._planted, self._days, self._window_days = planted, days, window_days
        self._snapshot: Snapshot | None = None
        self._log: list[_LogEntry] = []
        self.dashboard_url = ""

    def update(self, snapshot: Snapshot) -> None:
        """Take a day's snapshot, and log the changes that were planted and found on that day."""
        self._snapshot, day = snapshot, snapshot.sequence
        self._log += [
            _LogEntry(day, display.format_rule(each.antecedent, each.consequent), planted=each.kind)
            for each in self._planted
            if each.day + 1 == day  # the simulator counts from 0
        ]
        # A change is found again each day until the window has slid past it, so log it only once.
        recent = {entry[1:] for entry in self._log if entry.day > day - self._window_days}
        for change in snapshot.changes or ():
            rule = display.format_rule(change.antecedent, change.consequent)
            entry = _LogEntry(day, rule, found=change.kind)
            if entry[1:] not in recent:
                self._log.append(entry)

    def report(self) -> RenderableType:
        """Return every change and the final rules, for output that is not a terminal."""
        assert self._snapshot is not None
        limit = display.RowLimit(_MAX_RULES, "--where picks out others.")
        return Group(
            Text(f"What changed at a simulated café, up to day {self._days}", "bold"),
            _log_table(self._log),
            "",
            Text(self._snapshot.summary, "bold"),
            display.results_table(self._snapshot, limit),
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        snapshot = self._snapshot
        if snapshot is None:
            yield Text("The café is opening...", "bold")
            return
        free_lines = max(console.height - _HEADING_LINES, 2)
        n_rules = min(free_lines // 2, _MAX_RULES)
        yield Text.assemble(
            (f"A simulated café, day {snapshot.sequence} of {self._days}", "bold"),
            f": {len(snapshot.rules):,} rules from {snapshot.n_baskets:,} baskets",
        )
        yield Text.assemble("The dashboard is at ", (self.dashboard_url, "bold underline"))
        yield ProgressBar(self._days, snapshot.sequence)
        yield ""
        yield _heading(f"Top rules of the last {self._window_days} days")
        rules = display.results_table(snapshot, display.RowLimit(n_rules, ""))
        for line in console.render_lines(rules, options.update_height(n_rules + 1), new_lines=True):
            yield from line
        yield ""
        yield _heading("Changes: planted by the simulator, and found by ruletide")
        yield _log_table(self._log[n_rules - free_lines :])


def _heading(text: str) -> Rule:
    return Rule(Text(text, "bold"), align="left", style="dim")


def _log_table(log: Sequence[_LogEntry]) -> display.TextTable:
    kinds_column = partial(display.TextColumn, left=True, styles=display.KIND_STYLES)
    return display.TextTable(
        display.TextColumn("day", [str(entry.day) for entry in log]),
        display.wrapping_column("rule", (entry.rule for entry in log)),
        kinds_column("planted", [entry.planted for entry in log]),
        kinds_column("found", [entry.found for entry in log]),
    )
