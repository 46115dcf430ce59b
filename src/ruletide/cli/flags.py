"""Making a Typer command of a function, with flags generated from the fields of Structs.

A parameter of type `Annotated[T, FlagGroup(...)]` stands for a whole group of flags, so that each
option is defined once.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial, wraps
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import msgspec.inspect as types
import typer
from typer.core import TyperCommand

from ruletide.cli.terminal import logging_to_stderr, notify, option_flags, with_flags
from ruletide.model.errors import InputError, OptionError, RuletideError, TooManyPatterns

_keyword_parameter = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
#: The metavar of a flag that is on or off, and may take a number.
_OPTIONAL_NUMBER = "[N]"


@dataclass(frozen=True)
class FlagGroup:
    """A flag for each field of `options`, with the field's description as its help.

    The command gets `build(given)`, by default the Struct itself. `given` holds only the flags
    that were typed, so the defaults stay with the Struct.
    """

    options: type[msgspec.Struct]
    panel: str
    build: Callable[[dict[str, Any]], object] | None = None
    #: The flags of the fields whose flag is not simply their own name.
    flag_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    metavars: Mapping[str, str] = field(default_factory=dict)
    #: The fields that get no flag here, since another group has it.
    omit: tuple[str, ...] = ()

    def parameters(self) -> list[inspect.Parameter]:
        """Return a Typer parameter for each flag. One that is not typed is None."""
        described = types.type_info(self.options)
        assert isinstance(described, types.StructType)
        return [
            self._parameter(option) for option in described.fields if option.name not in self.omit
        ]

    def take(self, values: dict[str, Any]) -> object:
        """Remove this group's flags from all the parsed `values`, and return the group's value."""
        names = [name for name in self.options.__struct_fields__ if name not in self.omit]
        parsed = {name: values.pop(name) for name in names}
        given = {name: value for name, value in parsed.items() if value is not None}
        return self.build(given) if self.build else self.options(**given)

    def _parameter(self, option: types.Field) -> inspect.Parameter:
        assert isinstance(option.type, types.Metadata), f"{option.name} has no description"
        parsed_as, metavar = _parsed_type(option.type)
        names = self.flag_names.get(option.name, (f"--{option.name.replace('_', '-')}",))
        text = (option.type.extra_json_schema or {})["description"]
        if parsed_as is bool:
            names = (f"{names[0]}/--no-{names[0][2:]}",)
        elif metavar == _OPTIONAL_NUMBER:
            text += f" --no-{names[0][2:]} turns it off."
        elif parsed_as == list[str]:
            text += " Repeatable."
        elif get_origin(parsed_as) is Literal:
            text += f" One of {', '.join(map(repr, get_args(parsed_as)))}."
        if default := _format_default(option.default):
            text += f" Default: {default}."
        flag = typer.Option(
            *names,
            help=text,
            metavar=self.metavars.get(option.name, metavar),
            show_default=False,
            rich_help_panel=self.panel,
        )
        return _keyword_parameter(
            option.name, annotation=Annotated[parsed_as | None, flag], default=None
        )


class FlagCommand(TyperCommand):
    """A command in which a flag that is on or off may take a number, which Typer can't parse."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options: list[Any] = [each for each in self.params if each.param_type_name == "option"]
        optional = {each.opts[0] for each in options if each.metavar == _OPTIONAL_NUMBER}
        with_value = {name for each in options if not each.is_flag for name in each.opts}
        negated = {f"--no-{name[2:]}": name for name in optional}
        words, at = list(args), 0
        while at < len(words) and (word := words[at]) != "--":
            if word in negated:
                words[at] = f"{negated[word]}=false"
            elif word in optional and not re.fullmatch(r"-?\d+", "".join(words[at + 1 : at + 2])):
                words[at] = f"{word}=true"
            at += 1 + (words[at] in with_value)
        return super().parse_args(ctx, words)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Wrap a function for Typer: its flag groups are spread into flags, and its errors reported."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        *_, group = None, *get_args(parameter.annotation)
        if isinstance(group, FlagGroup):
            groups[name] = group
            parameters += group.parameters()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    debug = typer.Option("--debug", help="Show the traceback of an error.")
    parameters.append(_keyword_parameter("debug", annotation=Annotated[bool, debug], default=False))
    takes_context = "context" in function.__annotations__
    if not takes_context:
        parameters.append(_keyword_parameter("context", annotation=typer.Context, default=None))

    @wraps(function)
    def run(debug: bool, **values: Any) -> None:
        context = values["context"] if takes_context else values.pop("context")
        option_flags.clear()
        names = {each.name: each.opts[0] for each in context.command.params}
        option_flags.update({name: flag for name, flag in names.items() if flag.startswith("-")})
        with _reporting_errors(debug):
            built = {name: group.take(values) for name, group in groups.items()}
            function(**built, **values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@contextmanager
def _reporting_errors(debug: bool) -> Iterator[None]:
    """Turn an error into a message and an exit code: 2 for bad usage or input, and otherwise 1."""
    try:
        with logging_to_stderr():
            yield
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        raise typer.Exit(141) from None
    except typer.Exit:
        raise
    except Exception as error:
        if debug:
            sys.excepthook(type(error), error, error.__traceback__)
        unexpected = f"{type(error).__name__}: {error} (--debug shows where)"
        text = with_flags(error) if isinstance(error, RuletideError | OSError) else unexpected
        notify(f"Error: {text}", "red")
        misused = isinstance(error, OptionError | InputError | TooManyPatterns)
        raise typer.Exit(2 if misused else 1) from None


def _parsed_type(kind: types.Type) -> tuple[Any, str | None]:
    """Return the type that Typer parses a flag as, and its metavar. An unknown type stays text."""
    match kind:
        case types.Metadata(type=inner) | types.UnionType(types=[inner, types.NoneType()]):
            return _parsed_type(inner)
        case types.BoolType():
            return bool, None
        case types.UnionType(types=[types.BoolType(), _]):
            return str, _OPTIONAL_NUMBER
        case types.IntType():
            return int, "N"
        case types.FloatType():
            return float, "NUMBER"
        case types.CustomType(cls=cls) if cls is Fraction:
            return str, "NUMBER"
        case types.LiteralType(values=choices):
            return Literal[choices], "CHOICE"
        case types.CollectionType():
            return list[str], "TEXT"
    return str, "TEXT"


def _format_default(value: object) -> str:
    """Return a default as it would be typed, or "" if it is not worth showing in the help."""
    if isinstance(value, bool):
        return "on" * value
    if isinstance(value, Fraction):
        return f"{float(value):g}"
    return str(value) if isinstance(value, str | int | float) else ""
