"""What the demo shows: the news beside the changes that were planted, and findings or rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.progress_bar import ProgressBar
from rich.rule import Rule
from rich.text import Text

from ruletide.cli.findings import rules_advice
from ruletide.cli.terminal import with_flags
from ruletide.results import display
from ruletide.results.findings_display import findings_tables
from ruletide.results.news_display import DiaryEntry
from ruletide.results.snapshot import Snapshot
from ruletide.results.text_table import RowLimit, format_items
from ruletide.simulate import HabitChange

_MAX_RULES = 15
_HEADING_LINES = 9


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
        self._log: list[DiaryEntry] = []
        self.dashboard_url = ""

    def update(self, snapshot: Snapshot) -> None:
        """Take a day's snapshot, and log its news and the changes that were planted that day."""
        self._snapshot, day = snapshot, snapshot.sequence
        # The simulator counts its days from 0.
        notes = [_planted_note(each) for each in self._planted if each.day + 1 == day]
        if snapshot.news or notes:
            self._log.append(DiaryEntry(f"day {day:>2}", snapshot.news or (), notes))

    def report(self) -> RenderableType:
        """Return all the news, and the last findings and rules, for a file or a pipe."""
        snapshot, limit = self._snapshot, RowLimit(_MAX_RULES, "--where picks out others.")
        assert snapshot is not None
        title = Text(f"News from a simulated café, up to day {self._days}", "bold")
        parts: list[RenderableType] = [title, self._diary(), ""]
        if snapshot.findings is not None:
            parts += display.findings_screen(snapshot, RowLimit(None)), ""
        if not self._shows_rules:
            return Group(*parts, Text(with_flags(rules_advice())))
        return Group(*parts, Text(snapshot.summary, "bold"), display.results_table(snapshot, limit))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        snapshot = self._snapshot
        if snapshot is None:
            yield Text("The café is opening...", "bold")
            return
        free_lines = max(console.height - _HEADING_LINES, 2)
        news = console.render_lines(self._diary(), options, pad=False, new_lines=True)
        news = news[-max(free_lines // 2, free_lines - _MAX_RULES) :]
        n_rows = min(free_lines - len(news), _MAX_RULES)
        if snapshot.findings is None:
            count, heading = f"{len(snapshot.rules):,} rules", "Top rules"
            table = display.results_table(snapshot, RowLimit(n_rows, ""))
        else:
            count, heading = f"{len(snapshot.findings):,} findings", "Findings"
            table = _live_findings(snapshot, lambda t: len(console.render_lines(t)) <= n_rows + 1)
        yield Text.assemble(
            (f"A simulated café, day {snapshot.sequence} of {self._days}", "bold"),
            f": {count} from {snapshot.n_baskets:,} baskets",
        )
        yield Text.assemble("The dashboard is at ", (self.dashboard_url, "bold underline"))
        yield ProgressBar(self._days, snapshot.sequence)
        yield ""
        yield _heading("News, beside the changes that the simulator planted")
        yield from chain.from_iterable(news)
        yield ""
        yield _heading(f"{heading} of the last {self._window_days} days")
        for line in console.render_lines(table, options.update_height(n_rows + 1), new_lines=True):
            yield from line
        if not self._shows_rules:
            yield Text(with_flags(rules_advice()), "dim")

    def _diary(self) -> RenderableType:
        if self._log:
            return Group(*self._log)
        return Text(f"None yet. The first habit changes on day {self._planted[0].day + 1}.", "dim")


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


def _planted_note(change: HabitChange) -> str:
    more = "more" if change.kind == "strengthened" else "less"
    sides = map(format_items, (change.antecedent, change.consequent))
    return "(Planted: people who buy {} now add {} {} often.)".format(*sides, more)
