"""Notes on the names in a query that stand for nothing in the baskets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ruletide.model.event import Item
from ruletide.model.name_matching import did_you_mean
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import SIDE_OPTIONS, Query
from ruletide.query.names import Names

#: Looking for a near spelling among a whole catalogue is slow.
_MAX_SUGGESTIONS = 5


def name_notes(query: Query, names: Names, option: str) -> list[str]:
    """Return a note for each name in an option that no basket holds, or that no rule can have."""
    if not (asked := getattr(query, option)):
        return []
    held = kept = mined = _held(names)
    if option in SIDE_OPTIONS:
        items = [item for item in names.items if not names.dropped_by(item)]
        kept = mined = dict.fromkeys(x for item in items for x in names.all_labels(item))
        if taxonomy := query.taxonomy:
            labels = {x for item in items for x in taxonomy.labels_at(item, query.levels)}
            mined = dict.fromkeys(labels.union(*map(taxonomy.ancestors, labels)))

    notes: list[str] = []
    for name in asked:
        label = names.label(name)
        subject = OptionText("{!r}, which {} names", name, Option(option))
        if len(matches := names.matches(name)) > 1:
            notes.append(subject + ", " + _may_be(matches))
        elif label not in held:
            notes.append("No basket holds " + subject + "." + _advice(query, name, held, notes))
        elif label not in kept:
            notes.append(
                subject + OptionText(", is left out of the rules by {given} or {exclude}.")
            )
        elif label not in mined:
            advice = ", is below the levels that are mined. To mine its baskets, use {given}."
            notes.append(subject + OptionText(advice, given=name))
    return notes


def unmatched_notes(query: Query, names: Names, unmatched: Sequence[Item]) -> list[str]:
    """Return a note for each of some names that stand for no label, or for several."""
    held = _held(names) if unmatched else {}
    notes: list[str] = []
    for name in unmatched:
        if len(matches := names.matches(name)) > 1:
            notes.append(f"{name!r} {_may_be(matches)}")
        else:
            notes.append(f"No basket holds {name!r}.{_advice(query, name, held, notes)}")
    return notes


def _held(names: Names) -> dict[Item, None]:
    return dict.fromkeys(label for item in names.items for label in names.all_labels(item))


def _may_be(matches: Iterable[Item]) -> str:
    return f"may be {' or '.join(sorted(map(repr, matches)))}."


def _advice(query: Query, name: Item, held: Iterable[Item], earlier_notes: Sequence[str]) -> str:
    """Return a sentence, with a leading space, on what an unknown name may have meant."""
    if len(earlier_notes) >= _MAX_SUGGESTIONS:
        return ""
    groups = filter(query.taxonomy.is_group, held) if query.taxonomy else ()
    near = did_you_mean(name, [*held, *(str(group).partition("=")[2] for group in groups)])
    return near or " Name several items one by one, not in one text." * ("," in str(name))
