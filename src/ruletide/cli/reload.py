"""What SIGHUP does to `ruletide run`: reading its config again."""

from __future__ import annotations

from typing import Any, get_args

import typer
from msgspec.structs import asdict

from ruletide.cli.config import reread
from ruletide.cli.groups import PluginFlags, PluginOptions, QueryFlags, WindowFlags, WindowOptions
from ruletide.model.query import Query
from ruletide.service.options import RunOptions
from ruletide.service.reload import refuse_fixed

_RELOADED = {*Query.__struct_fields__, *PluginOptions.__struct_fields__, "sink", "changes", "fdr"}
#: They have had their effect once the run has started.
_FOR_STARTING = {"config", "drop_baskets", "renumber"}
_DEFAULTS = asdict(WindowOptions()) | asdict(RunOptions())


def sinks_of_flags(sink: list[str] | None, http: str | None, windows: WindowOptions) -> list[str]:
    """Return the addresses that snapshots go to."""
    sinks = list(sink or ([] if http else ["-"]))
    if not any(each.startswith("changes:") for each in sinks):
        windows.check_fdr()
    return sinks


def reloaded_arguments(context: typer.Context) -> dict[str, Any]:
    """Return the arguments of `Runner.reload` that the command's config and flags now mean."""
    old, new = _given(context.params), _given(reread(context))
    refuse_fixed(
        name.replace("_", "-")
        for name in old.keys() - _RELOADED - _FOR_STARTING
        if _or_default(old, name) != _or_default(new, name)
    )
    query, windows, plugins = (
        get_args(flags)[-1].take(new) for flags in (QueryFlags, WindowFlags, PluginFlags)
    )
    windows.build()  # which checks that there are boundaries for `changes` to compare
    return {
        **dict.fromkeys(Query.__struct_fields__),  # one that has left the file is reset
        **query,
        **plugins.keywords(),
        "changes": windows.changes,
        "fdr": windows.fdr,
        "sinks": sinks_of_flags(new["sink"], new["http"], windows),
    }


def _given(parameters: dict[str, Any]) -> dict[str, Any]:
    """A repeatable flag that was not given is empty until Typer makes it None."""
    return {name: None if value in ((), []) else value for name, value in parameters.items()}


def _or_default(parameters: dict[str, Any], name: str) -> Any:
    return _DEFAULTS.get(name) if parameters[name] is None else parameters[name]
