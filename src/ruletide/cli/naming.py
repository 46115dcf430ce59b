"""Items and tags as the user typed them, held against those in the data."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.query import Query, unknown
from ruletide.model.taxonomy import fold

if TYPE_CHECKING:
    from ruletide.model.baskets import Baskets


def did_you_mean(item: Item, labels: Iterable[Item]) -> str:
    """A sentence to append, if some label is near."""
    held = {fold(str(label)): label for label in labels}
    close = get_close_matches(fold(str(item)), held, 1)
    return f" Did you mean {held[close[0]]!r}?" if close else ""


def unheld_items(query: Query, baskets: Baskets) -> list[str]:
    """A note for each item that the query names and no basket holds."""
    from ruletide.pipeline.batch import batch_view
    from ruletide.pipeline.scope import Scope

    options = "given", "exclude", "antecedent", "consequent"
    named = [(option, item) for option in options for item in getattr(query, option)]
    if not named:
        return []
    view = batch_view(baskets)
    assert view is not None
    scope = Scope.of(query, view)
    labels = scope.whole.labels(scope.whole.header().items)
    return [
        f"No basket holds {item!r}, which {option} names.{did_you_mean(item, labels)}"
        for option, item in named
        if scope.ids([item])[0] < 0
    ]


def spelled_tag(query: Query, baskets: Baskets) -> str | None:
    """The tag that `by` names, in its column's case and spacing."""
    if query.by is None or any(str(label).startswith(f"{query.by}=") for label in baskets.labels):
        return query.by
    tags = {str(label).partition("=")[0] for label in baskets.labels if "=" in str(label)}
    tags.update(query.levels[1:] if query.taxonomy and not query.level else query.level)
    for tag in sorted(tags):
        if fold(tag) == fold(query.by):
            return tag
    problem = unknown("tag", query.by, tags) if tags else "no basket has a tag"
    raise OptionError(f"--by: {problem} (--tag {query.by!r} makes a tag of that column)")
