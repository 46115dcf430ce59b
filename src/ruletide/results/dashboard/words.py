"""How the page names items and windows, and says what a snapshot covers and leaves out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from ruletide.model.event import Item
from ruletide.model.narrowing import Narrowing
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query
from ruletide.results.news_display import format_moment
from ruletide.results.snapshot_data import SnapshotData
from ruletide.results.text_table import format_items
from ruletide.results.wording import format_count

Answer = dict[str, Any]

_INT = re.compile(r"0|-?[1-9][0-9]{0,19}")
_BOXES = {"min_support": "Support", "min_confidence": "Confidence"}
_NAMES = "|".join(Query.__struct_fields__)
#: An option in a text that was stored, and so lost its marks. A quoted name is passed over.
_KEYWORD = re.compile(
    rf"""'[^']*'|"[^"]*"|\b({_NAMES})=('\w+'|\w+(?:\.\d+)?)|\b(?=\w+_)({_NAMES})\b"""
)
_OF_BASKETS = {
    "given": "Only baskets with {} are counted, so every share is of those.",
    "exclude": "Left out of every basket: {}.",
    "level": "Levels of the taxonomy: {}.",
    "across": "Only what joins different groups of the level {}.",
}
_OF_SIDES = {
    "antecedent": "Only with these on the left: {}.",
    "consequent": "Only with these on the right: {}.",
    "containing": "Only with one of these: {}.",
}
_OF_RULES = {
    "min_length": "Only rules of at least {} items.",
    "max_length": "Only rules of at most {} items.",
    "max_consequent": "Only rules with at most {} on the right.",
    "itemsets": "Only rules from {} itemsets.",
    "where": "Only rules with {}.",
    "prune": "No {} rules.",
    "alpha": "Only rules that are significant at {}.",
    "top_k": "Only the {} rules with the most baskets.",
}
#: The sentences for each option that narrows the baskets, the findings, or the rules.
_NARROWING = {
    "baskets": _OF_BASKETS,
    "findings": _OF_BASKETS | _OF_SIDES,
    "rules": _OF_BASKETS | _OF_SIDES | _OF_RULES,
}


def key_of(item: Item) -> str:
    """Return an item as the page holds it: its name, quoted if that could be read as another's."""
    is_ambiguous = isinstance(item, str) and (item[:1] in '"' or _INT.fullmatch(item))
    return msgspec.json.encode(item).decode() if is_ambiguous else str(item)


def keys_of(items: Iterable[Item]) -> list[str]:
    return list(map(key_of, items))


def item_of(key: str) -> Item:
    """Undo `key_of`."""
    if _INT.fullmatch(key) and -(2**63) <= int(key) < 2**64:
        return int(key)
    try:
        return msgspec.json.decode(key, type=str)
    except msgspec.DecodeError:
        return key


def window_name(sequence: int, end: datetime | None) -> str:
    return f"Window {sequence}" + (f", up to {format_moment(end)}" if end else "")


def groups_answer(n_baskets: Mapping[str | None, int]) -> Answer:
    """Return the groups. The page opens on the first, which has the most baskets."""
    return {"groups": sorted(filter(None, n_baskets), key=lambda name: (-n_baskets[name], name))}


def heading(snapshot: SnapshotData, about: str, name: str = "") -> Answer:
    """Return what a snapshot covers, and what narrowed its "baskets", "findings" or "rules".

    `name` says which window it is of.
    """
    coverage = re.sub(r"(?<=-\d\d) 00:00(?= )", "", snapshot.coverage)
    narrowed = narrowing_notes(snapshot.narrowed, about)
    if about == "rules" and snapshot.total:
        order = snapshot.narrowed and snapshot.narrowed.sort_by
        row = "itemset" if snapshot.min_confidence is None else "rule"
        kept = f"{len(snapshot.table):,} of {format_count(snapshot.total, row)}"
        narrowed.append(f"Only the best {kept} were kept{f', by {order}' * bool(order)}.")
    return {"coverage": f"{name}: {coverage}" if name else f"From {coverage}", "narrowed": narrowed}


def narrowing_notes(narrowing: Narrowing | None, about: str = "baskets") -> list[str]:
    """Return a sentence for each option that narrowed the "baskets", "findings" or "rules"."""
    values = {name: getattr(narrowing or Narrowing(), name) for name in _NARROWING[about]}
    return [
        _NARROWING[about][name].format(format_items(value) if isinstance(value, tuple) else value)
        for name, value in values.items()
        if value != getattr(Narrowing(), name)
    ]


def notes(snapshot: SnapshotData, *fields: str) -> list[str]:
    """Return those of a snapshot's messages that it has, in the page's words."""
    texts = filter(None, (getattr(snapshot, field) for field in fields))
    return [in_page_words(snapshot.marked(text)) for text in texts]


def in_page_words(text: str) -> str:
    """Return a message with each option as the page's box for it, or else as a command's flag."""
    text = text.render(_spelt) if isinstance(text, OptionText) else _KEYWORD.sub(_respelt, text)
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


def _respelt(found: re.Match[str]) -> str:
    if not (name := found[1] or found[3]):
        return found[0]
    return _spelt(Option(name, {"False": False}.get(found[2], found[2] and found[2].strip("'"))))


def _spelt(option: Option) -> str:
    name, value = option
    if name in _BOXES:
        return _BOXES[name] if value is None else f"a {_BOXES[name]} of {100 * float(value):.10g}%"
    if name == "min_count" and value is not None:
        return format_count(int(value), "basket")
    flag = name.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    return f"--{flag}" if value in (None, True) else f"--{flag} {value}"
