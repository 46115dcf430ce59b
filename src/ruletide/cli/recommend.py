"""`ruletide recommend`."""

from __future__ import annotations

import sys
from typing import Annotated, Literal

import msgspec
import typer

from ruletide.cli.saved import GroupFlag, load_snapshot
from ruletide.cli.terminal import say, show
from ruletide.model.spelling import did_you_mean


def recommend(
    snapshot: Annotated[str, typer.Argument(metavar="SNAPSHOT", help="A snapshot, saved as JSON.")],
    items: Annotated[list[str], typer.Argument(metavar="ITEM", help="What is in the cart.")],
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many items to offer.")] = 5,
    format: Annotated[Literal["table", "json"], typer.Option(help="How to write them.")] = "table",
    group: GroupFlag = None,
) -> None:
    """Suggest what to add to a cart, with the rule behind each."""
    from ruletide.results import display

    saved = load_snapshot(snapshot, group)
    labels = {str(label): label for label in saved.rules.sets.labels}  # text wins over an int
    for stranger in (item for item in items if item not in labels):
        advice = did_you_mean(stranger, labels)
        say(f"Not in this snapshot: {display.format_items([stranger])}.{advice}", "yellow")
    offers = saved.recommend([labels[item] for item in items if item in labels], k)
    if format == "json":
        typer.echo(msgspec.json.encode({"recommendations": offers}))
    elif offers:
        show(display.recommendations_table(offers), sys.stdout)
    else:
        say("No rule leads from this cart to anything else.")
