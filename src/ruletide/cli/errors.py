"""How a command ends when something goes wrong."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ruletide.cli.terminal import logging_to_stderr, notify, option_flags, with_flags
from ruletide.model.errors import InputError, OptionError, RuletideError, TooManyPatterns
from ruletide.model.option_text import Option, OptionText

_PYTHON_ADVICE = re.compile(r""" \(in Python, (?:'[^']*'|"[^"]*"|[^()])*\)""")
_QUOTED = r"""(?<!\w)'(?:\\.|[^'])*'|"(?:\\.|[^"])*\""""
_CALL = r"\b[A-Z]\w+\([^()]*\)"  # such as a window's repr, whose keywords stay as they are
# A plain word such as `rules` is taken for an option only with a value, or opening a message.
_OPTION = re.compile(rf"{_QUOTED}|{_CALL}|(?<![\w-])\w+(?:=|_\w+=?)|^\w+")
_SWITCHED_OFF = re.compile(r"\b(\w+)=False$")


@contextmanager
def reporting_errors(debug: bool) -> Iterator[None]:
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
        notify(f"Error: {_explain(error)}", "red")
        misused = isinstance(error, OptionError | InputError | TooManyPatterns)
        raise typer.Exit(2 if misused else 1) from None


def guess_flags(message: str) -> str:
    """A message of the library's, with its keywords as the running command's flags."""
    if isinstance(message, OptionText) and any(isinstance(p, Option) for p in message.parts):
        return with_flags(message)
    flags = {
        k: v
        for k, v in option_flags.items()
        if k not in ("source", "state", "sink", "http", "group", "token", "config", "shards")
    }
    spellings = {f"{name}=": f"{flag} " for name, flag in flags.items()} | dict(flags)
    return _OPTION.sub(lambda word: spellings.get(word[0], word[0]), message)


def _explain(error: Exception) -> str:
    if isinstance(error, OptionError | TooManyPatterns):
        return guess_flags(error.message)
    if isinstance(error, RuletideError | OSError):
        return _SWITCHED_OFF.sub(r"--no-\1", _PYTHON_ADVICE.sub("", with_flags(error)))
    return f"{type(error).__name__}: {error} (--debug shows where)"
