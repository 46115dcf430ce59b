"""Notes on the names in a query that stand for nothing in the baskets."""

from __future__ import annotations

from ruletide.model.name_matching import did_you_mean
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query
from ruletide.query.names import Names

#: Looking for a near spelling among a whole catalogue is slow.
_MAX_SUGGESTIONS = 5


def name_notes(query: Query, names: Names, option: str) -> list[str]:
    """Return a note for each name in an option that no basket holds, or that can't be mined."""
    if not (asked := getattr(query, option)):
        return []
    held = nameable = dict.fromkeys(names.items)
    if taxonomy := query.taxonomy:
        levels = taxonomy.levels
        held = nameable = {x: None for item in held for x in taxonomy.labels_at(item, levels)}
        if option in ("antecedent", "consequent"):
            mined = [x for item in names.items for x in taxonomy.labels_at(item, query.levels)]
            nameable = dict.fromkeys(x for y in mined for x in (y, *taxonomy.ancestors(y)))

    notes: list[str] = []
    for name in asked:
        label, matches = names.label(name), names.matches(name)
        subject = OptionText("{!r}, which {} names", name, Option(option))
        if len(matches) > 1:
            notes.append(subject + f", may be {' or '.join(sorted(map(repr, matches)))}.")
        elif label not in held:
            suggestion = did_you_mean(name, held) if len(notes) < _MAX_SUGGESTIONS else ""
            notes.append("No basket holds " + subject + "." + suggestion)
        elif label not in nameable:
            advice = ", is below the levels that are mined. To mine its baskets, use {given}."
            notes.append(subject + OptionText(advice, given=name))
    return notes
