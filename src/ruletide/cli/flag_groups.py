"""The groups of flags that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from ruletide.cli.flags import FlagGroup
from ruletide.ingest.options import ReadOptions
from ruletide.model.errors import OptionError
from ruletide.model.option_text import about
from ruletide.model.query import ITEM_OPTIONS, Query

if TYPE_CHECKING:
    from ruletide.windows.window import Timing, Window


class WindowOptions(msgspec.Struct, frozen=True, kw_only=True):
    """Which baskets count, and whether each window is compared with the one before."""

    window: Annotated[
        str | None, about("The window: a number of baskets, a span such as 7d or 15m, or 'all'.")
    ] = None
    every: Annotated[
        str | None, about("The step between snapshots. Without it, windows don't overlap.")
    ] = None
    grace: Annotated[str | None, about("How long a boundary waits for stragglers.")] = None
    timezone: Annotated[
        str | None, about("Where days begin, and how a time with no zone is read. Default: UTC.")
    ] = None
    origin: Annotated[
        str | None, about("A time at which a window ends. Default: a Monday, 00:00.")
    ] = None
    changes: Annotated[
        bool, about("Tell the news, and which rules changed. With --no-rules, only the news.")
    ] = False
    recent: Annotated[
        str | None,
        about("What is tested against the rest of the window. Default: a quarter, or the step."),
    ] = None
    fdr: Annotated[
        float, about("The error rate of news and of changes; 1 shows every difference.")
    ] = 0.05

    def build(self) -> Window:
        """Return the window that the flags describe."""
        from ruletide.windows.window import window_from

        timing: Timing = {"grace": self.grace, "timezone": self.timezone, "origin": self.origin}
        if self.window is None or self.window == "all":
            if self.changes and self.every is None:
                raise OptionError(
                    "--changes compares windows, so it needs --window SIZE or --every"
                )
            if self.recent and self.every is None:
                raise OptionError("--recent needs --window SIZE or --every")
        return window_from(self.window, self.every, timing)

    def check_fdr(self) -> None:
        """Refuse `--fdr` without `--changes`. Skip this if a sink of changes turns them on."""
        if self.fdr != WindowOptions().fdr and not self.changes:
            raise OptionError("--fdr needs --changes")

    def keywords(self) -> dict[str, Any]:
        """Return these flags as keywords for `Miner`."""
        tests = {"changes": self.changes, "fdr": self.fdr, "recent": self.recent}
        return {"window": self.build(), **tests}


class PluginOptions(msgspec.Struct, frozen=True, kw_only=True):
    """Plugins beyond the installed ones, and their settings."""

    plugin: Annotated[tuple[str, ...], about("A Python file to load as a plugin.")] = ()
    setting: Annotated[
        tuple[str, ...],
        about("A plugin's setting, as metric.key=value. The value is JSON, or text."),
    ] = ()

    def settings(self) -> dict[str, dict[str, Any]]:
        """Return the settings by metric and key."""
        settings: dict[str, dict[str, Any]] = {}
        for typed in self.setting:
            path, equals, value = typed.partition("=")
            name, _, key = path.partition(".")
            if not (name and key and equals):
                raise OptionError(f"--setting takes metric.key=value, not {typed!r}")
            settings.setdefault(name, {})[key] = _json_or_text(value)
        return settings

    def keywords(self) -> dict[str, Any]:
        """Return these flags as keywords for `Miner`."""
        return {"plugins": self.plugin, "settings": self.settings()}


class ClusterOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The Dask cluster whose workers share the baskets, if there is one."""

    cluster: Annotated[
        str | None, about("The address of a Dask scheduler, such as tcp://HOST:8786.")
    ] = None
    workers: Annotated[
        int | None, about("Start a cluster of this many processes on this machine.")
    ] = None


class OutputOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How to write results."""

    format: Annotated[
        Literal["table", "json", "csv", "parquet", "pmml", "html"] | None,
        about("A table, unless the name of the output says otherwise."),
    ] = None
    output: Annotated[
        str | None, about("The file to write. It is replaced only if all goes well.")
    ] = None
    rows: Annotated[
        int | None,
        about("The most rows that a table shows; 0 for all. Default: 25 bundles, or 50 rules."),
    ] = None

    def __post_init__(self) -> None:
        if (self.rows or 0) < 0:
            raise OptionError(f"--rows takes a number of rows, or 0 for all, not {self.rows}")

    def limited_by(self, query: dict[str, Any]) -> OutputOptions:
        """Return these options, with the query's `limit` as the rows unless those were typed."""
        has_limit = self.rows is None and query.get("limit", 0) > 0
        return msgspec.structs.replace(self, rows=query["limit"]) if has_limit else self

    @property
    def path(self) -> Path | None:
        """The file to write, or None for stdout."""
        return None if self.output in (None, "-") else Path(str(self.output))


def _cluster_target(given: dict[str, Any]) -> str | int | None:
    if len(given) > 1:
        raise OptionError("give --cluster or --workers, not both")
    return next(iter(given.values()), None)


def _json_or_text(value: str) -> Any:
    try:
        return msgspec.json.decode(value)
    except ValueError:
        return value


def _query_keywords(given: dict[str, Any]) -> dict[str, Any]:
    return {"loose_items": True} | given  # a flag has only text, and an item may be an int


def _read_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """Return the input flags unchanged, once they are known to be valid."""
    ReadOptions.parse(given)
    return given


#: Keywords for `Miner` and `snapshot`, with none for a flag that was not typed.
QueryFlags = Annotated[
    dict[str, Any],
    FlagGroup(
        Query,
        "Query",
        _query_keywords,
        flag_names={"metrics": ("--metric",)},
        metavars=dict.fromkeys(("algorithm", "metrics", "sort_by", "level", "across"), "NAME")
        | dict.fromkeys(ITEM_OPTIONS, "ITEM")
        | {"by": "TAG", "taxonomy": "FILE"},
    ),
]
#: Keywords for `read`.
ReadFlags = Annotated[
    dict[str, Any],
    FlagGroup(
        ReadOptions,
        "Input",
        _read_keywords,
        metavars=dict.fromkeys(("basket", "item", "tag", "time", "quantity"), "COL")
        | dict.fromkeys(("amount", "price", "customer", "op"), "COL")
        | {"basket_span": "SPAN"},
        omit=("timezone",),
    ),
]
WindowFlags = Annotated[
    WindowOptions,
    FlagGroup(
        WindowOptions,
        "Windows",
        metavars={"every": "STEP", "grace": "SPAN", "origin": "TIME"}
        | dict.fromkeys(("window", "recent"), "SIZE"),
    ),
]
#: What `cluster.connection.connect` takes, or None for one process.
ClusterFlags = Annotated[
    str | int | None,
    FlagGroup(ClusterOptions, "Cluster", _cluster_target, metavars={"cluster": "ADDRESS"}),
]
PluginFlags = Annotated[
    PluginOptions, FlagGroup(PluginOptions, "Plugins", metavars={"plugin": "FILE"})
]
OutputFlags = Annotated[
    OutputOptions,
    FlagGroup(
        OutputOptions,
        "Output",
        flag_names={"output": ("--output", "-o")},
        metavars={"output": "FILE"},
    ),
]
