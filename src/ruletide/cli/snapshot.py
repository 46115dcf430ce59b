"""`ruletide snapshot`: the rules now, from a running process or from its state."""

from __future__ import annotations

from typing import Annotated, Any

import typer

import ruletide
from ruletide.cli.groups import PluginFlags, QueryFlags
from ruletide.cli.output import OutputFlags
from ruletide.model.errors import OptionError


def snapshot(
    source: Annotated[
        str,
        typer.Argument(metavar="URL|STATE_DIR", help="A process's address, or its --state folder."),
    ],
    query: QueryFlags,
    output: OutputFlags,
    plugins: PluginFlags,
    token: Annotated[
        str | None, typer.Option(envvar="RULETIDE_TOKEN", metavar="TEXT", help="For a URL.")
    ] = None,
) -> None:
    """Give the rules now, from a running process or from its state.

    Query flags override the process's own options.
    """
    from ruletide.service.http.client import fetch_snapshots

    is_url = "://" in source
    if is_url and (plugins.plugin or plugins.setting):
        raise OptionError("a running process has its own plugins; these are for a state folder")
    with output.open() as writer:
        if is_url:
            snapshots = fetch_snapshots(source, query, token)
        else:
            snapshots = _load_miner(source, plugins.keywords()).snapshots(**query)
        for each in snapshots:
            writer.snapshot(each)


def _load_miner(state: str, arguments: dict[str, Any]) -> ruletide.Miner:
    """Return a miner of the baskets in a state folder, be it one process's or a cluster's."""
    from ruletide.cluster.streaming.layout import shard_folders

    if shards := shard_folders(state):
        from ruletide.cluster.streaming.saved import load

        return load(state, shards, **arguments)
    return ruletide.Miner.load(state, **arguments)
