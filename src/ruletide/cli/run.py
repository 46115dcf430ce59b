"""`ruletide run`: mining a live stream as a service."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from msgspec.structs import asdict

import ruletide
from ruletide.cli.config import ConfigFlag, reloaded_arguments, sinks_of_flags
from ruletide.cli.flag_groups import ClusterFlags, PluginFlags, QueryFlags, ReadFlags, WindowFlags
from ruletide.cli.flags import FlagCommand, FlagGroup
from ruletide.cli.terminal import LogFormat, notify, service_log
from ruletide.hooks.sink import split_prefix
from ruletide.ingest.options import ReadOptions
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.name_matching import unknown_name_message
from ruletide.service.options import DEFAULT_STATE, RunOptions
from ruletide.service.retry import log

if TYPE_CHECKING:
    from ruletide.service.base_runner import BaseRunner
    from ruletide.service.status import Status

_BACKFILL = "--backfill"
_UsageError: Any = typer.BadParameter.__base__  # Typer exports only this subclass of it


def _service_flag(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Service", show_default=False, **settings)


class RunCommand(FlagCommand):
    """A command whose `--backfill` takes several files.

    With `--log-format json`, it logs errors in its flags or config as JSON too.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = list(args)
        try:
            return super().parse_args(ctx, args if ctx.resilient_parsing else self._spread(args))
        except _UsageError as error:
            if self._params_of(typed).get("log_format") != "json":
                raise
            with service_log("json"):
                notify(error.format_message(), "red")
            raise typer.Exit(2) from None

    def _params_of(self, args: list[str]) -> dict[str, Any]:
        """Return what can be made of some arguments, with no error."""
        settings = {"resilient_parsing": True, "ignore_unknown_options": True}
        return self.make_context(None, list(args), **settings).params  # type: ignore[arg-type]

    def _spread(self, args: list[str]) -> list[str]:
        """Put `--backfill` before each further file that follows it, unless that is the source."""
        spread, added, is_file = list[str](), list[int](), False
        for before, word in pairwise(["", *args]):
            is_file = is_file and not word.startswith("-") and "://" not in word
            if is_file:
                added.append(len(spread))
                spread.append(_BACKFILL)
            spread.append(word)
            is_file = is_file or before == _BACKFILL or word.startswith(f"{_BACKFILL}=")
        if added and not self._params_of(spread).get("source"):
            del spread[added[-1]]
        return spread


def run(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="- for stdin, a file, redis://HOST/DB?stream=NAME, kafka://HOST/TOPIC "
            "or amqp://HOST/VHOST?queue=NAME. ${NAME} is read from the environment.",
        ),
    ],
    query: QueryFlags,
    reading: ReadFlags,
    windows: WindowFlags,
    run_options: Annotated[
        dict[str, Any],
        FlagGroup(RunOptions, "Service", dict, metavars={"decoder": "ADDRESS", "idle": "SPAN"}),
    ],
    plugins: PluginFlags,
    cluster: ClusterFlags,
    sink: Annotated[
        list[str] | None,
        _service_flag(
            metavar="ADDRESS",
            help="Where snapshots go: -, FILE, FOLDER/, redis://, kafka:// or https://. With "
            "changes: in front, only the news and the changes; with news:, those only when there "
            "is news. Repeatable. Default: -, unless --http is given.",
        ),
    ] = None,
    state: Annotated[
        str | None,
        _service_flag(
            metavar="FOLDER",
            help=f"Where to keep state. For a broker or --follow: {DEFAULT_STATE}, or a folder "
            "beside it if that is another source's.",
        ),
    ] = None,
    no_state: Annotated[
        bool, _service_flag("--no-state", help="Keep none, even for a broker or --follow.")
    ] = False,
    backfill: Annotated[
        list[str] | None,
        _service_flag(
            _BACKFILL,
            metavar="FILE...",
            help="Fill a fresh window from these files of past sales, in any format that `mine` "
            "reads. A sale that the source has too counts once.",
        ),
    ] = None,
    backfill_options: Annotated[
        list[str] | None,
        _service_flag(
            "--backfill-option",
            metavar="NAME=VALUE",
            help="An input option for those files alone, as in item=Description. Repeatable.",
        ),
    ] = None,
    http: Annotated[
        str | None, _service_flag(metavar="HOST:PORT", help="Serve the HTTP API and the dashboard.")
    ] = None,
    token: Annotated[
        str | None,
        _service_flag(
            envvar="RULETIDE_TOKEN",
            metavar="TEXT",
            help="What HTTP clients must send; needed off loopback.",
        ),
    ] = None,
    log_format: Annotated[
        LogFormat,
        _service_flag(metavar="FORMAT", help="The log on stderr: 'text', or 'json' lines."),
    ] = "text",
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
    context.with_resource(service_log(log_format))  # it stays open while an error is reported
    if windows.window is None and windows.every is None:
        raise OptionError("say which baskets count: --window SIZE, --every STEP or --window all")
    if state and no_state:
        raise OptionError("give --state or --no-state, not both")
    if shards is not None and cluster is None:
        raise OptionError("--shards needs --cluster or --workers")
    sinks = sinks_of_flags(sink, http, windows)
    if not http and all(split_prefix(each)[0] for each in sinks):
        run_options.setdefault("history", 0)  # nothing would read the whole snapshots

    with ExitStack() as stack:
        _on_signal(stack, signal.SIGTERM, lambda: sys.exit(0))  # until there is something to save
        early_hangups: list[None] = []
        _on_hangup(stack, lambda: early_hangups.append(None))
        keywords = windows.keywords() | plugins.keywords() | run_options | query
        keywords |= {"state": False if no_state else state, "fields": ReadOptions.parse(reading)}
        if backfill or backfill_options:
            own = _read_options(backfill_options or [])
            keywords |= {"backfill": backfill or None, "backfill_options": own}
        runner = (
            ruletide.Runner(source, sinks, **keywords)
            if cluster is None
            else ruletide.ClusterRunner(source, sinks, cluster=cluster, shards=shards, **keywords)
        )
        stack.enter_context(runner)
        _on_signal(stack, signal.SIGTERM, runner.stop)
        _on_signal(stack, signal.SIGINT, lambda: _interrupt(runner))
        reload = partial(runner.reload_from, partial(reloaded_arguments, context))
        _on_hangup(stack, reload)
        if early_hangups:
            reload()
        if http:
            from ruletide.service.http import serve

            url = stack.enter_context(serve(runner, http, token))
            log.info("Serving on %s", url, extra={"fields": {"event": "serving", "url": url}})
        try:
            runner.run()
        except RuletideError as error:  # a pipe closed by a reader such as `head` is no error
            if isinstance(error.__cause__, BrokenPipeError):
                raise error.__cause__ from None
            raise
    log_summary(runner.status())


