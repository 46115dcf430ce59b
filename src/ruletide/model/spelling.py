"""Names as people type them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from ruletide.model.event import Item


def fold(text: str) -> str:
    """`text` without its differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def did_you_mean(item: Item, labels: Iterable[Item]) -> str:
    """A sentence to append, if some label is near."""
    held = {fold(str(label)): label for label in labels}
    close = get_close_matches(fold(str(item)), held, 1)
    return f" Did you mean {held[close[0]]!r}?" if close else ""


def unknown_name_message(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    known = sorted(known)
    close = get_close_matches(name, known, 1)
    advice = f"did you mean {close[0]!r}?" if close else f"there are: {', '.join(known)}"
    return f"there is no {what} {name!r}; {advice}"
