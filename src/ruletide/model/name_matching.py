"""Matches names as people type them, and suggests corrections."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from string import ascii_lowercase, digits

from ruletide.model.event import Item

_ASCII_INITIALS = set(ascii_lowercase + digits)


def fold(text: str) -> str:
    """Return `text` without differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def by_folded_text(
    labels: Iterable[Item], wanted: Iterable[str] | None = None
) -> dict[str, list[Item]]:
    """Return the labels that are text, by what they fold to.

    Folding a catalogue is slow, so with `wanted` it may leave out labels that match none of those.
    """
    skipped = set() if wanted is None else _ASCII_INITIALS - {fold(text)[:1] for text in wanted}
    skipped |= {initial.upper() for initial in skipped}
    found: dict[str, list[Item]] = {}
    for label in labels:
        if isinstance(label, str) and not (label[:1] in skipped and label.isascii()):
            found.setdefault(fold(label), []).append(label)
    return found


def did_you_mean(item: Item, labels: Iterable[Item]) -> str:
    """Return a sentence, with a leading space, that suggests the closest label, if one is near."""
    by_folded = {fold(str(label)): label for label in labels}
    close = get_close_matches(fold(str(item)), by_folded, 1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def unknown_name_message(kind: str, name: str, known: Iterable[str]) -> str:
    """Return a message that says there is no such name, and suggests one of those `known`."""
    known = sorted(known)
    close = get_close_matches(name, known, 1)
    advice = f"did you mean {close[0]!r}?" if close else f"there are: {', '.join(known)}"
    return f"there is no {kind} {name!r}; {advice}"