def _read_options(typed: list[str]) -> dict[str, Any]:
    """Return options that were typed as NAME=VALUE, as keywords for `read`."""
    types, options = (
        {each.name: each.type for each in msgspec.structs.fields(ReadOptions)},
        dict[str, Any](),
    )
    for name, equals, value in (each.partition("=") for each in typed):
        name = name.strip("- ").replace("-", "_")
        if not equals:
            raise OptionError(f"--backfill-option takes NAME=VALUE, not {name!r}")
        if name not in types:
            raise OptionError(f"--backfill-option: {unknown_name_message('option', name, types)}")
        if getattr(ReadOptions(), name) == ():
            options.setdefault(name, []).append(value)
            continue
        try:
            options[name] = msgspec.convert(value, types[name], strict=False) if value else value
        except msgspec.ValidationError as error:
            raise OptionError(f"--backfill-option {name}: {error}") from None
    return options


def _on_signal(stack: ExitStack, number: int, action: Callable[[], object]) -> None:
    """Call `action` on a signal, until the stack is closed."""
    stack.callback(signal.signal, number, signal.signal(number, lambda *_: action()))


def _on_hangup(stack: ExitStack, action: Callable[[], object]) -> None:
    if hasattr(signal, "SIGHUP"):  # Windows has none
        _on_signal(stack, signal.SIGHUP, action)


def _interrupt(runner: BaseRunner) -> None:
    """Stop the runner cleanly on a first Ctrl-C, and let a second one end the process at once."""
    runner.stop()
    signal.signal(signal.SIGINT, signal.default_int_handler)


def log_summary(status: Status) -> None:
    """Log how many events had each outcome, at the end of a run."""
    events, waiting = status.events, status.waiting_baskets
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in events.rejected_by_reason.items())
    counts = [
        f"{events.applied:,} applied",
        f"{events.duplicates:,} duplicate",
        f"{events.rejected:,} rejected" + f" ({reasons})" * bool(reasons),
        *[f"{events.untimed:,} with no time"] * bool(events.untimed),
        *[f"{status.in_doubt:,} in doubt"] * bool(status.in_doubt),
    ]
    text = f"Events: {', '.join(counts)}. Boundaries: {events.boundaries:,}."
    text += f" Baskets waiting for a later window: {waiting:,}." * bool(waiting)
    for reason, n_lines in status.left_out.items():
        text += f" Left out {n_lines:,} line{'s' * (n_lines != 1)}: {reason}."
    fields = {"event": "summary", **asdict(events)}
    fields |= {"in_doubt": status.in_doubt, "waiting_baskets": waiting, "left_out": status.left_out}
    log.info("%s", text, extra={"fields": fields})
