"""Items and tags as the user typed them, held against those in the data."""

from __future__ import annotations

from collections.abc import Sequence

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.query import Query
from ruletide.model.spelling import fold, unknown_name_message


def unheld_items(query: Query, labels: Sequence[Item]) -> list[str]:
    """A note for each item that the query names and no basket holds."""
    from ruletide.query.batch import batch_view
    from ruletide.query.scope import Scope

    options = "given", "exclude", "antecedent", "consequent"
    # One basket of everything holds the same items as all of them do.
    view = batch_view([labels]) if any(getattr(query, option) for option in options) else None
    if view is None:
        return []
    scope = Scope.of(query, view)
    return [note for option in options for note in scope.unheld(option)]


def spelled_tag(query: Query, labels: Sequence[Item]) -> str | None:
    """The tag that `by` names, in its column's case and spacing."""
    if query.by is None or any(str(label).startswith(f"{query.by}=") for label in labels):
        return query.by
    tags = {str(label).partition("=")[0] for label in labels if "=" in str(label)}
    tags.update(query.levels[1:] if query.taxonomy and not query.level else query.level)
    for tag in sorted(tags):
        if fold(tag) == fold(query.by):
            return tag
    problem = unknown_name_message("tag", query.by, tags) if tags else "no basket has a tag"
    raise OptionError(f"--by: {problem} (--tag {query.by!r} makes a tag of that column)")
