"""`ruletide diff`."""

from __future__ import annotations

from typing import Annotated

import typer

from ruletide.cli.output import OutputFlags
from ruletide.cli.saved import GroupFlag, load_snapshot
from ruletide.cli.terminal import say


def diff(
    older: Annotated[str, typer.Argument(metavar="A", help="The older snapshot, saved as JSON.")],
    newer: Annotated[str, typer.Argument(metavar="B", help="The newer one.")],
    output: OutputFlags,
    fdr: Annotated[
        float, typer.Option(metavar="NUMBER", help="The false discovery rate of changes.")
    ] = 0.05,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every difference, significant or not.")
    ] = False,
    group: GroupFlag = None,
) -> None:
    """Show how the rules changed between two saved snapshots."""
    from ruletide.results.diff import check_fdr

    check_fdr(fdr)
    with output.open(older, newer) as writer:
        before, after = load_snapshot(older, group), load_snapshot(newer, group)
        changes = after.diff(before, None if everything else fdr)
        say(f"From {before.summary}\n  to {after.summary}", "dim")
        if before.extent.overlaps(after.extent):
            say(
                "These windows share baskets, so no difference can be tested, and all are shown. "
                "`ruletide mine --changes` can test them.",
                "yellow",
            )
        writer.changes(changes)
