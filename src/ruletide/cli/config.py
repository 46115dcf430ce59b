"""The `--config` file of `ruletide run`, and reading it again on SIGHUP.

It is a TOML file of the command's flags, which typed flags override.
"""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from msgspec.structs import asdict

from ruletide.cli import flag_groups as groups
from ruletide.cli.flag_groups import PluginOptions, WindowOptions
from ruletide.hooks.sink import split_prefix
from ruletide.model.errors import OptionError
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.query import Query
from ruletide.service.options import RunOptions, refuse_fixed

_PATH_KEY = "ruletide.config"
_OVERRIDING_SOURCES = ("COMMANDLINE", "ENVIRONMENT")
_TEST_OPTIONS = ("changes", "fdr", "recent")
_RELOADABLE = {*Query.__struct_fields__, *PluginOptions.__struct_fields__, "sink", *_TEST_OPTIONS}
#: These have had their effect once the run has started, so a change to them is ignored.
_STARTUP_ONLY = {"config", "drop_baskets", "renumber", "backfill", "backfill_options"}
_DEFAULTS = asdict(WindowOptions()) | asdict(RunOptions())


def _reparse(context: typer.Context) -> dict[str, Any]:
    """Return the command's parameters as they would be parsed now, with its config file reread."""
    path = context.meta.get(_PATH_KEY)
    if path is None:
        raise OptionError("there is no config file to read; start with --config FILE")
    typed = {
        name: value
        for name, value in context.params.items()
        if getattr(context.get_parameter_source(name), "name", None) in _OVERRIDING_SOURCES
    }
    try:
        defaults = _read_defaults(context, path) | typed | {"config": None}
        return context.command.make_context(context.info_name, [], default_map=defaults).params
    except typer.BadParameter as error:
        raise OptionError(error.format_message()) from None


def _load_defaults(context: typer.Context, path: Path | None) -> None:
    """Make the config file's values the defaults of the command's other parameters."""
    if path is not None:
        context.meta[_PATH_KEY], context.default_map = path, _read_defaults(context, path)


def _read_defaults(context: typer.Context, path: Path) -> dict[str, Any]:
    """Return a config file's values by parameter name, as text."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise typer.BadParameter(f"{path} can't be read: {error}") from None
    parameters = {
        name.lstrip("-").replace("-", "_"): parameter
        for parameter in context.command.params
        for name in (*parameter.opts, parameter.name or "")
        if parameter.name != "config"
    }
    defaults = {}
    for key, value in table.items():
        parameter = parameters.get(key.replace("-", "_"))
        if context.resilient_parsing and (parameter is None or not isinstance(value, str)):
            continue  # an error is being reported, in the format that the file names
        if parameter is None:
            raise typer.BadParameter(f"in {path}, {unknown_name_message('key', key, parameters)}")
        values = value if isinstance(value, list) and parameter.multiple else [value]
        typed = [_as_flag_text(each, key) for each in values]
        defaults[parameter.name or key] = typed if parameter.multiple else typed[0]
    return defaults


def _as_flag_text(value: Any, key: str) -> str:
    """Return a TOML value as text, so that it is checked as a typed flag is."""
    if isinstance(value, list | dict):
        raise typer.BadParameter(f"{key} takes no {'list' if type(value) is list else 'table'}")
    return str(value)


ConfigFlag = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A TOML file with these flags' names as keys, and `source`. Flags override it. "
        "SIGHUP reloads its query, plugins and sinks.",
        is_eager=True,
        callback=_load_defaults,
    ),
]


def sinks_of_flags(sink: list[str] | None, http: str | None, windows: WindowOptions) -> list[str]:
    """Return the addresses that snapshots go to."""
    sinks = list(sink or ([] if http else ["-"]))
    if not any(split_prefix(each)[0] for each in sinks):
        windows.check_fdr()
    return sinks


def reloaded_arguments(context: typer.Context) -> dict[str, Any]:
    """Return the arguments of `Runner.reload` that the command's config and flags now mean."""
    old, new = _empty_as_none(context.params), _empty_as_none(_reparse(context))
    refuse_fixed(
        name.replace("_", "-")
        for name in old.keys() - _RELOADABLE - _STARTUP_ONLY
        if _or_default(old, name) != _or_default(new, name)
    )
    query, windows, plugins = (
        get_args(flags)[-1].take(new)
        for flags in (groups.QueryFlags, groups.WindowFlags, groups.PluginFlags)
    )
    windows.build()  # which checks that there are boundaries for `changes` to compare
    return {
        **dict.fromkeys(Query.__struct_fields__),  # one that has left the file is reset
        **query,
        **plugins.keywords(),
        **{name: getattr(windows, name) for name in _TEST_OPTIONS},
        "sinks": sinks_of_flags(new["sink"], new["http"], windows),
    }


def _empty_as_none(parameters: dict[str, Any]) -> dict[str, Any]:
    """Replace empty lists with None, as Typer does for a repeatable flag that was not given."""
    return {name: None if value in ((), []) else value for name, value in parameters.items()}


def _or_default(parameters: dict[str, Any], name: str) -> Any:
    return _DEFAULTS.get(name) if parameters[name] is None else parameters[name]
