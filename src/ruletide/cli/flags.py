"""Flags made from the fields of a Struct, so that an option is defined once.

A command's parameter of type `Annotated[T, Group(...)]` stands for a whole group of flags.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import wraps
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import msgspec.inspect as kinds
import typer

from ruletide.cli.errors import reporting


@dataclass(frozen=True)
class Group:
    """A flag for each field of `options`, with the field's description as its help.

    The command gets `build(given)`, by default the Struct itself. `given` holds only the flags
    that were typed, so the defaults stay with the Struct.
    """

    options: type[msgspec.Struct]
    panel: str
    build: Callable[[dict[str, Any]], object] | None = None
    #: The names of a flag, where they are not just the field's.
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    metavars: Mapping[str, str] = field(default_factory=dict)

    def names(self, option: str) -> tuple[str, ...]:
        return self.spellings.get(option, (f"--{option.replace('_', '-')}",))

    def parameters(self) -> list[inspect.Parameter]:
        described = kinds.type_info(self.options)
        assert isinstance(described, kinds.StructType)
        return [self._parameter(option) for option in described.fields]

    def take(self, values: dict[str, Any]) -> object:
        """Remove this group's flags from all that were parsed, and build its value."""
        own = {name: values.pop(name) for name in self.options.__struct_fields__}
        given = {name: value for name, value in own.items() if value is not None}
        return self.build(given) if self.build else self.options(**given)

    def _parameter(self, option: kinds.Field) -> inspect.Parameter:
        assert isinstance(option.type, kinds.Metadata), f"{option.name} has no description"
        parsed_as, metavar = _parsing(option.type)
        names, text = self.names(option.name), (option.type.extra_json_schema or {})["description"]
        if parsed_as is bool:
            names = (f"{names[0]}/--no-{names[0][2:]}",)
        elif parsed_as == list[str]:
            text += " Repeatable."
        elif get_origin(parsed_as) is Literal:
            text += f" One of {', '.join(map(repr, get_args(parsed_as)))}."
        if default := _default(option.default):
            text += f" Default: {default}."
        flag = typer.Option(
            *names,
            help=text,
            metavar=self.metavars.get(option.name, metavar),
            show_default=False,
            rich_help_panel=self.panel,
        )
        return _keyword(option.name, Annotated[parsed_as | None, flag], None)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """The function as Typer needs it: with its groups spread into flags, and errors reported."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        *_, group = None, *get_args(parameter.annotation)
        if isinstance(group, Group):
            groups[name] = group
            parameters += group.parameters()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    debug = typer.Option("--debug", help="Show the traceback of an error.")
    parameters.append(_keyword("debug", Annotated[bool, debug], False))
    flags = {o: g.names(o)[0] for g in groups.values() for o in g.options.__struct_fields__}

    @wraps(function)
    def run(debug: bool, **values: Any) -> None:
        with reporting(flags, debug):
            built = {name: group.take(values) for name, group in groups.items()}
            function(**built, **values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _keyword(name: str, annotation: object, default: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)


def _parsing(kind: kinds.Type) -> tuple[Any, str | None]:
    """The type that Typer makes of a flag, and its metavar. What it doesn't know stays text."""
    match kind:
        case kinds.Metadata(type=inner) | kinds.UnionType(types=[inner, kinds.NoneType()]):
            return _parsing(inner)
        case kinds.BoolType():
            return bool, None
        case kinds.IntType():
            return int, "N"
        case kinds.FloatType():
            return float, "NUMBER"
        case kinds.CustomType(cls=cls) if cls is Fraction:
            return str, "NUMBER"
        case kinds.LiteralType(values=choices):
            return Literal[choices], "CHOICE"
        case kinds.CollectionType():
            return list[str], "TEXT"
    return str, "TEXT"


def _default(value: object) -> str:
    """A default that is worth saying, as it would be typed."""
    if isinstance(value, bool):
        return "on" * value
    if isinstance(value, Fraction):
        return f"{float(value):g}"
    return str(value) if isinstance(value, str | int | float) else ""
