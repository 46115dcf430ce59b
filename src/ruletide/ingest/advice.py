"""Advice that is tried on the data before it is given.

`advise` puts sets of options into an error or a note, where they are not yet shown. `read` then
has `with_tried_advice` replace them with those that work.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from ruletide.ingest.options import option_list
from ruletide.model.errors import InputError
from ruletide.model.option_text import Option, OptionText

#: Options to add to those that the user gave.
Changes: TypeAlias = Mapping[str, Any]
#: Reads with some changes, and says what that gives, or None if it is not sane. It may raise.
Trial: TypeAlias = Callable[[Changes], str | None]

_MAX_SHOWN = 3
_MAX_TRIED = 12
#: Advice may lead to another error with advice. This many are followed.
_MAX_FURTHER_ERRORS = 2
# A later row may settle these, and where none does, only the user knows which is right.
_LEFT_TO_THE_USER = {"date_order", "decimal"}


class _Untried(str):
    """A part of an `OptionText` that is empty until its candidates have been tried."""

    template: str
    candidates: tuple[Changes, ...]
    otherwise: str


def advise(template: str, *candidates: Changes, otherwise: str = "") -> OptionText:
    """Return advice to append to a message, with the `candidates` that work at the template's `{}`.

    Give the likeliest first. If none works, the advice is `otherwise`. Either way it starts with a
    space, unless it starts a line. Only `read` tries advice, so elsewhere it is empty.
    """
    part = _Untried()
    part.template, part.candidates, part.otherwise = template, candidates, otherwise
    return OptionText.of([part])


def has_advice(text: str) -> bool:
    """Return whether a message has advice that is yet to be tried."""
    return bool(_untried_parts(text))


def with_tried_advice(text: str, trial: Trial) -> str:
    """Return a message with the advice that passes its `trial`, and without the rest."""
    if not isinstance(text, OptionText):
        return text
    return OptionText.of(_tried(p, trial) if isinstance(p, _Untried) else p for p in text.parts)


def _untried_parts(text: str) -> list[_Untried]:
    return [part for part in getattr(text, "parts", ()) if isinstance(part, _Untried)]


def _tried(advice: _Untried, trial: Trial) -> str:
    choices: list[str] = []
    errors: list[InputError] = []
    for candidate in advice.candidates[:_MAX_TRIED]:
        try:
            changes, result = _follow(candidate, trial, _MAX_FURTHER_ERRORS)
        except InputError as error:
            errors.append(error)
            continue
        if result:
            separator = "\n  or " if choices else ""
            choices.append(OptionText("{}{} ({})", separator, option_list(**changes), result))
        if len(choices) == _MAX_SHOWN:
            break
    if choices:
        text: str = OptionText(advice.template, OptionText.of(choices))
    elif len(errors) == len(advice.candidates) > 1 and len(set(map(str, errors))) == 1:
        # The same error stops every reading, so it has to be mended first.
        text = "\nAlso, " + with_tried_advice(errors[0].message, lambda changes: None)
    else:
        text = advice.otherwise
    return " " + text if text[:1].strip() else text


def _follow(changes: Changes, trial: Trial, n_errors: int) -> tuple[Changes, str | None]:
    """Return changes and what they give, having added what any further errors advise."""
    try:
        return changes, trial(changes)
    except InputError as error:
        advised = [each for part in _untried_parts(error.message) for each in part.candidates]
        open_ = [part for part in error.message.parts if isinstance(part, Option) and part.value]
        advised += [{name: value} for name, value in open_ if name in _LEFT_TO_THE_USER]
        fresh = [each for each in advised if n_errors and each.keys().isdisjoint(changes)]
        for further in fresh[:_MAX_SHOWN]:
            with suppress(InputError):
                both, result = _follow({**changes, **further}, trial, n_errors - 1)
                if result:
                    unshown = _LEFT_TO_THE_USER - changes.keys()
                    return {name: both[name] for name in both if name not in unshown}, result
        raise
