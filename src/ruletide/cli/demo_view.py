"""What the demo shows: the week's findings or rules, and the changes planted and found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.progress_bar import ProgressBar
from rich.rule import Rule
from rich.text import Text

from ruletide.cli.findings import rules_advice
from ruletide.cli.terminal import with_flags
from ruletide.results import display
from ruletide.results.findings_display import findings_tables
from ruletide.results.snapshot import Snapshot
from ruletide.results.text_table import RowLimit, TextColumn, TextTable, wrapping_column
from ruletide.simulate import HabitChange

_MAX_RULES = 15
_MIN_LOG_LINES = 4
_HEADING_LINES = 10


class _LogEntry(NamedTuple):
    """A change to a rule. Its kind is in `planted` if the simulator made it, or else in `found`."""

    day: int
    rule: str
    planted: str = ""
    found: str = ""


class DemoView:
    """The demo's live screen: a rich renderable that fits the terminal.

    It shows findings if the snapshots have them. Its report has the rules too, if `shows_rules`.
    """

    def __init__(
        self, planted: Sequence[HabitChange], days: int, window_days: int, shows_rules: bool
    ) -> None:
        self._shows_rules = shows_rules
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
        """Return the last findings, every change and the last rules, for a file or a pipe."""
        snapshot, limit = self._snapshot, RowLimit(_MAX_RULES, "--where picks out others.")
        assert snapshot is not None
        parts: list[RenderableType] = []
        if snapshot.findings is not None:
            parts += display.findings_screen(snapshot, RowLimit(None)), ""
        title = Text(f"What changed at a simulated café, up to day {self._days}", "bold")
        parts += title, _log_table(self._log), ""
        if not self._shows_rules:
            return Group(*parts, Text(with_flags(rules_advice())))
        return Group(*parts, Text(snapshot.summary, "bold"), display.results_table(snapshot, limit))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        snapshot = self._snapshot
        if snapshot is None:
            yield Text("The café is opening...", "bold")
            return
        free_lines = max(console.height - _HEADING_LINES, 2)
        n_rows = min(free_lines // 2, _MAX_RULES)
        if snapshot.findings is None:
            count, heading = f"{len(snapshot.rules):,} rules", "Top rules"
            table = display.results_table(snapshot, RowLimit(n_rows, ""))
        else:
            count, heading = f"{len(snapshot.findings):,} findings", "Findings"
            n_rows = min(max(n_rows, free_lines - _MIN_LOG_LINES), _MAX_RULES)
            table = _live_findings(snapshot, lambda t: len(console.render_lines(t)) <= n_rows + 1)
        yield Text.assemble(
            (f"A simulated café, day {snapshot.sequence} of {self._days}", "bold"),
            f": {count} from {snapshot.n_baskets:,} baskets",
        )
        yield Text.assemble("The dashboard is at ", (self.dashboard_url, "bold underline"))
        yield ProgressBar(self._days, snapshot.sequence)
        yield ""
        yield _heading(f"{heading} of the last {self._window_days} days")
        for line in console.render_lines(table, options.update_height(n_rows + 1), new_lines=True):
            yield from line
        yield ""
        yield _heading("Changes: planted by the simulator, and found by ruletide")
        yield _log_table(self._log[n_rows - free_lines :])
        if not self._shows_rules:
            yield Text(with_flags(rules_advice()), "dim")


def _live_findings(snapshot: Snapshot, fits: Callable[[Group], bool]) -> Group:
    """Return as many bundles as fit with the first of each other kind, or why there are none."""
    if not snapshot.findings:
        return Group(Text(snapshot.findings_hint or ""))
    for n_bundles in range(_MAX_RULES, 0, -1):
        limit = RowLimit(1, "", {"bundle": n_bundles})
        if fits(tables := findings_tables(snapshot.findings, limit, has_legend=False)):
            break
    return tables


def _heading(text: str) -> Rule:
    return Rule(Text(text, "bold"), align="left", style="dim")


def _log_table(log: Sequence[_LogEntry]) -> TextTable:
    kinds_column = partial(TextColumn, left=True, styles=display.KIND_STYLES)
    return TextTable(
        TextColumn("day", [str(entry.day) for entry in log]),
        wrapping_column("rule", (entry.rule for entry in log)),
        kinds_column("planted", [entry.planted for entry in log]),
        kinds_column("found", [entry.found for entry in log]),
    )
