"""The commands that get, compare and use snapshots: `snapshot`, `diff` and `recommend`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

import ruletide
from ruletide.cli.flag_groups import OutputFlags, PluginFlags, PluginOptions, QueryFlags
from ruletide.cli.terminal import notify, option_flags, show
from ruletide.model.errors import InputError, OptionError
from ruletide.model.name_matching import by_folded_text, did_you_mean, fold, unknown_name_message

GroupFlag = Annotated[
    str | None, typer.Option(metavar="VALUE", help="Which group, of a file saved with --by.")
]
TokenFlag = Annotated[
    str | None, typer.Option(envvar="RULETIDE_TOKEN", metavar="TEXT", help="For a URL.")
]


def snapshot(
    source: Annotated[
        str,
        typer.Argument(metavar="URL|STATE_DIR", help="A process's address, or its --state folder."),
    ],
    query: QueryFlags,
    output: OutputFlags,
    plugins: PluginFlags,
    token: TokenFlag = None,
) -> None:
    """Give the findings or the rules now, from a running process or from its state.

    Query flags override the process's own options.
    """
    from ruletide.cli.findings import raise_if_refused
    from ruletide.cli.output import open_writer
    from ruletide.service.http.client import fetch_snapshots

    is_remote = is_url(source, plugins)
    with open_writer(output) as writer:
        query = writer.query_for(query, thresholds_are_saved=True)
        if is_remote:
            snapshots = fetch_snapshots(source, query, token)
        else:
            snapshots = load_miner(source, plugins.keywords()).snapshots(**query)
        for each in snapshots:
            writer.snapshot(each)
    raise_if_refused(snapshots)


def is_url(source: str, plugins: PluginOptions) -> bool:
    """Return whether the source is a running process. Raises `OptionError` if so, with plugins."""
    if "://" in source and (plugins.plugin or plugins.setting):
        raise OptionError("a running process has its own plugins; these are for a state folder")
    return "://" in source


def load_miner(state: str, arguments: dict[str, Any]) -> ruletide.BaseMiner:
    """Return a miner of the baskets in a state folder, whether one process's or a cluster's."""
    from ruletide.cluster.streaming.layout import local_shard_folders

    if shards := local_shard_folders(state):
        from ruletide.cluster.streaming.coordinator import load_saved_cluster

        return load_saved_cluster(state, shards, **arguments)
    return ruletide.Miner.load(state, **arguments)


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
    from ruletide.cli.output import open_writer
    from ruletide.results.diff import check_fdr

    check_fdr(fdr)
    option_flags["rules"] = "--rules"  # an error may name the flag that a snapshot was made with
    with open_writer(output, older, newer) as writer:
        before, after = _load_snapshot(older, group), _load_snapshot(newer, group)
        changes = after.diff(before, None if everything else fdr)
        notify(f"From {before.summary}\n  to {after.summary}", "dim")
        if before.bounds.overlaps(after.bounds):
            notify(
                "These windows share baskets, so no difference can be tested, and all are shown. "
                "`ruletide mine --changes` can test them.",
                "yellow",
            )
        writer.changes(changes)


def recommend(
    snapshot: Annotated[str, typer.Argument(metavar="SNAPSHOT", help="A snapshot, saved as JSON.")],
    items: Annotated[list[str], typer.Argument(metavar="ITEM", help="What is in the cart.")],
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many items to offer.")] = 5,
    format: Annotated[Literal["table", "json"], typer.Option(help="How to write them.")] = "table",
    group: GroupFlag = None,
) -> None:
    """Suggest what to add to a cart, with the rule behind each."""
    from ruletide.results import display
    from ruletide.results.text_table import format_items

    saved = _load_snapshot(snapshot, group)
    labels = {str(label): label for label in saved.rules.sets.labels}  # text wins over an int
    by_folded = by_folded_text(labels, items)
    for item in items:
        if item not in labels and len(by_folded.get(fold(item), ())) != 1:
            advice = did_you_mean(item, labels)
            notify(f"Not in this snapshot: {format_items([item])}.{advice}", "yellow")
    recommendations = saved.recommend([labels.get(item, item) for item in items], k)
    if format == "json":
        typer.echo(msgspec.json.encode({"recommendations": recommendations}))
    elif recommendations:
        show(display.recommendations_table(recommendations), sys.stdout)
    else:
        notify("No rule leads from this cart to anything else.")


class _GroupKey(msgspec.Struct):
    """The one key of a snapshot's JSON that is needed to choose among several."""

    group: str | None = None


def _load_snapshot(name: str, group: str | None) -> ruletide.Snapshot:
    """Load the snapshot in a file, or in stdin for `-`. Of several, take the group's last."""
    try:
        text = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        # Only a snapshot opens a line with a brace, even where a tool has indented it.
        documents = _in_group(re.split(rb"\n(?=\{)", text.lstrip()), group)
        snapshot = ruletide.Snapshot.from_json(documents[-1])
    except OSError as error:
        raise InputError(f"can't read {name}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{name}: this is not a snapshot in JSON: {error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if len(documents) > 1:
        note = f"{name} holds several snapshots; taking the last, number {snapshot.sequence}."
        notify(note, "dim")
    return snapshot


def _in_group(documents: list[bytes], group: str | None) -> list[bytes]:
    """Return the documents of one group. With no `group`, they must not be of several."""
    groups = [msgspec.json.decode(document, type=_GroupKey).group for document in documents]
    known = sorted(set(filter(None, groups)))
    if group is None:
        if len(known) > 1:
            raise InputError(f"it has several groups; choose with --group: {', '.join(known)}")
        return documents
    if group not in known:
        message = unknown_name_message("group", group, known)
        raise InputError(message if known else "it has no groups for --group")
    return [document for document, each in zip(documents, groups, strict=True) if each == group]
