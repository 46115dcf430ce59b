"""Advice that is tried on the data before it is given.

`advise` puts sets of options into an error or a note, where they are not yet shown. `read` then
has `with_tried_advice` replace them with those that work.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, TypeAlias

from ruletide.ingest.options import option_list
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText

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
    outcomes = (
        _follow(each, trial, _MAX_FURTHER_ERRORS) for each in advice.candidates[:_MAX_TRIED]
    )
    choices = [
        OptionText("{}{} ({})", "\n  or " if index else "", option_list(**changes), result)
        for index, (changes, result) in enumerate(islice(filter(None, outcomes), _MAX_SHOWN))
    ]
    text = OptionText(advice.template, OptionText.of(choices)) if choices else advice.otherwise
    return " " + text if text[:1].strip() else text


def _follow(changes: Changes, trial: Trial, n_errors: int) -> tuple[Changes, str] | None:
    """Return changes that work and what they give, adding what any further errors advise."""
    try:
        result = trial(changes)
    except InputError as error:
        advised = [each for part in _untried_parts(error.message) for each in part.candidates]
        for further in advised[:_MAX_SHOWN] if n_errors else ():
            is_new = further.keys().isdisjoint(changes)
            if is_new and (found := _follow({**changes, **further}, trial, n_errors - 1)):
                unshown = _LEFT_TO_THE_USER - changes.keys()
                return {k: v for k, v in found[0].items() if k not in unshown}, found[1]
        return None
    return (changes, result) if result else None
