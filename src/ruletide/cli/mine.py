"""`ruletide mine`: mining sales files at once, or replaying them through a window."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ruletide
from ruletide.cli import flag_groups as groups
from ruletide.cli.terminal import notify, progress
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.event import Item
from ruletide.model.query import ITEM_OPTIONS, Query
from ruletide.model.window_bounds import WindowBounds

if TYPE_CHECKING:
    from ruletide.cli.writers import Writer
    from ruletide.query.build_snapshot import ProgressCallback
    from ruletide.query.plan import QueryPlan

_MAX_REJECTIONS_SHOWN = 3


def mine(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE", help="CSV, xlsx, Parquet, JSON, .dat, ARFF or a zip of one; - is stdin."
        ),
    ],
    query: groups.QueryFlags,
    reading: groups.ReadFlags,
    windows: groups.WindowFlags,
    output: groups.OutputFlags,
    plugins: groups.PluginFlags,
    cluster: groups.ClusterFlags,
) -> None:
    """Find what sells together in sales files. With a window, replay them window by window.

    The table opens with findings, or with --changes the news. A flag about rules, such as a
    threshold, lists the rules.
    """
    from ruletide.cli.findings import raise_if_refused, unused_columns_advice
    from ruletide.cli.output import open_writer
    from ruletide.cli.writers import MinedSales
    from ruletide.hooks.registry import Registry
    from ruletide.query.plan import QueryPlan

    window = windows.build()
    if window.step and cluster is not None:
        raise OptionError(
            "--window and --every replay the baskets in order, which a cluster can't do from "
            "files. Leave out --cluster or --workers, or stream them to `ruletide run`"
        )
    windows.check_fdr()
    if windows.fdr == 1:  # it asks for every difference between the rules
        query = {"rules": True} | query
    output = output.limited_by(query)

    reading = reading | {"timezone": windows.timezone}
    inputs = [*files, *filter(None, [query.get("taxonomy")])]
    with open_writer(output, *inputs, series=bool(window.step), changes=windows.changes) as writer:
        query = writer.query_for_changes(query) if windows.changes else writer.query_for(query)
        # As `ruletide.mine` does, but with the plan checked before the files are read.
        plan = QueryPlan.of(Registry(plugins.plugin), plugins.settings(), query)

        def offer_sales(baskets: ruletide.Baskets) -> None:
            timed = partial(_with_times, baskets, files, reading, plugins.plugin)
            writer.sales(MinedSales(baskets, timed, plan, query, windows.timezone))

        if window.step:
            keywords = windows.keywords() | plugins.keywords() | query
            keywords["changes"] |= writer.tells_news
            keywords["plugins"] = [*plugins.plugin, _rejection_reporter()]
            miner = ruletide.Miner(**keywords)
            baskets = read_files(files, reading | {"is_timed": window.timed}, plugins.plugin)
            if not window.timed and "time" not in reading:  # times read for a tag set no order
                baskets = dataclasses.replace(baskets, times=None)
            for note in (notes := _check_names(miner.query, baskets.labels)):
                notify(note, "yellow")
            if failed := _replay(miner, baskets, writer, notes):
                unwritten = f", so {output.path} was not written" if output.path else ""
                total = miner.stats.boundaries
                raise RuletideError(f"{len(failed):,} of {total:,} snapshots failed{unwritten}")
            offer_sales(baskets)
            return
        with ExitStack() as stack:
            table: ruletide.Table | ruletide.ClusterTable
            if cluster is None:
                offer_sales(table := read_files(files, reading, plugins.plugin))
            else:
                with progress("Reading"):
                    table = ruletide.ClusterTable(files, cluster, **plugins.keywords(), **reading)
                notify(stack.enter_context(table).report.message, "dim")
            with progress("Mining") as on_progress:
                snapshots = _mine_once(plan, table, on_progress)
        for note in _check_names(plan.query, table.labels):
            if note != snapshots[0].hint:  # the writer shows the hint
                notify(note, "yellow")
        for snapshot in snapshots:
            writer.snapshot(snapshot)
    raise_if_refused(snapshots)
    unused = {name: column for name, column in table.report.unused.items() if name not in reading}
    if unused and writer.is_for_people and any(each.findings for each in snapshots):
        notify(unused_columns_advice(unused), "dim")


def _rejection_reporter() -> object:
    """Return a plugin that reports the first baskets that a replay refuses for their times."""
    numbers = count(1)

    @ruletide.hookimpl
    def ruletide_rejected(error: ruletide.Rejected) -> None:
        if next(numbers) <= _MAX_REJECTIONS_SHOWN:
            notify("A basket was left out: " + error.detail + ".", "yellow")

    return SimpleNamespace(ruletide_rejected=ruletide_rejected)


def _with_times(
    baskets: ruletide.Baskets, files: list[str], reading: dict[str, Any], plugins: Sequence[str]
) -> ruletide.Baskets | None:
    """Return the baskets if they have times, or else the files as read with any evident ones.

    They are read again, since times can change which rows make a basket, or fail to be read.
    """
    if baskets.times is None and all(Path(file).is_file() for file in files):
        try:
            baskets = read_files(files, reading | {"takes_dates": True}, plugins, is_reported=False)
        except RuletideError as error:
            notify(
                "The page has no news, since the times can't be read: " + error.message, "yellow"
            )
        else:
            if column := baskets.report.guessed.get("time"):
                notify(f"Guessed, for the news and the trends: time {column}.", "dim")
    return None if baskets.times is None else baskets


def read_files(
    files: list[str], reading: dict[str, Any], plugins: Sequence[str], is_reported: bool = True
) -> ruletide.Table:
    """Read the files with a progress bar, and report how they were read."""
    from ruletide.ingest.options import WindowReadOptions
    from ruletide.ingest.reader import read_shard
    from ruletide.ingest.reader_group import SINGLE_READER

    options = WindowReadOptions.parse(reading)
    with progress("Reading") as on_progress:
        table = read_shard(files, options, SINGLE_READER, on_progress, plugins)
    if is_reported:
        notify(table.report.message, "dim")
    return table


def _mine_once(
    plan: QueryPlan,
    table: ruletide.Baskets | ruletide.ClusterTable,
    on_progress: ProgressCallback | None,
) -> list[ruletide.Snapshot]:
    """Return the snapshot of all the baskets, or one for each group."""
    from ruletide.query.batch import batch_view
    from ruletide.query.execute import execute_on_demand

    if not isinstance(table, ruletide.Baskets):
        return table.answer(plan, on_progress)
    view = batch_view(table)
    assert view is not None
    return execute_on_demand(plan, view, WindowBounds(), on_progress)


def _replay(
    miner: ruletide.Miner, baskets: ruletide.Baskets, writer: Writer, notes: Sequence[str]
) -> set[int]:
    """Write each boundary's snapshot, and return the numbers of those that failed.

    `notes` have been shown, and are not repeated as hints.
    """
    from ruletide.query.empty_result_hints import BoundaryHints

    failed = set()
    miner.hints = hints = BoundaryHints(for_each=writer.is_for_people)
    # Output that reaches the terminal, even through a pipe, would be mixed up with a progress bar.
    to_file = writer.out.seekable() and not writer.out.isatty()
    with writer.replaying(miner), progress("Replaying", to_file) as on_progress:

        @miner.subscribe
        def write(snapshot: ruletide.Snapshot) -> None:
            hint = hints.latest.get(snapshot.group)
            writer.snapshot(snapshot, None if hint in notes else hint)
            if snapshot.error:
                failed.add(snapshot.sequence)
                cause = snapshot.marked(snapshot.error)
                notify(f"Snapshot {snapshot.sequence} failed: " + cause, "red")
            if on_progress:
                on_progress(miner.stats.applied / len(baskets))

        miner.add_many(baskets)
        miner.flush()
    if (n_rejected := miner.stats.rejected) > _MAX_REJECTIONS_SHOWN:
        notify(f"{n_rejected:,} baskets in all were left out for their times.", "yellow")
    return failed


def _check_names(query: Query, labels: Sequence[Item]) -> list[str]:
    """Return a note for each name in the query that stands for none of the sales' labels.

    Raises `OptionError` if none of them is the tag `by`.
    """
    from ruletide.query.batch import batch_view
    from ruletide.query.name_notes import name_notes
    from ruletide.query.scope import Scope

    names_any = query.by is not None or any(getattr(query, option) for option in ITEM_OPTIONS)
    # One basket of all the labels holds the same items as the real baskets do.
    view = batch_view([labels]) if labels and names_any else None
    if view is None:
        return []
    scope = Scope.of(query, view)
    scope.check_tag()
    return [note for option in ITEM_OPTIONS for note in name_notes(query, scope.names, option)]
