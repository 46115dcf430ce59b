"""`ruletide run`."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ruletide
from ruletide.cli.config import ConfigFlag
from ruletide.cli.flags import Group
from ruletide.cli.groups import ClusterFlags, PluginFlags, QueryFlags, WindowFlags
from ruletide.cli.terminal import say
from ruletide.model.errors import OptionError, RuletideError
from ruletide.service.mapping import Fields
from ruletide.service.options import DEFAULT_STATE, RunOptions

if TYPE_CHECKING:
    from ruletide.service.base import Service

_PATHS = dict.fromkeys(("basket", "item", "time", "tag", "quantity", "op"), "PATH")


def _option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Service", show_default=False, **settings)


def run(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="- for stdin, a JSON Lines file, redis://HOST/DB?stream=NAME, kafka://HOST/TOPIC "
            "or amqp://HOST/VHOST?queue=NAME. ${NAME} is read from the environment.",
        ),
    ],
    query: QueryFlags,
    fields: Annotated[Fields, Group(Fields, "Input", metavars=_PATHS)],
    windows: WindowFlags,
    running: Annotated[
        dict[str, Any], Group(RunOptions, "Service", dict, metavars={"idle": "SPAN"})
    ],
    plugins: PluginFlags,
    cluster: ClusterFlags,
    sink: Annotated[
        list[str] | None,
        _option(
            metavar="ADDRESS",
            help="Where snapshots go: -, FILE, FOLDER/, redis://, kafka:// or https://. With "
            "changes: in front, only the changes. Repeatable. Default: -, unless --http is given.",
        ),
    ] = None,
    state: Annotated[
        str | None,
        _option(metavar="FOLDER", help=f"Where to keep state. For a broker: {DEFAULT_STATE}."),
    ] = None,
    no_state: Annotated[bool, _option("--no-state", help="Keep none, even for a broker.")] = False,
    http: Annotated[
        str | None, _option(metavar="HOST:PORT", help="Serve the HTTP API and the dashboard.")
    ] = None,
    token: Annotated[
        str | None,
        _option(
            envvar="RULETIDE_TOKEN",
            metavar="TEXT",
            help="What HTTP clients must send; needed off loopback.",
        ),
    ] = None,
    shards: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            rich_help_panel="Cluster",
            help="How many shards share the source, for good. Default: one for each worker.",
        ),
    ] = None,
    config: ConfigFlag = None,
) -> None:
    """Mine a live stream for as long as it runs, and send the rules at each boundary."""
    if windows.window is None and windows.every is None:
        raise OptionError("say which baskets count: --window SIZE, --every STEP or --window all")
    if state and no_state:
        raise OptionError("give --state or --no-state, not both")
    if shards is not None and cluster is None:
        raise OptionError("--shards needs --cluster or --workers")
    sinks = sink or ([] if http else ["-"])
    if not any(each.startswith("changes:") for each in sinks):
        windows.check_fdr()
    if not http and all(each.startswith("changes:") for each in sinks):
        running.setdefault("history", 0)  # nothing would read the whole snapshots
    logging.getLogger("ruletide").setLevel(logging.INFO)

    with ExitStack() as stack:
        _on_signal(stack, signal.SIGTERM, lambda: sys.exit(0))  # until there is something to save
        keywords = windows.keywords() | plugins.keywords() | running | query
        keywords |= {"state": False if no_state else state, "fields": fields}
        runner = (
            ruletide.Runner(source, sinks, **keywords)
            if cluster is None
            else ruletide.ClusterRunner(source, sinks, cluster=cluster, shards=shards, **keywords)
        )
        stack.enter_context(runner)
        _on_signal(stack, signal.SIGTERM, runner.stop)
        _on_signal(stack, signal.SIGINT, lambda: _interrupt(runner))
        if http:
            from ruletide.service.http import serve

            say(f"Serving on {stack.enter_context(serve(runner, http, token))}")
        try:
            runner.run()
        except RuletideError as error:  # a reader such as `head` that has had enough is no error
            if isinstance(error.__cause__, BrokenPipeError):
                raise error.__cause__ from None
            raise
    _sum_up(runner)


def _on_signal(stack: ExitStack, number: int, act: Callable[[], None]) -> None:
    stack.callback(signal.signal, number, signal.signal(number, lambda *_: act()))


def _interrupt(runner: Service) -> None:
    """The first Ctrl-C stops cleanly, and a second at once."""
    runner.stop()
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _sum_up(runner: Service) -> None:
    events = runner.status().events
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in events.rejected_by_reason.items())
    say(
        f"Events: {events.applied:,} applied, {events.duplicates:,} duplicate, "
        f"{events.rejected:,} rejected{f' ({reasons})' * bool(reasons)}. "
        f"Boundaries: {events.boundaries:,}.",
        "dim",
    )
