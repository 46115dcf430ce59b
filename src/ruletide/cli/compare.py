"""`ruletide compare`: what sets one store, or any other given baskets, apart from the rest."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import ruletide
from ruletide.cli import flag_groups as groups
from ruletide.cli.mine import read_files
from ruletide.cli.snapshots import TokenFlag, is_url, load_miner
from ruletide.cli.terminal import notify, progress
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.option_text import OptionText


def compare(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE|URL|STATE_DIR",
            help="Sales files, as for mine; or a process's address, or its --state folder.",
        ),
    ],
    query: groups.QueryFlags,
    reading: groups.ReadFlags,
    output: groups.OutputFlags,
    plugins: groups.PluginFlags,
    cluster: groups.ClusterFlags,
    fdr: Annotated[
        float | None,
        typer.Option(metavar="NUMBER", help="The chance of a false story. Default: 0.05."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The clock of tags such as weekday.")
    ] = None,
    token: TokenFlag = None,
) -> None:
    """Say what sets the baskets that --given names, such as one store's, apart from the rest.

    A flag about rules, such as a threshold, also lists the rules that differ.
    """
    from ruletide.cli.output import open_writer
    from ruletide.service.http.client import fetch_comparison

    if "given" not in query:
        raise OptionError("say which baskets to set apart, as in --tag store --given store=north")
    reading = reading | ({"timezone": timezone} if timezone else {})
    is_remote = is_url(sources[0], plugins)
    is_files = not (is_remote or Path(sources[0]).is_dir())
    if not is_files and (reading or cluster is not None or sources[1:]):
        raise OptionError("a process or a state goes alone, with no file and no flag for reading")
    inputs = [*sources, *filter(None, [query.get("taxonomy")])]
    with open_writer(output.limited_by(query), *inputs) as writer:
        query = writer.query_for(query) | ({} if fdr is None else {"fdr": fdr})
        if is_files:
            stories = _compare_files(sources, reading, plugins, cluster, query)
        elif is_remote:
            stories = fetch_comparison(sources[0], query, token)
        else:
            stories = load_miner(sources[0], plugins.keywords()).compare(**query)
        writer.stories(stories)


def _compare_files(
    files: list[str],
    reading: dict[str, Any],
    plugins: groups.PluginOptions,
    cluster: str | int | None,
    query: dict[str, Any],
) -> ruletide.StoryList:
    if cluster is None:
        baskets = read_files(files, reading, plugins.plugin)
        if "taxonomy" not in query:
            _check_tags(query["given"], baskets.labels)
        with progress("Comparing") as on_progress:
            return ruletide.compare(baskets, progress=on_progress, **plugins.keywords(), **query)
    with (
        progress("Comparing") as on_progress,
        ruletide.ClusterTable(files, cluster, **plugins.keywords(), **reading) as table,
    ):
        notify(table.report.message, "dim")
        return table.compare(progress=on_progress, **query)


def _check_tags(given: Sequence[Item], labels: Sequence[Item]) -> None:
    """Raise `OptionError` if a name is of a tag that no basket has."""
    from ruletide.query.names import tag_name, tags_by_value

    for tag in filter(None, map(tag_name, given)):
        if not tags_by_value(tag, labels):
            raise OptionError(OptionText("no basket has the tag {!r}; add {tag}", tag, tag=tag))
