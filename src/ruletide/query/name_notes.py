"""Notes on the names in a query that stand for nothing in the baskets."""

from __future__ import annotations

from collections.abc import Iterable

from ruletide.model.event import Item
from ruletide.model.name_matching import did_you_mean
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query
from ruletide.query.names import Names

#: Looking for a near spelling among a whole catalogue is slow.
_MAX_SUGGESTIONS = 5


def name_notes(query: Query, names: Names, option: str) -> list[str]:
    """Return a note for each name in an option that no basket holds, or that no rule can have."""
    if not (asked := getattr(query, option)):
        return []
    held = kept = mined = dict.fromkeys(x for item in names.items for x in names.all_labels(item))
    if option in ("antecedent", "consequent"):
        items = [item for item in names.items if not names.dropped_by(item)]
        kept = mined = dict.fromkeys(x for item in items for x in names.all_labels(item))
        if taxonomy := query.taxonomy:
            labels = {x for item in items for x in taxonomy.labels_at(item, query.levels)}
            mined = dict.fromkeys(labels.union(*map(taxonomy.ancestors, labels)))

    notes: list[str] = []
    for name in asked:
        label, matches = names.label(name), names.matches(name)
        subject = OptionText("{!r}, which {} names", name, Option(option))
        if len(matches) > 1:
            notes.append(subject + f", may be {' or '.join(sorted(map(repr, matches)))}.")
        elif label not in held:
            advice = _suggestion(query, name, held) if len(notes) < _MAX_SUGGESTIONS else ""
            notes.append("No basket holds " + subject + "." + advice)
        elif label not in kept:
            notes.append(
                subject + OptionText(", is left out of the rules by {given} or {exclude}.")
            )
        elif label not in mined:
            advice = ", is below the levels that are mined. To mine its baskets, use {given}."
            notes.append(subject + OptionText(advice, given=name))
    return notes


def _suggestion(query: Query, name: Item, held: Iterable[Item]) -> str:
    """Return a sentence, with a leading space, on what an unknown name may have meant."""
    groups = filter(query.taxonomy.is_group, held) if query.taxonomy else ()
    near = did_you_mean(name, [*held, *(str(group).partition("=")[2] for group in groups)])
    return near or " Name several items one by one, not in one text." * ("," in str(name))
