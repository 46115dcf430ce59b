"""`--config`: a TOML file of a command's flags, which those typed override."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from ruletide.model.errors import OptionError
from ruletide.model.spelling import unknown_name_message

_PATH = "ruletide.config"
_OVERRIDING = ("COMMANDLINE", "ENVIRONMENT")


def reread(context: typer.Context) -> dict[str, Any]:
    """Return the command's parameters as they would be parsed now, with its config file reread."""
    path = context.meta.get(_PATH)
    if path is None:
        raise OptionError("there is no config file to read; start with --config FILE")
    typed = {
        name: value
        for name, value in context.params.items()
        if getattr(context.get_parameter_source(name), "name", None) in _OVERRIDING
    }
    try:
        defaults = _read(context, path) | typed | {"config": None}
        return context.command.make_context(context.info_name, [], default_map=defaults).params
    except typer.BadParameter as error:
        raise OptionError(error.format_message()) from None


def _load(context: typer.Context, path: Path | None) -> None:
    if path is not None:
        context.meta[_PATH], context.default_map = path, _read(context, path)


def _read(context: typer.Context, path: Path) -> dict[str, Any]:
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
        typed = [_as_typed(each, key) for each in values]
        defaults[parameter.name or key] = typed if parameter.multiple else typed[0]
    return defaults


def _as_typed(value: Any, key: str) -> str:
    """As text, so that it is checked as a flag is."""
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
        callback=_load,
    ),
]
