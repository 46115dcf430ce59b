"""`ruletide mine`."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import replace

import ruletide
from ruletide.cli.errors import with_flags
from ruletide.cli.groups import ClusterFlags, PluginFlags, QueryFlags, ReadFlags, WindowFlags
from ruletide.cli.naming import spelled_tag, unheld_items
from ruletide.cli.output import OutputFlags
from ruletide.cli.terminal import progress, say
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError, RuletideError

if TYPE_CHECKING:
    from ruletide.cli.writers import Writer
    from ruletide.query.plan import QueryPlan
    from ruletide.query.run import ProgressCallback

_MOST_SHOWN = 3


def mine(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="CSV, xlsx, Parquet, JSON Lines or .dat; - is stdin."),
    ],
    query: QueryFlags,
    reading: ReadFlags,
    windows: WindowFlags,
    output: OutputFlags,
    plugins: PluginFlags,
    cluster: ClusterFlags,
) -> None:
    """Find the rules in sales files. With a window, replay them and give each window's."""
    from ruletide.hooks.registry import Registry
    from ruletide.query.plan import QueryPlan

    window = windows.build()
    if window.step and cluster is not None:
        raise OptionError(
            "--window and --every replay the baskets in order, which a cluster can't do from "
            "files. Leave out --cluster or --workers, or stream them to `ruletide run`"
        )
    if window.timed and "time" not in reading:
        raise OptionError("a window of time needs each basket's time; name its column with --time")
    windows.check_fdr()
    if windows.changes and query.get("rules") is False:
        raise OptionError("--changes compares rules, so it can't go with --no-rules")
    if output.rows is None and query.get("limit", 0) > 0:
        output = replace(output, rows=query["limit"])

    inputs = [*files, *filter(None, [query.get("taxonomy")])]
    with output.open(*inputs, series=window.step is not None) as writer:
        if window.step:
            keywords = windows.keywords() | plugins.keywords() | query
            keywords["plugins"] = [*plugins.plugin, _reporter()]
            miner = ruletide.Miner(**keywords)
            baskets = _read(files, reading)
            if (by := spelled_tag(miner.query, baskets.labels)) != miner.query.by:
                keywords["by"] = by
                miner = ruletide.Miner(**keywords)
            for note in unheld_items(miner.query, baskets.labels):
                say(note, "yellow")
            if failed := _replay(miner, baskets, writer):
                unwritten = f", so {output.path} was not written" if output.path else ""
                total = miner.stats.boundaries
                raise RuletideError(f"{len(failed):,} of {total:,} snapshots failed{unwritten}")
            return
        # As `ruletide.mine` does, but with the plan checked before the files are read.
        plan = QueryPlan.of(Registry(plugins.plugin), plugins.settings(), query)
        with ExitStack() as stack:
            table: ruletide.Baskets | ruletide.ClusterTable
            if cluster is None:
                table = _read(files, reading)
            else:
                with progress("Reading"):
                    table = ruletide.ClusterTable(files, cluster, **plugins.keywords(), **reading)
                say(stack.enter_context(table).report, "dim")
            plan = plan.override({"by": spelled_tag(plan.query, table.labels)})
            with progress("Mining") as advance:
                snapshots = _answer(plan, table, advance)
        for note in unheld_items(plan.query, table.labels):
            if note != snapshots[0].hint:  # which the writer gives
                say(note, "yellow")
        for snapshot in snapshots:
            writer.snapshot(snapshot)


def _reporter() -> object:
    """A plugin that reports the baskets that a replay refuses, whose times can't be right."""
    numbers = count(1)

    @ruletide.hookimpl
    def ruletide_rejected(error: ruletide.Rejected) -> None:
        if next(numbers) <= _MOST_SHOWN:
            say(f"A basket was left out: {error.detail}.", "yellow")

    return SimpleNamespace(ruletide_rejected=ruletide_rejected)


def _read(files: list[str], reading: dict[str, Any]) -> ruletide.Baskets:
    with progress("Reading") as advance:
        table = ruletide.read(files, progress=advance, **reading)
    say(table.report, "dim")
    return table


def _answer(
    plan: QueryPlan,
    table: ruletide.Baskets | ruletide.ClusterTable,
    advance: ProgressCallback | None,
) -> list[ruletide.Snapshot]:
    from ruletide.query.batch import batch_view
    from ruletide.query.execute import execute_on_demand

    if not isinstance(table, ruletide.Baskets):
        return table.answer(plan, advance)
    view = batch_view(table)
    assert view is not None
    return execute_on_demand(plan, view, WindowBounds(), advance)


def _replay(miner: ruletide.Miner, baskets: ruletide.Baskets, writer: Writer) -> set[int]:
    """Write each boundary's snapshot, and return the numbers of those that failed."""
    failed = set()
    # Output that reaches the terminal, be it through a pipe, would tangle with a bar.
    to_file = writer.out.seekable() and not writer.out.isatty()
    with progress("Replaying", to_file) as advance:

        @miner.subscribe
        def write(snapshot: ruletide.Snapshot) -> None:
            writer.snapshot(snapshot)
            if snapshot.error:
                failed.add(snapshot.sequence)
                say(f"Snapshot {snapshot.sequence} failed: {with_flags(snapshot.error)}", "red")
            if advance:
                advance(miner.stats.applied / len(baskets))

        miner.add_many(baskets)
        miner.flush()
    if (n_rejected := miner.stats.rejected) > _MOST_SHOWN:
        say(f"{n_rejected:,} baskets in all were left out for their times.", "yellow")
    return failed
