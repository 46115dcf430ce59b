"""`ruletide demo`: mining a simulated café's sales, day by day."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

import ruletide
from ruletide.cli.flag_groups import PluginFlags, QueryFlags
from ruletide.cli.terminal import console_on, is_live, notify, show
from ruletide.model.errors import OptionError, RuletideError

if TYPE_CHECKING:
    from ruletide.cli.demo_view import DemoView
    from ruletide.simulate import Cafe

#: The news compares its last week with the three before.
_WINDOW_DAYS = 28
_DAY_LENGTH_S = 0.3
_DEFAULT_PORT = "8000"


def demo(
    query: QueryFlags,
    plugins: PluginFlags,
    days: Annotated[int, typer.Option(metavar="N", min=1, help="How many days to run.")] = 84,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Picks other customers.")] = 0,
    speed: Annotated[
        float, typer.Option(metavar="NUMBER", help="How many times as fast to play.")
    ] = 1,
) -> None:
    """Watch what sells together at a simulated café, whose customers change their habits.

    It needs no data, and tells each change as news. On a terminal it serves the dashboard too. A
    flag about rules shows those in place of the findings, by count unless --sort-by is given.
    """
    from ruletide.cli.demo_view import DemoView
    from ruletide.cli.findings import is_for_findings_alone
    from ruletide.simulate import DEMO

    if not speed > 0:
        raise OptionError(f"--speed must be above zero, not {speed:g}")
    cafe, window = replace(DEMO, seed=seed), ruletide.Sliding(f"{_WINDOW_DAYS}d", every="1d")
    shows_rules = not is_for_findings_alone(query)
    if shows_rules:
        query = {"sort_by": "count"} | query
    else:  # the rules are still mined whole, for the dashboard
        query = {"findings": query.pop("limit", True)} | query
    miner = ruletide.Miner(window=window, changes=True, **plugins.keywords(), **query)
    view = DemoView(cafe.changes(min_confidence=0), days, _WINDOW_DAYS, shows_rules)

    snapshots = _daily_snapshots(cafe, miner, days)
    if is_live(sys.stdout):
        with ExitStack() as stack:
            view.dashboard_url = _serve_dashboard(miner, stack)
            _animate(view, snapshots, _DAY_LENGTH_S / speed)
            if sys.stdin.isatty():
                notify("The café has closed, but its dashboard stays open until you press Enter.")
                sys.stdin.readline()
    else:
        for snapshot in snapshots:
            view.update(snapshot)
        show(view.report(), sys.stdout)
    notify("For your own sales, try: ruletide mine FILE", "dim")


def _serve_dashboard(miner: ruletide.Miner, stack: ExitStack) -> str:
    """Serve the dashboard on the default port, or else any free one, and return its URL."""
    from ruletide.service.http import serve
    from ruletide.service.http.address import CannotListen
    from ruletide.service.http.in_memory import InMemoryRunner

    runner = InMemoryRunner(miner)
    try:
        return stack.enter_context(serve(runner, _DEFAULT_PORT))
    except CannotListen:
        return stack.enter_context(serve(runner, "0"))


def _daily_snapshots(cafe: Cafe, miner: ruletide.Miner, days: int) -> Iterator[ruletide.Snapshot]:
    """Feed the café's sales, and yield each day's snapshot once the next day's sales close it."""
    closed: list[ruletide.Snapshot] = []
    miner.subscribe(closed.append)
    miner.add_many(cafe.days(1))
    for day in range(1, days + 1):
        miner.add_many(cafe.days(1, day))
        snapshot = closed.pop()
        if snapshot.error:
            raise RuletideError(f"day {day} failed: " + snapshot.marked(snapshot.error))
        yield snapshot


def _animate(view: DemoView, snapshots: Iterator[ruletide.Snapshot], interval_s: float) -> None:
    """Redraw the view in the terminal for each snapshot, at most once in `interval_s`."""
    from rich.live import Live

    console, is_stderr_shown = console_on(sys.stdout), sys.stderr.isatty()
    with Live(view, console=console, auto_refresh=False, redirect_stderr=is_stderr_shown) as live:
        due = time.monotonic()
        for snapshot in snapshots:
            time.sleep(max(due - time.monotonic(), 0))
            view.update(snapshot)
            live.refresh()
            due = time.monotonic() + interval_s
