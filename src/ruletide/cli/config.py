"""`--config`: a TOML file of a command's flags, which those typed override."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from ruletide.model.query import unknown


def _load(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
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
    context.default_map = {}
    for key, value in table.items():
        parameter = parameters.get(key.replace("-", "_"))
        if parameter is None:
            raise typer.BadParameter(f"in {path}, {unknown('key', key, parameters)}")
        values = value if isinstance(value, list) and parameter.multiple else [value]
        typed = [_as_typed(each, key) for each in values]
        context.default_map[parameter.name or key] = typed if parameter.multiple else typed[0]


def _as_typed(value: Any, key: str) -> str:
    """As text, so that it is checked as a flag is."""
    if isinstance(value, list | dict):
        raise typer.BadParameter(f"{key} takes no {'list' if type(value) is list else 'table'}")
    return str(value)


ConfigFlag = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A TOML file with these flags' names as keys, and `source`. Flags override it.",
        is_eager=True,
        callback=_load,
    ),
]
